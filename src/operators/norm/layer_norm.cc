// A line is the elements of the last axes, and the kernel takes runs of whole lines. A line of
// several axes may have gaps in it. Such a line is gathered in scratch memory, normalised there,
// and scattered to the output.
#include "src/operators/norm/layer_norm.h"

#include <cstring>

#include "src/operators/create.h"
#include "src/operators/norm/walk.h"
#include "src/operators/tensor.h"
#include "src/runtime/memory.h"

namespace tw {
namespace {

constexpr double kVectorSlots = 8;

class LayerNormPlan final : public Plan {
 public:
  // The arguments lack only their lines.
  LayerNormPlan(const Tensors& layouts, size_t first_axis, const LayerNormArgs& args)
      : Plan(layouts),
        kernel_(kernel_for<LayerNormKernel>(tensors.input())),
        args_(args),
        lines_(tensors.input(), tensors.output(), {0, first_axis}),
        pieces_(tensors.input(), tensors.output(), {first_axis, tensors.input().rank}) {
    const size_t element = size_of(kernel_.type), length = pieces_.items();
    args_.lines.elements = {length, element, element};
    piece_bytes_ = pieces_.take_dense_run(element).length * element;
    if (pieces_.items() != 1) gathered_ = reserve<std::byte>(scratch_bytes, length * element);
    if (first_axis + 1 != tensors.input().rank) use_items(lines_.items());
    reads_windows = computes_boxes;
    cost.slots = pass_slots(tensors.input(), 2,
                            1.0 * lines_.items() * divide_up(length, kernel_.lanes), kVectorSlots);
    facts.kernel = kernel_.name;
  }

  void compute(const Buffers& buffers, const Region& region, std::byte* scratch) const override {
    lines_.for_each_run(extents, region, [&](size_t src, size_t dst, Loop run) {
      const void* x = advance(buffers.inputs[kInput], src);
      void* y = advance(buffers.outputs[kOutput], dst);
      if (scratch_bytes == 0) return normalise(x, y, run);
      for (size_t i = 0; i < run.length; ++i)
        normalise_pieces(advance(x, i * run.src), advance(y, i * run.dst), gathered_.in(scratch));
    });
  }

 private:
  void normalise(const void* x, void* y, Loop lines) const {
    LayerNormArgs args = args_;
    args.lines.src = x, args.lines.dst = y, args.lines.lines = lines;
    kernel_.run(args);
  }

  void normalise_pieces(const void* x, void* y, std::byte* line) const {
    const auto for_each_piece = [&](const auto& copy) {
      std::byte* piece = line;
      pieces_.for_each_run({0, pieces_.items()}, [&](size_t src, size_t dst, Loop run) {
        for (size_t i = 0; i < run.length; ++i, piece += piece_bytes_)
          copy(advance(x, src + i * run.src), piece, advance(y, dst + i * run.dst));
      });
    };
    for_each_piece(
        [&](const void* from, void* piece, void*) { std::memcpy(piece, from, piece_bytes_); });
    normalise(line, line, {});
    for_each_piece(
        [&](const void*, void* piece, void* to) { std::memcpy(to, piece, piece_bytes_); });
  }

  const LayerNormKernel& kernel_;
  LayerNormArgs args_;
  Walk lines_, pieces_;  // a piece is a part of a line that has no gaps
  size_t piece_bytes_;
  ScratchArray<std::byte> gathered_;
};

}  // namespace

LayerNorm::LayerNorm(size_t axis_count, Affine affine, float epsilon, bool rms)
    : axis_count_(axis_count),
      affine_(std::move(affine)),
      epsilon_(checked_epsilon(epsilon)),
      rms_(rms) {
  if (axis_count < 1 || axis_count > TW_MAX_RANK)
    invalid("axis_count is %zu: it must be 1 to %d", axis_count, TW_MAX_RANK);
}

void LayerNorm::check_shape(const tw_layout& input) const {
  if (input.rank < axis_count_)
    invalid("input has shape %s: it must have at least axis_count axes, %zu",
            shape_text(input).c_str(), axis_count_);
  const size_t count = element_count(shape_only(input.type, dims_of(input).last(axis_count_)));
  if (!affine_.empty() && count != affine_.count) {
    invalid(
        "input has shape %s: the axes to normalise hold %zu elements, but the scale and the bias "
        "have %zu",
        shape_text(input).c_str(), count, affine_.count);
  }
}

// The axes before the normalised ones may lie in any order.
std::shared_ptr<const Operator> LayerNorm::reordered(std::span<const size_t> order) const {
  for (size_t i = order.size() - axis_count_; i < order.size(); ++i) {
    if (order[i] != i) return nullptr;
  }
  return shared_from_this();
}

std::unique_ptr<Plan> LayerNorm::plan(const Tensors& tensors, const PlanOptions& options) const {
  require_direct(options);
  const LayerNormArgs args = {.lines = {},
                              .scale = affine_.empty() ? nullptr : affine_.scale.data(),
                              .bias = affine_.empty() ? nullptr : affine_.bias.data(),
                              .epsilon = epsilon_,
                              .rms = rms_};
  return std::make_unique<LayerNormPlan>(tensors, tensors.input().rank - axis_count_, args);
}

std::shared_ptr<Operator> create(const tw_layer_norm_desc& desc) {
  return std::make_shared<LayerNorm>(
      desc.axis_count, Affine(desc.scale, desc.bias, desc.count, "count"), desc.epsilon, desc.rms);
}

}  // namespace tw
