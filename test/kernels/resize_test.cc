#include "src/operators/resize/step_table.h"
#include "test/support/kernel_test.h"

namespace tw::test {
namespace {

// Never 255, which is the canary.
Values bytes(size_t count) { return integers(count, 0, 254); }

Shape rising_sources(size_t count, size_t pixels) {
  Shape sources(count);
  std::ranges::generate(sources, [&] { return pick(0, pixels - 1); });
  std::ranges::sort(sources);
  return sources;
}

Shape offsets(Shape sources, size_t stride) {
  for (size_t& source : sources) source *= stride;
  return sources;
}

Values gathered(const Values& x, const Shape& sources, size_t size) {
  Values y;
  for (size_t i = 0; i < sources.size() * size; ++i)
    y.push_back(x[sources[i / size] * size + i % size]);
  return y;
}

double mixed(double a, double b, double weight) {
  return weight == 0 ? a : a * (1 - weight) + b * weight;
}

// Small integers, whose mixtures are exact, and an infinity.
Values with_infinity(size_t count) {
  Values x = integers(count, -50, 50);
  x[pick(0, count - 1)] = INFINITY;
  return x;
}

TW_KERNEL_SUITE(Pixels, PixelsKernel);

TEST_P(Pixels, EverySize) {
  for (size_t size = 1; size <= 20 * kernel().lanes; ++size) {
    const size_t pixels = pick(1, 4);
    const Shape sources = rising_sources(pick(1, 6), pixels);
    const Values x = bytes(pixels * size);
    const Tensor src(TW_U8, {pixels, size}, random_gaps(1), x),
        dst(TW_U8, {sources.size(), size}, random_gaps(1));
    kernel().run({src.data(), offsets(sources, src.stride(0)).data(), sources.size(), size,
                  dst.data(), dst.stride(0)});
    ASSERT_EQ(dst.values(), gathered(x, sources, size)) << size;
  }
}

TW_KERNEL_SUITE(Pick, PickKernel);

TEST_P(Pick, RandomRows) {
  const size_t unit = kernel().unit, lanes = kernel().width / unit;
  for (int i = 0; i < cases(200); ++i) {
    const size_t units = pick(1, lanes - 1), size = units * unit, pixels = pick(1, 40),
                 outputs = pick(1, 40);
    const Shape sources = rising_sources(outputs, pixels);
    const StepTable table({lanes, units, unit, unit, pixels, outputs, outputs}, sources, false);
    const Values x = bytes(pixels * size);
    const Tensor src(TW_U8, {pixels, size}, {}, x), dst(TW_U8, {outputs, size});
    kernel().run(src.data(), table.steps(table.strip(0)), dst.data(), outputs * size);
    ASSERT_EQ(dst.values(), gathered(x, sources, size));
  }
}

TW_KERNEL_SUITE(Bilinear, BilinearKernel);

TEST_P(Bilinear, Across) {
  const size_t lanes = kernel().lanes, element = size_of(kernel().type);
  for (int i = 0; i < cases(200); ++i) {
    const bool by_steps = chance(0.5);
    const size_t channels = pick(1, by_steps ? lanes - 1 : 3 * lanes), pixels = pick(1, 20),
                 outputs = pick(1, 20);
    const Shape sources = rising_sources(outputs, pixels);
    const Values x = with_infinity(pixels * channels);
    std::vector<float> weights;
    Values expected;
    for (const size_t source : sources) {
      const size_t next = std::min(source + 1, pixels - 1);
      weights.push_back(next == source ? 0 : static_cast<float>(pick(0, 3)) / 4);
      for (size_t c = 0; c < channels; ++c)
        expected.push_back(mixed(x[source * channels + c], x[next * channels + c], weights.back()));
    }
    const Tensor src(api_type(kernel().type), {pixels, channels}, random_gaps(by_steps ? 0 : 1), x),
        line(TW_F32, {outputs * channels + lanes});
    if (by_steps) {
      const StepTable table({lanes, channels, element, sizeof(float), pixels, outputs, outputs},
                            sources, true);
      kernel().across_steps({src.data(), table.steps(table.strip(0), 0),
                             table.steps(table.strip(0), 1), table.in_lanes(weights).data(),
                             line.data()});
    } else {
      kernel().across({src.data(), offsets(sources, src.stride(0)).data(), weights.data(), outputs,
                       channels, src.stride(0), line.data()});
    }
    Values y = line.values();
    y.resize(expected.size());
    ASSERT_TRUE(near(y, expected));
  }
}

TEST_P(Bilinear, Down) {
  for (size_t channels = 1; channels <= 4 * kernel().lanes; ++channels) {
    const size_t pixels = pick(1, 3), length = pixels * channels + kernel().lanes;
    const Values a = with_infinity(length), b = with_infinity(length);
    const float weight = static_cast<float>(pick(0, 3)) / 4;
    const Tensor first(TW_F32, {length}, {}, a), second(TW_F32, {length}, {}, b),
        dst(api_type(kernel().type), {pixels, channels}, random_gaps(1));
    kernel().down(
        {first.data(), second.data(), weight, pixels, channels, dst.data(), dst.stride(0)});
    Values expected;
    for (size_t i = 0; i < pixels * channels; ++i) expected.push_back(mixed(a[i], b[i], weight));
    ASSERT_TRUE(near(dst.values(), expected)) << channels;
  }
}

}  // namespace
}  // namespace tw::test
