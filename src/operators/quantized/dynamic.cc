#include "src/operators/quantized/dynamic.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "src/dispatch/machine.h"
#include "src/operators/norm/normalization.h"
#include "src/operators/norm/walk.h"
#include "src/operators/quantized/direct.h"
#include "src/operators/tensor.h"

namespace tw {
namespace {

const DynamicKernel& dynamic_kernel() { return *find_kernel<DynamicKernel>(); }

// The quantization that spreads the input, and zero, over the values of u8.
tw_quantization quantization_for(const Tensors& tensors, const Buffers& buffers) {
  Clamp all = {0, 0};
  for (const Clamp& range : std::span(static_cast<const Clamp*>(buffers.inputs[kRanges]),
                                      tensors.inputs[kRanges].dims[0])) {
    if (std::isnan(range.max)) return {NAN, 0};
    all = {std::min(all.min, range.min), std::max(all.max, range.max)};
  }
  const float width = all.max - all.min;
  const float scale = std::isfinite(width) ? width / 255 : all.max / 255 - all.min / 255;
  if (scale == 0) return {1, 0};
  // Adding this rounds to an integer, and a tie to an even one.
  constexpr float kRounder = 0x1.8p23F;
  return {scale, static_cast<int32_t>(std::min(-all.min / scale, 255.0F) + kRounder - kRounder)};
}

// Calls visit(src offset, dst offset, elements) for the lines of some pixels, joined where they can
// be.
auto by_lines(const tw_layout& src, const tw_layout& dst, const auto& visit) {
  return [&](size_t from, size_t to, Loop run) {
    const size_t length = Extents::of(src).channels;
    if (run.src == length * element_bytes(src.type) && run.dst == length * element_bytes(dst.type))
      return visit(from, to, run.length * length);
    for (size_t i = 0; i < run.length; ++i) visit(from + i * run.src, to + i * run.dst, length);
  };
}

class RangePlan final : public Plan {
 public:
  explicit RangePlan(const Tensors& layouts)
      : Plan(layouts),
        walk_(tensors.input(), tensors.input(), {0, tensors.input().rank - 1}),
        parts_(walk_.items(), tensors.output().dims[0]) {
    use_items(tensors.output().dims[0]);
    cost.slots = pass_slots(tensors.input(), 1, element_count(tensors.input()) / kernel_.lanes, 2);
    facts.kernel = kernel_.name;
  }

  void compute(const Buffers& buffers, const Region& region, std::byte*) const override {
    for (size_t part = region.rows.begin; part < region.rows.end; ++part) {
      Clamp range = {0, 0};
      const auto extend = [&](size_t offset, size_t, size_t count) {
        kernel_.extend_range(advance(static_cast<const float*>(buffers.inputs[kInput]), offset),
                             count, range);
      };
      walk_.for_each_run(parts_[part], by_lines(tensors.input(), tensors.input(), extend));
      static_cast<Clamp*>(buffers.outputs[kOutput])[part] = range;
    }
  }

 private:
  const DynamicKernel& kernel_ = dynamic_kernel();
  Walk walk_;
  Split parts_;
};

class Measuring final : public Operator {
 public:
  std::vector<tw_layout> infer(std::span<const tw_layout> inputs) const override {
    constexpr size_t kPartElements = 16384, kMostParts = 32;
    const size_t wanted = std::min({element_count(inputs[kInput]) / kPartElements,
                                    Extents::of(inputs[kInput]).pixels(), kMostParts});
    return {dense_layout(TW_F32,
                         std::array<size_t, 2>{std::bit_floor(std::max<size_t>(wanted, 1)), 2})};
  }
  std::unique_ptr<Plan> plan(const Tensors& tensors, const PlanOptions&) const override {
    return std::make_unique<RangePlan>(tensors);
  }
};

class QuantizePlan final : public Plan {
 public:
  explicit QuantizePlan(const Tensors& layouts)
      : Plan(layouts), walk_(tensors.input(), tensors.output(), {0, tensors.input().rank - 1}) {
    cost.slots =
        pass_slots(tensors.input(), 1.5, element_count(tensors.input()) / kernel_.lanes, 7);
    facts.kernel = kernel_.name;
  }

  void compute(const Buffers& buffers, const Region& region, std::byte*) const override {
    const tw_quantization to = quantization_for(tensors, buffers);
    const auto quantize = [&](size_t from, size_t place, size_t count) {
      kernel_.quantize(advance(static_cast<const float*>(buffers.inputs[kInput]), from),
                       advance(buffers.outputs[kOutput], place), count, to.scale, to.zero_point,
                       type_of(tensors.output().type));
    };
    walk_.for_each_run(extents, region, by_lines(tensors.input(), tensors.output(), quantize));
  }

 private:
  const DynamicKernel& kernel_ = dynamic_kernel();
  Walk walk_;
};

class Quantizing final : public Operator {
 public:
  explicit Quantizing(tw_type type) : type_(type) {}

  size_t arity() const override { return 2; }
  std::vector<tw_layout> infer(std::span<const tw_layout> inputs) const override {
    return {dense_layout(type_, dims_of(inputs[kInput]))};
  }
  std::unique_ptr<Plan> plan(const Tensors& tensors, const PlanOptions&) const override {
    return std::make_unique<QuantizePlan>(tensors);
  }

 private:
  tw_type type_;
};

class DynamicProductPlan final : public IntegerSumsPlan {
 public:
  DynamicProductPlan(const ConvRequest& request, const IntegerWeights& weights)
      : IntegerSumsPlan(request, weights), input_(reserve<tw_quantization>(scratch_bytes, 1)) {}

  void compute(const Buffers& buffers, const Region& region, std::byte* scratch) const override {
    const tw_quantization input = quantization_for(tensors, buffers);
    *input_.in(scratch) = input;
    multiply(buffers, region, input.zero_point, scratch);
  }

 private:
  void write(const Buffers& buffers, const Sums& sums, std::byte* scratch) const override {
    const auto [n, y, x] = sums.pixel;
    const size_t channel = sums.channels.begin;
    const auto* const addend = static_cast<const float*>(residual(buffers));
    kernel_.dequantize(
        {.sums = sums.first,
         .rows = sums.pixels,
         .columns = sums.channels.size(),
         .sum_stride = kBlockColumns,
         .column_sums = &weights_.centred().sums[channel],
         .row_terms = sums.row_terms,
         .zero_point = input_.in(scratch)->zero_point - shift_,
         .scale = input_.in(scratch)->scale,
         .epilogue = epilogue_.at(channel),
         .out =
             geometry_.output.at(static_cast<float*>(buffers.outputs[kOutput]), n, y, x) + channel,
         .out_stride = geometry_.output.pixel,
         .residual = addend != nullptr ? geometry_.residual.at(addend, n, y, x) + channel : nullptr,
         .residual_stride = geometry_.residual.pixel});
  }

  const DynamicKernel& kernel_ = dynamic_kernel();
  ScratchArray<tw_quantization> input_;
};

// All three steps as one plan, whose shared memory holds what lies between them.
class WholePlan final : public Plan {
 public:
  WholePlan(const Tensors& layouts, const PlanOptions& options, const DynamicFilter& filter)
      : Plan(layouts) {
    const tw_layout &input = tensors.input(), ranges = Measuring().infer({&input, 1})[0],
                    quantized = dense_layout(filter.quantized_type, dims_of(input));
    if (element_count(input) != 0) {
      measure_.emplace(Tensors{{input}, {ranges}});
      quantize_.emplace(Tensors{{input, ranges}, {quantized}});
    }
    product_ = filter.product->plan(
        {{quantized, ranges, tensors.inputs[kResidual]}, tensors.outputs}, options);
    ranges_ = reserve<Clamp>(shared_bytes, ranges.dims[0]);
    quantized_ = reserve<std::byte>(shared_bytes, span_bytes(quantized));
    extents = product_->extents, grain = product_->grain, cost = product_->cost,
    facts = product_->facts;
    scratch_bytes = product_->scratch_bytes;
    computes_boxes = false, prepares = true;
  }

  void prepare(const Buffers& buffers) const override {
    Clamp* const ranges = ranges_.in(buffers.shared);
    *ranges = {0, 0};
    if (!measure_ || !quantize_) return;
    measure_->compute({{buffers.inputs[kInput]}, {ranges}, nullptr}, measure_->extents.all(),
                      nullptr);
    quantize_->compute({{buffers.inputs[kInput], ranges}, {quantized_.in(buffers.shared)}, nullptr},
                       quantize_->extents.all(), nullptr);
  }

  void compute(const Buffers& buffers, const Region& region, std::byte* scratch) const override {
    product_->compute(
        {{quantized_.in(buffers.shared), ranges_.in(buffers.shared), residual(buffers)},
         {buffers.outputs[kOutput]},
         nullptr},
        region, scratch);
  }

 private:
  std::optional<RangePlan> measure_;
  std::optional<QuantizePlan> quantize_;
  std::unique_ptr<Plan> product_;
  ScratchArray<Clamp> ranges_;
  ScratchArray<std::byte> quantized_;
};

}  // namespace

std::shared_ptr<const Operator> DynamicFilter::measuring() { return std::make_shared<Measuring>(); }

std::shared_ptr<const Operator> DynamicFilter::quantizing() const {
  return std::make_shared<Quantizing>(quantized_type);
}

std::unique_ptr<Plan> DynamicFilter::plan(const Tensors& tensors,
                                          const PlanOptions& options) const {
  Tensors all = tensors;
  all.inputs.resize(kResidual + 1);
  return std::make_unique<WholePlan>(all, options, *this);
}

std::unique_ptr<Plan> plan_dynamic_product(const ConvRequest& request,
                                           const IntegerWeights& weights) {
  require_direct(request.options);
  return std::make_unique<DynamicProductPlan>(request, weights);
}

}  // namespace tw
