#include <cmath>

#include "test/support/kernel_test.h"

namespace tw::test {
namespace {

struct Lines {
  explicit Lines(size_t count)
      : shape{pick(1, 3), count},
        x(TW_U8, shape, random_gaps(1), integers(shape[0] * count, 0, 255)),
        y(TW_U8, shape, random_gaps(1), integers(shape[0] * count, 0, 255)),
        out(TW_U8, shape, random_gaps(1)) {}

  ByteLines arguments() const {
    return {shape[0],    shape[1],    x.data<uint8_t>(),   y.data<uint8_t>(),
            x.stride(0), y.stride(0), out.data<uint8_t>(), out.stride(0)};
  }

  Shape shape;
  Tensor x, y, out;
};

TW_KERNEL_SUITE(Bytes, ByteKernel);

TEST_P(Bytes, LooksUp) {
  for (size_t count = 1; count <= 200; ++count) {
    const Lines lines(count);
    const Values entries = integers(256, 0, 255);
    const Tensor table(TW_U8, {256}, {}, entries);
    kernel().look_up(lines.arguments(), table.data<uint8_t>());
    Values expected = lines.x.values();
    for (double& value : expected) value = entries[static_cast<size_t>(value)];
    ASSERT_EQ(lines.out.values(), expected) << count;
  }
}

TEST_P(Bytes, Combines) {
  // Scales of a few bits leave a single rounding.
  const auto operand = [] {
    return ByteFunction::Operand{chance(0.5) ? 128 : 0, static_cast<int>(pick(0, 255)),
                                 static_cast<float>(pick(1, 15)) / 32};
  };
  const auto real = [](double byte, const ByteFunction::Operand& of) {
    return ((static_cast<int>(byte) ^ of.flip) - of.zero_point) * double{of.scale};
  };
  for (size_t count = 1; count <= 200; ++count) {
    const Lines lines(count);
    const ByteFunction function = {chance(0.5), operand(), operand(), {-90, 155}, 100};
    kernel().combine(lines.arguments(), function);
    const Values x = lines.x.values(), y = lines.y.values();
    Values expected;
    for (size_t i = 0; i < x.size(); ++i) {
      const double a = real(x[i], function.x), b = real(y[i], function.y);
      expected.push_back(
          std::nearbyint(std::clamp(function.multiplies ? a * b : a + b, -90.0, 155.0)) + 100);
    }
    ASSERT_EQ(lines.out.values(), expected) << count;
  }
}

}  // namespace
}  // namespace tw::test
