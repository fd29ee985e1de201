#include "test/support/tensor.h"

#include <fp16.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <numeric>

namespace tw::test {
namespace {

constexpr std::byte kCanary{0xff};

size_t page() { return sysconf(_SC_PAGESIZE); }

size_t count_changed(const std::byte* first, size_t size) {
  return size - std::count(first, first + size, kCanary);
}

tw_layout with_gaps(tw_type type, const Shape& shape, const Shape& gaps) {
  tw_layout layout = client::dense(type, shape);
  size_t stride = tw_element_bytes(type);
  for (size_t i = shape.size(); i-- > 0;) {
    layout.strides[i] = stride += i < gaps.size() ? gaps[i] * tw_element_bytes(type) : 0;
    stride *= std::max<size_t>(shape[i], 1);
  }
  return layout;
}

struct F16 {
  explicit F16(double value) : bits(fp16_ieee_from_fp32_value(static_cast<float>(value))) {}
  explicit operator double() const { return fp16_ieee_to_fp32_value(bits); }

  uint16_t bits;
};

template <class Visit>
void as_element(tw_type type, std::byte* element, Visit visit) {
  switch (type) {
    case TW_F32:
      return visit(*reinterpret_cast<float*>(element));
    case TW_F16:
      return visit(*reinterpret_cast<F16*>(element));
    case TW_S8:
      return visit(*reinterpret_cast<int8_t*>(element));
    case TW_U8:
      return visit(*reinterpret_cast<uint8_t*>(element));
    case TW_S32:
      return visit(*reinterpret_cast<int32_t*>(element));
    default:
      return visit(*reinterpret_cast<int64_t*>(element));
  }
}

}  // namespace

Values gaussian(size_t count, double scale) {
  std::normal_distribution<float> normal(0, static_cast<float>(scale));
  Values values(count);
  std::ranges::generate(values, [&, &engine = rng()] { return normal(engine); });
  return values;
}

Values after_relu(size_t count) {
  Values values = gaussian(count);
  for (double& value : values) value = std::max(value, 0.0);
  return values;
}

Values integers(size_t count, int least, int most) {
  std::uniform_int_distribution uniform(least, most);
  Values values(count);
  std::ranges::generate(values, [&, &engine = rng()] { return uniform(engine); });
  return values;
}

Values random_values(tw_type type, size_t count) {
  if (type == TW_S8 || type == TW_U8)
    return type == TW_S8 ? integers(count, -128, 127) : integers(count, 0, 255);
  if (type == TW_S32) return integers(count, -99999, 99999);
  Values values = gaussian(count);
  for (double& value : values) value = type == TW_F16 ? static_cast<double>(F16(value)) : value;
  return values;
}

std::vector<float> floats(const Values& values) { return {values.begin(), values.end()}; }

size_t product(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), size_t{1}, std::multiplies());
}

size_t span(const tw_layout& layout) {
  size_t bytes = tw_element_bytes(layout.type);
  for (size_t i = 0; i < layout.rank; ++i) bytes += (layout.dims[i] - 1) * layout.strides[i];
  return client::element_count(layout) != 0 ? bytes : 0;
}

GuardedBytes::GuardedBytes(size_t size)
    : mapped_((size + page() - 1) / page() * page() + 2 * page()), size_(size) {
  mapping_ = static_cast<std::byte*>(
      mmap(nullptr, mapped_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  if (mapping_ == MAP_FAILED) throw std::bad_alloc();
  const size_t accessible = mapped_ - 2 * page();
  mprotect(mapping_ + page(), accessible, PROT_READ | PROT_WRITE);
  static const bool readable_end = std::getenv("TILEWRIGHT_TEST_READABLE_END") != nullptr;
  if (readable_end) mprotect(mapping_ + page() + accessible, page(), PROT_READ);
  std::fill_n(mapping_ + page(), accessible, kCanary);
  data_ = mapping_ + page() + (chance(0.75) ? accessible - size : 0);
}

GuardedBytes::~GuardedBytes() { munmap(mapping_, mapped_); }

size_t GuardedBytes::changed_bytes() const {
  return count_changed(mapping_ + page(), mapped_ - 2 * page());
}

Tensor::Tensor(tw_type type, const Shape& shape, const Shape& gaps)
    : layout_(with_gaps(type, shape, gaps)), bytes_(span(layout_)) {}

void Tensor::for_each(const std::function<void(std::byte*)>& visit) const {
  const auto walk = [&](const auto& self, size_t dimension, std::byte* first) -> void {
    if (dimension == layout_.rank) return visit(first);
    for (size_t i = 0; i < layout_.dims[dimension]; ++i)
      self(self, dimension + 1, first + i * stride(dimension));
  };
  walk(walk, 0, bytes_.data());
}

void Tensor::assign(const Values& values) {
  ASSERT_EQ(values.size(), client::element_count(layout_));
  const double* next = values.data();
  for_each([&](std::byte* element) {
    as_element(layout_.type, element, [&]<class T>(T& value) { value = static_cast<T>(*next++); });
  });
}

Values Tensor::values() const {
  Values result;
  size_t changed = 0;
  for_each([&](std::byte* element) {
    as_element(layout_.type, element, [&](const auto& value) {
      result.push_back(static_cast<double>(value));
      changed += count_changed(element, sizeof value);
    });
  });
  EXPECT_EQ(bytes_.changed_bytes(), changed) << "bytes outside the elements were written";
  return result;
}

Shape random_gaps(size_t dimensions) {
  Shape gaps(chance(0.5) ? dimensions : 0);
  for (size_t& gap : gaps) gap = chance(0.5) ? pick(1, 9) : 0;
  return gaps;
}

testing::AssertionResult near(const Values& actual, const Values& expected,
                              const Values& tolerances) {
  if (actual.size() != expected.size()) {
    return testing::AssertionFailure() << actual.size() << " values, not " << expected.size();
  }
  for (size_t i = 0; i < actual.size(); ++i) {
    const bool right = std::isfinite(expected[i])
                           ? std::abs(actual[i] - expected[i]) <= tolerances[i]
                       : std::isnan(expected[i]) ? std::isnan(actual[i])
                                                 : actual[i] == expected[i];
    if (!right) {
      return testing::AssertionFailure()
             << "value " << i << " of " << actual.size() << " is " << actual[i] << ", not "
             << expected[i] << " within " << tolerances[i];
    }
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult near(const Values& actual, const Values& expected, double tolerance) {
  return near(actual, expected, Values(expected.size(), tolerance));
}

double largest_magnitude(const Values& values) {
  double largest = 0;
  for (const double value : values) largest = std::max(largest, std::abs(value));
  return largest;
}

}  // namespace tw::test
