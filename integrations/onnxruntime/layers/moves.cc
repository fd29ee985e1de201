// Operators that only move elements.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "integrations/onnxruntime/layers/match.h"

namespace tw::ort {
namespace {

void need_known_type(const Node& node) {
  need(node.input(0)->type != TW_TYPE_NONE, "the library has no such type");
}

}  // namespace

void match_transpose(Match& match) {
  const Node& node = match.node;
  need_known_type(node);
  if (match_shuffle(match)) return;
  if (match.reads_codes()) {
    const std::optional<Match::Codes> codes = match.fuse_codes();
    need(codes && codes->input.scale == codes->output.scale &&
             codes->input.zero_point == codes->output.zero_point && codes->clamp.min == -INFINITY &&
             codes->clamp.max == INFINITY,
         "the host computes it on codes");
  }
  Integers given = node.attribute("perm", Integers{});
  if (given.empty()) {
    given.resize(rank_of(*node.input(0)));
    std::iota(given.rbegin(), given.rend(), 0);
  }
  const std::vector<int32_t> permutation(given.begin(), given.end());
  const tw_transpose_desc desc = {sizeof desc, permutation.data(), permutation.size()};
  match.layer.worth = Worth::even;
  match.layer.compile = [emit = applying(share(tw_transpose_create, desc))] { return emit; };
}

void match_blocks(Match& match) {
  const Node& node = match.node;
  need_known_type(node);
  const tw_image_layout layout = node.is_nhwc() ? TW_NHWC : TW_NCHW;
  const tw_depth_to_space_desc desc = {
      sizeof desc, static_cast<size_t>(node.integer("blocksize", 0)),
      node.attribute<std::string>("mode", "DCR") == "CRD" ? TW_CRD : TW_DCR, layout, layout};
  const auto constructor =
      node.op == "DepthToSpace" ? tw_depth_to_space_create : tw_space_to_depth_create;
  match.layer.compile = [emit = applying(share(constructor, desc))] { return emit; };
}

void match_concat(Match& match) {
  const Node& node = match.node;
  need_known_type(node);
  const auto rank = static_cast<int64_t>(rank_of(*node.input(0)));
  need(rank != 0 && (node.integer("axis", 0) + rank) % rank == rank - 1,
       "it is not along the last axis");
  match.layer.inputs = node.inputs;
  match.layer.worth = Worth::glue;
  match.layer.compile = []() -> Emit {
    return [](Program& program, std::span<const View> inputs) {
      // The host lets an empty input have any lengths.
      const auto full = std::ranges::find_if_not(inputs, &View::empty);
      Shape shape = (full != inputs.end() ? *full : inputs[0]).shape;
      size_t columns = 0;
      for (const View& input : inputs) {
        if (shape.empty() || input.shape.size() != shape.size() ||
            !(input.empty() || std::equal(shape.begin(), shape.end() - 1, input.shape.begin())))
          throw std::invalid_argument("the inputs of a Concat differ along another axis");
        columns += input.shape.back();
      }
      shape.back() = columns;
      View result = program.allocate(inputs[0].type, shape);
      size_t column = 0;
      for (const View& input : inputs) {
        if (!input.empty()) program.copy(input, result.columns(column, input.shape.back()));
        column += input.shape.back();
      }
      return result;
    };
  };
}

// Repeating each pixel is a copy for each place in its block.
void match_resize(Match& match) {
  const Node& node = match.node;
  need_known_type(node);
  constexpr const char* kReason = "it does not repeat each pixel of an image, up to 8 times a side";
  const std::string coordinates =
      node.attribute<std::string>("coordinate_transformation_mode", "half_pixel");
  const std::string rounding = node.attribute<std::string>("nearest_mode", "round_prefer_floor");
  const bool repeats = coordinates == "asymmetric"
                           ? rounding == "floor"
                           : coordinates.ends_with("half_pixel") && rounding.starts_with("round");
  need(node.version >= 11 && repeats &&
           node.attribute<std::string>("mode", "nearest") == "nearest" &&
           !node.attributes.contains("axes"),
       kReason);
  std::vector<float> scales = floats(constant(node.input(2), kReason));
  need(scales.size() == 4 && scales[0] == 1, kReason);
  // The host takes every image for NCHW, so it also moves one whose channels were last already.
  const bool moved_twice = node.is_nhwc() && scales[3] != 1;
  if (moved_twice) scales = {scales[0], scales[3], scales[1], scales[2]};
  // The host may have moved it to NHWC as a plain node, with its scales.
  Images images(node, 4);
  images.nhwc = node.is_nhwc() || (scales[3] == 1 && scales[1] != 1);
  need(scales[images.nhwc ? 3 : 1] == 1, kReason);
  const float down = scales[images.nhwc ? 1 : 2], across = scales[images.nhwc ? 2 : 3];
  for (const float scale : {down, across})
    need(scale >= 1 && scale <= 8 && scale == std::floor(scale), kReason);
  match.layer.worth = Worth::even;
  Emit emit = images.wrap([rows = static_cast<size_t>(down), columns = static_cast<size_t>(across)](
                              Program& program, std::span<const View> inputs) {
    const Shape& shape = inputs[0].shape;
    View result =
        program.allocate(inputs[0].type, {shape[0], shape[1] * rows, shape[2] * columns, shape[3]});
    for (size_t i = 0; i < rows * columns; ++i)
      program.copy(
          inputs[0],
          result.slice(1, i / columns, shape[1], rows).slice(2, i % columns, shape[2], columns));
    return result;
  });
  if (moved_twice) {
    emit = [emit](Program& program, std::span<const View> inputs) {
      const View image = program.transpose(inputs[0], {0, 3, 1, 2});
      return program.transpose(emit(program, {&image, 1}), {0, 2, 3, 1});
    };
  }
  match.layer.compile = [emit] { return emit; };
}

}  // namespace tw::ort
