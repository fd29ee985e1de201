#include "src/operators/conv/select.h"

#include <string>

#include "src/dispatch/machine.h"
#include "src/operators/cost.h"
#include "src/operators/filter/direct.h"
#include "src/operators/quantized/plans.h"
#include "src/operators/winograd/fused.h"
#include "src/runtime/intern.h"

namespace tw {
namespace {

const std::string& checked_algorithm(const PlanOptions& options) {
  const std::string& name = options.algorithm;
  const std::string_view known[] = {
      "auto", "direct", "paired", "int16", "winograd", "int16-winograd", "paired-winograd-4x4"};
  if (std::ranges::count(known, name) == 0 && !name.starts_with("winograd-") &&
      !name.starts_with("int16-winograd-")) {
    invalid(
        R"(algorithm is "%.40s": it must be "auto", "direct", "paired", "int16", "winograd", "winograd-HxW", "paired-winograd-4x4" or "int16-winograd")",
        name.c_str());
  }
  return name;
}

// The share of the taps that direct convolution multiplies. Looking for padding takes time too, so
// tiles do it only where there is much. An infinite weight makes NaN of a padded tap, and must do
// so whichever tile its pixel is in.
double live_share(const ConvRequest& request, const DenseWeights& weights) {
  constexpr double kWorthSkipping = 0.92;
  const double share = request.geometry.z.live_share() * request.geometry.h.live_share() *
                       request.geometry.w.live_share(weights.packed.kernel.max_rows);
  return share < kWorthSkipping && weights.packed.lanes_are_outputs() &&
                 weights.winograd.statistics().tame
             ? share
             : 1;
}

}  // namespace

std::shared_ptr<const DenseWeights> DenseWeights::create(const FilterShape& filter,
                                                         const GivenWeights& given) {
  auto made = std::make_unique<DenseWeights>(filter, given);
  // Winograd's transforms depend on the kernel's shape, strides and dilations too.
  std::string key = "dense";
  const Window& window = filter.window;
  for (const size_t size : {window.z.kernel, window.kernel[0], window.kernel[1], window.stride[0],
                            window.stride[1], window.dilation[0], window.dilation[1]})
    key.append(" ").append(std::to_string(size));
  key += made->packed.panels.fingerprint();
  return intern(std::move(made), key);
}

std::unique_ptr<Plan> select_algorithm(const ConvRequest& request, const DenseWeights& weights) {
  const std::string& name = checked_algorithm(request.options);
  if (name.starts_with("paired-"))
    unsupported("algorithm is \"%s\": it takes weights of int8", name.c_str());
  const Panels& panels = weights.packed.panels;
  Product product = as_product(request, weights.packed);
  product.live_share = live_share(request, weights);
  if (product.live_share != 1) {
    // A skipped tap may leave a sum at -0, in some tiles only. Adding +0 makes that +0 in all.
    product.epilogue.bias.resize(request.filter.groups * request.filter.outputs + kMaxLanes);
    for (float& bias : product.epilogue.bias) bias += 0.0F;
  }
  const PlanOptions& options = request.options;
  const std::optional<WinogradBlocking> blocking =
      name == "auto" || name.find("winograd") != std::string::npos
          ? choose_blocking(request, weights.winograd)
          : std::nullopt;
  const auto winograd_beats = [&](const PreparedKernel* kernel) {
    return blocking &&
           (name != "auto" || blocking->slots < product_slots(product, kernel, options));
  };
  const PreparedKernel* kernel = choose_preparation(product, options);
  const auto make = [&] {
    return weights.prepared.get(panels, request.filter.taps(), *kernel, options);
  };
  if (kernel != nullptr && !winograd_beats(kernel) &&
      try_preparing(product, *kernel, options, make)) {
    product.copied_bytes = product.prepared->bytes();
  } else if (winograd_beats(nullptr)) {
    return plan_winograd(request, weights.winograd, *blocking);
  }
  return plan_product(request.tensors, options, std::move(product));
}

std::unique_ptr<Plan> select_algorithm(const ConvRequest& request, const IntegerWeights& weights) {
  weights.centred().check_overflow(request.type);
  const std::string& name = checked_algorithm(request.options);
  if (name == "direct") return plan_integer_direct(request, weights);
  const char* obstacle = weights.winograd_obstacle();
  if (name == "paired" || name.starts_with("int16")) obstacle = "it takes weights of f32";
  if (name.starts_with("winograd-") && name != "winograd-4x4")
    obstacle = "int8 has only the 4x4 tile";
  const bool must_pair = name.starts_with("paired-");
  if (obstacle == nullptr && must_pair && !sums_at_once(weights))
    obstacle = "its sums could pass 2^25";

  const auto slots = [&](const IntegerGemmKernel& gemm) {
    return integer_winograd_slots(request, weights, gemm);
  };
  const auto fits = [&](const IntegerGemmKernel& gemm) {
    return weights.winograd_layout(gemm).fits(request.filter.groups,
                                              request.options.max_weight_bytes);
  };
  const IntegerGemmKernel* gemm = &integer_kernel(Type::s16, must_pair);
  if (obstacle == nullptr && !fits(*gemm))
    obstacle = "its weights would pass max_weight_bytes, or the limit on sizes";
  if (obstacle != nullptr) {
    if (name != "auto") unsupported("algorithm is \"%.40s\": %s", name.c_str(), obstacle);
    return plan_integer_direct(request, weights);
  }
  const IntegerGemmKernel& paired = integer_kernel(Type::s16, true);
  if (name != "winograd-4x4" && (machine().features & feature::kSeparateAdders) != 0 &&
      sums_at_once(weights) && fits(paired) && slots(paired) < slots(*gemm))
    gemm = &paired;
  return name == "auto" && integer_direct_slots(request, weights) <= slots(*gemm)
             ? plan_integer_direct(request, weights)
             : plan_integer_winograd(request, weights, *gemm);
}

}  // namespace tw
