#include "src/operators/winograd/tile.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "src/dispatch/machine.h"
#include "src/runtime/sizes.h"

namespace tw {
namespace {

const PassKernel* find_pass(Transform transform, Role role, size_t inputs, size_t outputs) {
  return find_kernel<PassKernel>([&](const PassKernel& k) {
    return k.inputs == inputs && k.outputs == outputs && k.transform == transform &&
           k.role == role && !k.textbook;
  });
}

size_t products_along(const TileAxis& axis) {
  return (axis.points() - 1) * axis.phases + axis.phases_at(axis.points() - 1);
}

}  // namespace

std::vector<TileAxis> tile_axes(const tw_window& window, size_t dimension) {
  const size_t kernel = window.kernel[dimension], stride = window.stride[dimension];
  const size_t dilation = kernel > 1 ? window.dilation[dimension] : 1;
  if (stride > 1 && dilation > 1) return {};

  std::vector<TileAxis> axes;
  const auto add = [&](size_t phases, size_t outputs) {
    const size_t taps = divide_up(kernel, phases), points = outputs + taps - 1;
    const PassKernel* store_output = find_pass(Transform::output, Role::store, points, outputs);
    if (store_output == nullptr || (outputs - 1) * stride + kernel > kMaxReach) return;
    axes.push_back({kernel, stride, dilation, phases, taps, outputs,
                    find_pass(Transform::input, Role::load, points, points),
                    find_pass(Transform::input, Role::plain, points, points),
                    find_pass(Transform::output, Role::plain, points, outputs), store_output});
  };
  add(kernel, 1);
  for (size_t outputs = 2; stride < kernel && outputs < kMaxPoints; ++outputs) add(stride, outputs);
  return axes;
}

// Point p's product has errors in proportion to the norm of the input matrix's row p, and to the
// transformed weight. Each output then sums those errors, scaled by its row of the output matrix.
double TileAxis::sensitivity(std::span<const double> tap_products) const {
  if (outputs == 1) return 1;
  double squared_errors[kMaxPoints] = {}, weight_squares = 0;
  for (size_t k = 0; k < kernel; ++k) weight_squares += tap_products[k * kernel + k];
  for (size_t p = 0; p < points(); ++p) {
    const float* input_row = load_input->matrix + p * points();
    double weight_row[kMaxTaps] = {};
    weight_row[p + 1 == points() ? taps - 1 : 0] = 1;
    for (size_t tap = 1; p + 1 != points() && tap < taps; ++tap)
      weight_row[tap] = weight_row[tap - 1] * point(p);
    double transformed = 0;
    for (size_t a = 0; a < kernel; ++a) {
      for (size_t b = a % phases; b < kernel; b += phases)
        transformed +=
            tap_products[a * kernel + b] * weight_row[a / phases] * weight_row[b / phases];
    }
    transformed *= std::inner_product(input_row, input_row + points(), input_row, 0.0);
    for (size_t i = 0; i < outputs; ++i) {
      const double factor = store_output->matrix[i * points() + p];
      squared_errors[i] += transformed * factor * factor;
    }
  }
  if (weight_squares == 0) return 1;
  return std::sqrt(std::ranges::max(squared_errors) / weight_squares) / amplification();
}

double Tile::amplification() const {
  // The error budget has room for trained weights, which reach about this sensitivity.
  constexpr double kTrainedSensitivity = 1.35;
  const double sensitivity = h.measured_sensitivity * w.measured_sensitivity;
  return h.amplification() * w.amplification() *
         (sensitivity > kTrainedSensitivity ? sensitivity : 1);
}

std::string Tile::name() const {
  return "winograd-" + std::to_string(h.outputs) + "x" + std::to_string(w.outputs);
}

size_t Tile::products() const { return products_along(h) * products_along(w); }

// Errors have longer tails when few blocks average them, which the factor on `block` allows for.
double roundings(size_t depth, size_t block) {
  constexpr double kInTransforms = 16;
  const double blocks = divide_up(depth, block);
  return kInTransforms + block * (1 + 0.7 / blocks) + blocks;
}

// Rounding errors add up like a random walk. This estimates their RMS at the worst output of a
// tile, relative to the outputs' RMS. In a thousand trials on small images the largest error over
// the largest output, which the API bounds by 2e-5, reaches 1.7 times the estimate.
size_t Tile::sum_block(size_t depth) const {
  constexpr double kBudget = 1e-5, kRoundingError = 2.1e-8;
  for (size_t block = std::min<size_t>(depth, 128);; block = std::bit_floor(block - 1)) {
    if (amplification() * kRoundingError * std::sqrt(roundings(depth, block)) <= kBudget)
      return block;
    if (block <= 16) return 0;
  }
}

}  // namespace tw
