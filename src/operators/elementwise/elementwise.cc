#include "src/operators/elementwise/elementwise.h"

#include <algorithm>
#include <cmath>

#include "src/operators/conversion.h"
#include "src/operators/create.h"
#include "src/operators/tensor.h"

namespace tw {

namespace {

constexpr const char* kNames[] = {"input", "right", "residual"};

}  // namespace

Elementwise::Elementwise(const tw_elementwise_desc& desc)
    : function_(desc.function), output_type_(desc.output_type), arity_(kernel_of(function_).arity) {
  const Type output =
      output_type_ != TW_TYPE_NONE ? arithmetic_type(output_type_, "output_type") : Type::none;
  if (function_ == TW_QUANTIZE && !is_quantized(output))
    invalid("output_type is %s: TW_QUANTIZE gives s8 or u8", traits(output).name);
  const bool quantizes = is_quantized(output) && function_ != TW_QUANTIZE && function_ != TW_CAST;
  if (quantizes && (arity_ > 2 || function_ == TW_DEQUANTIZE))
    invalid("output_type is %s: %s gives f32 or f16", traits(output).name,
            kernel_of(function_).function_name);
  if (function_ == TW_CLAMP) check_clamp({desc.alpha, desc.beta});
  if (function_ == TW_QUANTIZE || function_ == TW_DEQUANTIZE) {
    check_scale(desc.alpha, "quantization's");
    if (desc.beta != std::round(desc.beta) || std::abs(desc.beta) > 255)
      invalid("beta is %g: a zero point is an 8-bit integer", desc.beta);
  }

  Instruction instruction = {
      .function = function_, .terms = {}, .alpha = desc.alpha, .beta = desc.beta};
  for (size_t i = 0; i < arity_; ++i) instruction.terms[i] = Term::input(i);
  for (size_t i = 0; quantizes && i < arity_; ++i) {
    const tw_quantization& from = i == 0 ? desc.input_quantization : desc.right_quantization;
    check_scale(from.scale, kNames[i]);
    zero_points_.push_back(from.zero_point);
    expression_.push_back(
        {TW_DEQUANTIZE, {Term::input(i)}, from.scale, static_cast<float>(from.zero_point)});
    instruction.terms[i] = Term::result(i);
  }
  // One form of each function leaves fewer for a graph to recognise.
  if (function_ == TW_RELU)
    instruction = {.function = TW_CLAMP, .terms = instruction.terms, .alpha = 0, .beta = kInfinity};
  if (function_ == TW_CAST && is_quantized(output)) {
    expression_.push_back({.function = TW_TRUNCATE, .terms = instruction.terms});
    instruction = {.function = TW_QUANTIZE, .terms = {Term::result(0)}, .alpha = 1};
  }
  expression_.push_back(instruction);
  if (!quantizes) return;
  const tw_quantization& to = desc.output_quantization;
  check_scale(to.scale, "output");
  check_zero_point(to.zero_point, output, "output");
  expression_.push_back(
      {TW_QUANTIZE, {Term::result(arity_)}, to.scale, static_cast<float>(to.zero_point)});
}

std::vector<tw_layout> Elementwise::infer(std::span<const tw_layout> inputs) const {
  std::vector<size_t> dims;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const tw_layout& input = inputs[i];
    const Type type = type_of(input.type);
    const bool takes_integers =
        i == 0 && (function_ == TW_CAST || function_ == TW_DEQUANTIZE || function_ == TW_SELECT);
    if (!zero_points_.empty()) {
      if (!is_quantized(type))
        invalid("%s has type %s: it must be s8 or u8, since the output is quantized", kNames[i],
                type_name(input.type));
      check_zero_point(zero_points_[i], type, kNames[i]);
    } else if (!is_float(type) && !(takes_integers && (is_quantized(type) || type == Type::s32))) {
      invalid("%s has type %s: it must be f32%s", kNames[i], type_name(input.type),
              takes_integers ? ", f16, s8, u8 or s32" : " or f16");
    }
    if (input.rank > dims.size()) dims.insert(dims.begin(), input.rank - dims.size(), 1);
    for (size_t axis = 0; axis < input.rank; ++axis) {
      size_t& length = dims[dims.size() - input.rank + axis];
      if (length == 1) length = input.dims[axis];
      if (input.dims[axis] == length || input.dims[axis] == 1) continue;
      std::string shapes = shape_text(inputs[0]);
      for (const tw_layout& other : inputs.subspan(1)) shapes += " and " + shape_text(other);
      invalid("the shapes %s do not broadcast", shapes.c_str());
    }
  }
  const tw_type first = inputs[function_ == TW_SELECT ? 1 : 0].type,
                usual = is_float(type_of(first)) ? first : TW_F32;
  return {shape_only(rounds() ? output_type_ : usual, dims)};
}

std::unique_ptr<Plan> Elementwise::plan(const Tensors& tensors, const PlanOptions& options) const {
  require_direct(options);
  Tensors own = tensors;
  own.inputs.resize(arity_);
  return plan_expression(coalesce(own), expression_);
}

std::shared_ptr<Operator> create(const tw_elementwise_desc& desc) {
  return std::make_shared<Elementwise>(desc);
}

}  // namespace tw
