// The pooling operators: shapes, and the choice of algorithm.
#include "src/operators/create.h"
#include "src/operators/pool/problem.h"
#include "src/operators/reduce/plan.h"
#include "src/operators/tensor.h"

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
  constexpr size_t kMaxPadding = 8192, kMaxSide = 16384, kMaxCodes = 65536;
  if (const size_t padding = std::max(p.w.padding, p.w.end_padding); padding > kMaxPadding) {
    unsupported("the padding of the width is %zu: the limit for pooling is %zu", padding,
                kMaxPadding);
  }
  if (p.reduction != Reduction::sum) return;
  const size_t height = std::min(p.h.kernel, p.h.input), width = std::min(p.w.kernel, p.w.input);
  if (std::max(height, width) > kMaxSide || (is_code(p.type) && height * width > kMaxCodes)) {
    unsupported(
        "a window is %zux%zu: unless it is global, an average takes sides of %zu, and %zu codes",
        height, width, kMaxSide, kMaxCodes);
  }
}

class Pool final : public Operator {
 public:
  Pool(const tw_pooling& pooling, Reduction reduction)
      : pooling_(pooling),
        reduction_(reduction),
        rule_(pooling.clamp, pooling.input_quantization, pooling.output_quantization) {
    if (!pooling.global) check_window(pooling.window);
  }

  std::unique_ptr<Plan> plan(const tw_plan_desc& desc) const override {
    require_direct(desc);
    const tw_layout& input = desc.input;
    require_rank(input, "input", 4, "[N, H, W, C]");
    const Axis h = axis(0, input.dims[1]), w = axis(1, input.dims[2]);
    const size_t dims[] = {input.dims[0], h.output, w.output, input.dims[3]};
    Tensors tensors = {input, resolve(desc.output, "output", input.type, dims)};
    if (indices != TW_NO_INDICES) {
      check_index_type(input.type,
                       indices == TW_WINDOW_INDICES ? h.kernel * w.kernel : h.input * w.input);
      tensors.indices = resolve(desc.indices, "indices", index_type, dims);
    }
    const PoolProblem problem = {tensors,
                                 h,
                                 w,
                                 ImageStrides::of(input),
                                 ImageStrides::of(tensors.output),
                                 rule_.check(input),
                                 reduction_,
                                 count_padding,
                                 rule_,
                                 desc.max_threads};
    if (indices != TW_NO_INDICES) return plan_argmax(problem, indices);
    const auto whole = [](const Axis& a) {
      return a.output == 1 && a.kernel == a.input && a.extent() == a.input && a.padding == 0;
    };
    if (!whole(h) || !whole(w)) {
      check_limits(problem);
      return plan_pooling(problem);
    }
    return plan_reduction(tensors, tensors.output,
                          reduction_ == Reduction::max ? TW_REDUCE_MAX : TW_REDUCE_MEAN, rule_,
                          desc.max_threads);
  }

  bool count_padding = false;
  tw_indices indices = TW_NO_INDICES;
  tw_type index_type = TW_S32;

 private:
  Axis axis(size_t dimension, size_t length) const {
    const char* name = dimension == 0 ? "height" : "width";
    if (length == 0) invalid("the input's %s is 0, so its windows would hold nothing", name);
    if (pooling_.global) return {.input = length, .kernel = length};
    const Axis result = slide(pooling_.window, dimension, length, pooling_.ceil_mode);
    check_windows(result, name);
    return result;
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
  auto pool = std::make_shared<Pool>(desc.pooling, Reduction::max);
  pool->indices = desc.indices;
  pool->index_type = type;
  return pool;
}

std::shared_ptr<Operator> create(const tw_average_pool2d_desc& desc) {
  auto pool = std::make_shared<Pool>(desc.pooling, Reduction::sum);
  const size_t* dilation = desc.pooling.window.dilation;
  if (!desc.pooling.global && dilation[0] * dilation[1] != 1)
    unsupported("dilation must be 1 for average pooling");
  pool->count_padding = desc.count_padding;
  return pool;
}

}  // namespace tw
