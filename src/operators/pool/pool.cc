// The pooling operators: shapes, and the choice of algorithm.
#include "src/operators/create.h"
#include "src/operators/pool/problem.h"
#include "src/operators/reduce/plan.h"
#include "src/operators/tensor.h"
#include "src/operators/volumes.h"

namespace tw {
namespace {

// Only windows that start in the padding can miss the input, or the last.
void check_windows(const Axis& axis, const char* name) {
  const size_t early = std::min(divide_up(axis.padding, axis.stride), axis.output - 1);
  for (size_t i = 0; i <= early; ++i) {
    const size_t window = i < early ? i : axis.output - 1;
    if (axis.taps(window).empty())
      invalid("window %zu along the %s lies wholly in padding", window, name);
  }
}

// Lines are padded in memory, and sums are floats.
void check_limits(const PoolProblem& p) {
  constexpr size_t kMaxPadding = 8192, kMaxSide = 16384, kMaxQuantizedValues = 65536;
  if (const size_t padding = std::max(p.w.padding, p.w.end_padding); padding > kMaxPadding) {
    unsupported("the padding of the width is %zu: the limit for pooling is %zu", padding,
                kMaxPadding);
  }
  if (p.reduction != Reduction::sum) return;
  const size_t height = checked_product(
                   {std::min(p.z.kernel, p.z.input), std::min(p.h.kernel, p.h.input)}, "a window"),
               width = std::min(p.w.kernel, p.w.input);
  if (std::max(height, width) > kMaxSide ||
      (is_quantized(p.type) && height * width > kMaxQuantizedValues)) {
    unsupported(
        "a window is %zux%zu: unless it is global, an average takes sides of %zu, and %zu int8 "
        "values",
        height, width, kMaxSide, kMaxQuantizedValues);
  }
}

// A global pooling's window is ignored, whatever it holds.
Window window_of(const auto& pooling, tw_window_flags flags) {
  if (!pooling.global) return Window::of(pooling.window, flags);
  return {TW_WINDOW_INIT, 0, std::size(pooling.window.kernel)};
}

class Pool final : public Operator {
 public:
  // The window replaces that of the pooling.
  Pool(const tw_pooling& pooling, const Window& window, Reduction reduction)
      : pooling_(pooling),
        window_(window),
        reduction_(reduction),
        rule_(pooling.clamp, pooling.input_quantization, pooling.output_quantization) {}

  size_t output_count() const override { return indices != TW_NO_INDICES ? 2 : 1; }
  Fusion fusion() const override { return indices != TW_NO_INDICES ? Fusion::none : Fusion::clamp; }
  bool averages_images() const override {
    return window_.axes == 2 && pooling_.global && reduction_ == Reduction::sum;
  }
  // With a short stride, the lanes can run along a plane's rows.
  bool runs_on_planes(const tw_layout& image) const override {
    const size_t longest_stride = is_float(type_of(image.type)) ? 2 : 1;
    return window_.axes == 2 && indices == TW_NO_INDICES &&
           (pooling_.global || (window_.stride[1] <= longest_stride && image.dims[3] < kMaxLanes));
  }

  std::vector<tw_layout> infer(std::span<const tw_layout> inputs) const override {
    const tw_layout& input = inputs[kInput];
    require_spatial_rank(input, window_.axes);
    tw_layout output = shape_only(input.type, dims_of(input));
    for (size_t i = 0; i < window_.axes; ++i)
      output.dims[dimension_of(i, input)] = axis(i, input).output;
    const bool has_windows = std::count(output.dims, output.dims + output.rank - 1, 0) == 0;
    for (size_t i = 0; has_windows && i < window_.axes; ++i)
      check_windows(axis(i, input), kAxisNames[i]);
    rule_.check(input);
    if (indices == TW_NO_INDICES) return {output};
    const Axis h = axis(0, input), w = axis(1, input);
    check_index_type(input.type,
                     indices == TW_WINDOW_INDICES ? h.kernel * w.kernel : h.input * w.input);
    return {output, shape_only(index_type, dims_of(output))};
  }

  std::unique_ptr<Plan> plan(const Tensors& tensors, const PlanOptions& options) const override {
    require_direct(options);
    OutputRule rule = rule_;
    rule.clamp = compose(rule_.clamp, options.fused.clamp);
    bool whole = indices == TW_NO_INDICES;
    for (size_t i = 0; i < window_.axes; ++i) {
      const Axis a = axis(i, tensors.input());
      whole =
          whole && a.output == 1 && a.kernel == a.input && a.extent() == a.input && a.padding == 0;
    }
    if (whole)
      return plan_reduction(tensors, tensors.output(),
                            reduction_ == Reduction::max ? TW_REDUCE_MAX : TW_REDUCE_MEAN, rule);
    const auto plan_each = [&](const Tensors& images) { return plan_images(images, rule); };
    return window_.axes == 3 ? plan_volumes(tensors, SlicesAs::images, plan_each)
                             : plan_each(tensors);
  }

  bool count_padding = false;
  tw_indices indices = TW_NO_INDICES;
  tw_type index_type = TW_S32;

 private:
  std::unique_ptr<Plan> plan_images(const Tensors& tensors, const OutputRule& rule) const {
    const tw_layout& input = tensors.input();
    const PoolProblem problem = {
        .tensors = tensors,
        .h = axis(0, input),
        .w = axis(1, input),
        .z = window_.axes == 3 ? axis(kDepthAxis, input) : Axis::one_to_one(input.dims[0]),
        .input = ImageStrides::of(input),
        .output = ImageStrides::of(tensors.output()),
        .type = type_of(input.type),
        .reduction = reduction_,
        .count_padding = count_padding,
        .rule = rule};
    if (indices != TW_NO_INDICES) return plan_argmax(problem, indices);
    check_limits(problem);
    if (auto flat = plan_flat(problem)) return flat;
    if (auto one_pass = plan_one_pass(problem)) return one_pass;
    return plan_separable(problem);
  }

  Axis axis(size_t dimension, const tw_layout& input) const {
    const size_t length = input.dims[dimension_of(dimension, input)];
    if (length == 0 && input.dims[0] != 0 &&
        (pooling_.global || (window_.flags & TW_ROUND_TOWARDS_ZERO) == 0))
      invalid("the input's %s is 0, so its windows would hold nothing", kAxisNames[dimension]);
    if (pooling_.global) return {.input = length, .kernel = length};
    return slide(window_, dimension, length, pooling_.ceil_mode);
  }

  void check_index_type(tw_type values, size_t count) const {
    const bool floats = index_type == TW_F32 || index_type == TW_F16;
    if (floats && index_type != values) {
      invalid("index_type is %s, but the input has type %s", type_name(index_type),
              type_name(values));
    }
    const size_t most = index_type == TW_F16 ? 2048 : index_type == TW_F32 ? 1 << 24 : INT32_MAX;
    if (index_type != TW_S64 && count - 1 > most) {
      invalid("index_type %s is too narrow: indices reach %zu, and it is exact to %zu",
              type_name(index_type), count - 1, most);
    }
  }

  tw_pooling pooling_;
  Window window_;
  Reduction reduction_;
  OutputRule rule_;
};

}  // namespace

std::shared_ptr<Operator> create(const tw_max_pool2d_desc& desc) {
  if (desc.indices < TW_NO_INDICES || desc.indices > TW_PLANE_INDICES)
    invalid("indices is %d, which is not a tw_indices", desc.indices);
  const tw_type type = desc.index_type;
  if (type != TW_S32 && type != TW_S64 && type != TW_F32 && type != TW_F16) {
    invalid("index_type is %s: it must be s32, s64, f32 or f16", type_name(type));
  }
  auto pool = std::make_shared<Pool>(desc.pooling, window_of(desc.pooling, desc.window_flags),
                                     Reduction::max);
  pool->indices = desc.indices;
  pool->index_type = type;
  return pool;
}

std::shared_ptr<Operator> create(const tw_average_pool2d_desc& desc) {
  auto pool = std::make_shared<Pool>(desc.pooling, window_of(desc.pooling, desc.window_flags),
                                     Reduction::sum);
  pool->count_padding = desc.count_padding;
  return pool;
}

std::shared_ptr<Operator> create_pool3d(const tw_pool3d_desc& desc, Reduction reduction) {
  const tw_pooling pooling = {.window = TW_WINDOW_INIT,
                              .global = desc.global,
                              .ceil_mode = desc.ceil_mode,
                              .clamp = desc.clamp,
                              .input_quantization = desc.input_quantization,
                              .output_quantization = desc.output_quantization};
  auto pool = std::make_shared<Pool>(pooling, window_of(desc, desc.window_flags), reduction);
  pool->count_padding = desc.count_padding;
  return pool;
}

}  // namespace tw
