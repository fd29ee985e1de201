// The elementwise operator.
#include "python/bindings/arguments.h"
#include "python/bindings/operator.h"

namespace tw::python {
namespace {

using namespace nb::literals;

std::vector<std::string> function_names() {
  std::vector<std::string> names;
  while (const char* name = tw_function_name(static_cast<tw_function>(names.size())))
    names.emplace_back(name);
  return names;
}

// PyTorch's, where it has the function.
std::pair<float, float> default_parameters(tw_function function) {
  switch (function) {
    case TW_CLAMP:
      return {-INFINITY, INFINITY};
    case TW_LEAKY_RELU:
      return {0.01F, 0};
    case TW_HARD_SIGMOID:
      return {1.0F / 6, 0.5F};
    default:
      return {1, 0};
  }
}

}  // namespace

void bind_elementwise(nb::module_& module) {
  using Elementwise = Typed<tw_elementwise_create>;
  nb::class_<Elementwise, Operator>(
      module, "Elementwise",
      "A function of each element, such as 'silu' or 'add'. Call op(x), op(x, y) or, for "
      "'multiply_add', op(x, y, residual=z); the arrays broadcast. `dtype` is the result's. "
      "If that is int8 or uint8, the arrays are quantized, each as the input is unless told "
      "otherwise.")
      .def(
          "__init__",
          [](Elementwise* self, const std::string& name, std::optional<float> alpha,
             std::optional<float> beta, nb::handle dtype, const Quantization& input,
             const Quantization& right, const Quantization& output) {
            const tw_function function = to_choice(name, function_names(), "function");
            const tw_type type = dtype.is_none() ? TW_TYPE_NONE : to_type(dtype, "dtype");
            if ((input || right || output) && ((type != TW_S8 && type != TW_U8) ||
                                               function == TW_CAST || function == TW_QUANTIZE))
              value_error(
                  "quantization is given, so dtype must be int8 or uint8, and the function no "
                  "conversion");
            const auto [usual_alpha, usual_beta] = default_parameters(function);
            new (self) Elementwise(tw_elementwise_desc{
                sizeof(tw_elementwise_desc), function, alpha.value_or(usual_alpha),
                beta.value_or(usual_beta), type, to_quantization(input),
                to_quantization(right ? right : input), to_quantization(output ? output : input)});
          },
          "function"_a, nb::kw_only(), "alpha"_a = nb::none(), "beta"_a = nb::none(),
          "dtype"_a = nb::none(), "input_quant"_a = nb::none(), "right_quant"_a = nb::none(),
          "output_quant"_a = nb::none());
}

}  // namespace tw::python
