// The three transforms of F(4x4, 3x3) as operators of their own, for programs that do the matrix
// products themselves. A 6x6 block of the image becomes one value in each of 36 planes. Each
// transform applies a 1-D matrix down the columns of a block and then along its rows, with channels
// in the lanes.
#include <algorithm>
#include <vector>

#include "src/dispatch/machine.h"
#include "src/operators/create.h"
#include "src/operators/tensor.h"
#include "src/operators/window.h"

namespace tw {
namespace {

constexpr size_t kPoints = 6, kOutputs = 4, kTaps = 3, kPlanes = kPoints * kPoints;

// One tile of a tensor: its first point, the strides between points, and those inside the tensor.
struct Patch {
  size_t offset, row_stride, column_stride;
  Range rows, columns;
};

struct PatchPair {
  Patch input, output;
};

// M d M^T for each of `tiles` patches, which `locate` finds.
template <class Locate>
class TransformPlan final : public Plan {
 public:
  TransformPlan(const Tensors& layouts, const PlanOptions& options, Transform transform,
                size_t tiles, const float* bias, Locate locate)
      : Plan(layouts),
        load_(find_pass(transform, Role::load)),
        store_(find_pass(transform, Role::store)),
        channels_(tensors.input().dims[3]),
        element_(element_bytes(tensors.input().type)),
        bias_(bias),
        locate_(locate),
        between_(reserve<float>(scratch_bytes, kPlanes * kChunk)) {
    require_direct(options);
    facts.kernel = load_.name;
    use_items(tiles);
    cost.slots = 200.0 * tiles * divide_up(channels_, load_.lanes);
  }

  void compute(const Buffers& buffers, const Region& region, std::byte* scratch) const override {
    for (size_t tile = region.rows.begin; tile < region.rows.end; ++tile) {
      const PatchPair patches = locate_(tile);
      for (size_t c = 0; c < channels_; c += kChunk)
        transform_chunk(buffers, patches, c, between_.in(scratch));
    }
  }

 private:
  static constexpr size_t kChunk = 64;

  const PassKernel& find_pass(Transform transform, Role role) const {
    const Type type = tensors.input().type == TW_F16 ? Type::f16 : Type::f32;
    return *find_kernel<PassKernel>([&](const PassKernel& k) {
      return k.textbook && k.transform == transform && k.role == role && k.type == type;
    });
  }

  void transform_chunk(const Buffers& buffers, const PatchPair& patches, size_t channel,
                       float* between) const {
    constexpr size_t kColumn = kChunk * sizeof(float), kRow = kPoints * kColumn;
    const auto& [in, out] = patches;
    const size_t count = std::min(kChunk, channels_ - channel);
    if (in.columns.size() != load_.inputs) std::fill_n(between, kPlanes * kChunk, 0.0F);
    load_.run({
        .src = advance(buffers.inputs[kInput],
                       in.offset + in.columns.begin * in.column_stride + channel * element_),
        .src_strides = {in.row_stride, in.column_stride},
        .dst = between + in.columns.begin * kChunk,
        .dst_strides = {kRow, kColumn},
        .blocks = 1,
        .lines = in.columns.size(),
        .channels = count,
        .live_points = static_cast<uint32_t>(bits(in.rows)),
    });
    store_.run({
        .src = between,
        .src_strides = {kColumn, kRow},
        .dst = advance(buffers.outputs[kOutput], out.offset + channel * element_),
        .dst_strides = {out.column_stride, out.row_stride},
        .blocks = 1,
        .lines = out.rows.size(),
        .channels = count,
        .live_points = static_cast<uint32_t>(bits(out.columns)),
        .epilogue = {.bias = bias_ != nullptr ? bias_ + channel : nullptr},
    });
  }

  const PassKernel &load_, &store_;
  size_t channels_, element_;
  const float* bias_;
  Locate locate_;
  ScratchArray<float> between_;
};

template <class Locate>
std::unique_ptr<Plan> plan_transform(const Tensors& tensors, const PlanOptions& options,
                                     Transform transform, size_t tiles, const float* bias,
                                     Locate locate) {
  return std::make_unique<TransformPlan<Locate>>(tensors, options, transform, tiles, bias, locate);
}

void check_input(const tw_layout& input, const char* shape) {
  require_rank(input, "input", 4, shape);
  if (input.type != TW_F32 && input.type != TW_F16) {
    invalid("input has type %s: it must be f32 or f16", type_name(input.type));
  }
}

Patch planes_at(size_t offset, size_t plane_stride) {
  return {offset, kPoints * plane_stride, plane_stride, {0, kPoints}, {0, kPoints}};
}

// The tiles of NHWC images, and their places in [N, 36, tiles, C].
struct TilePlaces {
  TilePlaces(size_t height, size_t width)
      : columns(divide_up(width, kOutputs)),
        count(checked_product({divide_up(height, kOutputs), columns}, "the tiles")) {}

  Patch in_image(const tw_layout& image, size_t tile, size_t size, size_t top, size_t left) const {
    const auto y = static_cast<ptrdiff_t>(tile % count / columns * kOutputs - top);
    const auto x = static_cast<ptrdiff_t>(tile % columns * kOutputs - left);
    const size_t* strides = image.strides;
    return {tile / count * strides[0] + y * strides[1] + x * strides[2], strides[1], strides[2],
            inside(y, 1, size, image.dims[1]), inside(x, 1, size, image.dims[2])};
  }
  Patch in_planes(const tw_layout& planes, size_t tile) const {
    return planes_at(tile / count * planes.strides[0] + tile % count * planes.strides[2],
                     planes.strides[1]);
  }

  size_t columns, count;
};

class InputTransform final : public Operator {
 public:
  explicit InputTransform(const tw_winograd_input_desc& desc) {
    window_.kernel[0] = window_.kernel[1] = kTaps;
    std::ranges::copy(desc.padding, window_.padding);
    window_ = Window::of(window_, 0);
  }

  std::vector<tw_layout> infer(std::span<const tw_layout> inputs) const override {
    const tw_layout& input = inputs[kInput];
    check_input(input, "[N, H, W, C]");
    const size_t dims[] = {input.dims[0], kPlanes, places(input).count, input.dims[3]};
    return {shape_only(input.type, dims)};
  }

  std::unique_ptr<Plan> plan(const Tensors& tensors, const PlanOptions& options) const override {
    const tw_layout input = tensors.input(), output = tensors.output();
    return plan_transform(tensors, options, Transform::input, output.dims[0] * output.dims[2],
                          nullptr,
                          [=, grid = places(input), top = window_.padding[0],
                           left = window_.padding[1]](size_t tile) {
                            return PatchPair{grid.in_image(input, tile, kPoints, top, left),
                                             grid.in_planes(output, tile)};
                          });
  }

 private:
  TilePlaces places(const tw_layout& input) const {
    const size_t height = slide(window_, 0, input.dims[1]).output;
    return {height, slide(window_, 1, input.dims[2]).output};
  }

  Window window_ = {TW_WINDOW_INIT};
};

class OutputTransform final : public Operator {
 public:
  explicit OutputTransform(const tw_winograd_output_desc& desc)
      : height_(desc.height), width_(desc.width) {
    if (height_ == 0 || width_ == 0)
      invalid("height is %zu and width %zu: each must be at least 1", height_, width_);
    checked_product({height_, width_}, "the output");
    if (desc.bias == nullptr) return;
    checked_product({desc.bias_count, sizeof(float)}, "the bias");
    bias_ = padded({desc.bias, desc.bias_count});
  }

  std::vector<tw_layout> infer(std::span<const tw_layout> inputs) const override {
    const tw_layout& input = inputs[kInput];
    check_input(input, "[N, 36, tiles, C]");
    const TilePlaces grid(height_, width_);
    if (input.dims[1] != kPlanes || input.dims[2] != grid.count) {
      invalid("input has shape %s: a %zux%zu output needs [N, 36, %zu, C]",
              shape_text(input).c_str(), height_, width_, grid.count);
    }
    if (!bias_.empty() && bias_.size() - kMaxLanes != input.dims[3]) {
      invalid("input has %zu channels, but the bias has %zu", input.dims[3],
              bias_.size() - kMaxLanes);
    }
    const size_t dims[] = {input.dims[0], height_, width_, input.dims[3]};
    return {shape_only(input.type, dims)};
  }

  std::unique_ptr<Plan> plan(const Tensors& tensors, const PlanOptions& options) const override {
    const tw_layout input = tensors.input(), output = tensors.output();
    const TilePlaces grid(height_, width_);
    const float* bias = bias_.empty() ? nullptr : bias_.data();
    return plan_transform(tensors, options, Transform::output, input.dims[0] * grid.count, bias,
                          [=](size_t tile) {
                            return PatchPair{grid.in_planes(input, tile),
                                             grid.in_image(output, tile, kOutputs, 0, 0)};
                          });
  }

 private:
  size_t height_, width_;
  std::vector<float> bias_;  // readable a vector past the end
};

class WeightTransform final : public Operator {
 public:
  std::vector<tw_layout> infer(std::span<const tw_layout> inputs) const override {
    const tw_layout& input = inputs[kInput];
    check_input(input, "[O, 3, 3, I]");
    if (input.dims[1] != kTaps || input.dims[2] != kTaps) {
      invalid("input has shape %s: it must be [O, 3, 3, I]", shape_text(input).c_str());
    }
    const size_t dims[] = {kPlanes, input.dims[0], input.dims[3]};
    return {shape_only(input.type, dims)};
  }

  std::unique_ptr<Plan> plan(const Tensors& tensors, const PlanOptions& options) const override {
    const tw_layout input = tensors.input(), output = tensors.output();
    return plan_transform(
        tensors, options, Transform::weights, input.dims[0], nullptr, [=](size_t filter) {
          const size_t* strides = input.strides;
          return PatchPair{{filter * strides[0], strides[1], strides[2], {0, kTaps}, {0, kTaps}},
                           planes_at(filter * output.strides[1], output.strides[0])};
        });
  }
};

}  // namespace

std::shared_ptr<Operator> create(const tw_winograd_input_desc& desc) {
  return std::make_shared<InputTransform>(desc);
}

std::shared_ptr<Operator> create(const tw_winograd_output_desc& desc) {
  return std::make_shared<OutputTransform>(desc);
}

std::shared_ptr<Operator> create_winograd_weights() { return std::make_shared<WeightTransform>(); }

void copy_winograd_matrix(Transform transform, float* destination) {
  const PassKernel& pass = **std::ranges::find_if(
      kernel_table<PassKernel>(),
      [&](const PassKernel* k) { return k->textbook && k->transform == transform; });
  std::copy_n(pass.matrix, pass.inputs * pass.outputs, destination);
}

}  // namespace tw
