#include "bench/profile/values.h"

#include <fp16.h>

#include <cstring>
#include <random>

namespace tw::bench {
namespace {

// Bell-shaped, with unit variance and no value below `least`. Networks have 10^8 weights, so this
// sums four bytes of a random word where a normal distribution would take ten times as long.
client::Bytes random_floats(size_t count, float scale, float least) {
  client::Bytes bytes(count * sizeof(float));
  std::mt19937 words(count);
  for (float& value : std::span(bytes.data<float>(), count)) {
    const uint32_t word = words();
    const uint32_t sum = (word & 255) + (word >> 8 & 255) + (word >> 16 & 255) + (word >> 24);
    value = std::max((static_cast<float>(sum) - 510) * (scale / 147.8F), least);
  }
  return bytes;
}

double value_at(const client::Bytes& bytes, tw_type type, size_t i) {
  return type == TW_F32 ? bytes.data<float>()[i]
                        : fp16_ieee_to_fp32_value(bytes.data<uint16_t>()[i]);
}

}  // namespace

client::Bytes random_values(tw_type type, size_t count, float scale, float least) {
  client::Bytes floats = random_floats(count, is_quantized_type(type) ? 30 : scale, least);
  if (type == TW_F32) return floats;
  client::Bytes bytes(count * tw_element_bytes(type));
  for (size_t i = 0; i < count; ++i) {
    const float value = floats.data<float>()[i];
    if (type == TW_F16) {
      bytes.data<uint16_t>()[i] = fp16_ieee_from_fp32_value(value);
    } else {
      bytes.data<int8_t>()[i] = static_cast<int8_t>(value);
    }
  }
  return bytes;
}

double relative_difference(const tw_layout& layout, const client::Bytes& actual,
                           const client::Bytes& expected) {
  if (std::memcmp(actual.data(), expected.data(), actual.size()) == 0) return 0;
  if (is_quantized_type(layout.type)) return 1;
  double difference = 0, largest = 1e-30;
  for (size_t i = 0; i < client::element_count(layout); ++i) {
    const double want = value_at(expected, layout.type, i), got = value_at(actual, layout.type, i);
    // An activation such as log is not finite everywhere.
    if (!std::isfinite(want) && !std::isfinite(got)) continue;
    if (std::isnan(got - want)) return NAN;
    difference = std::max(difference, std::abs(got - want));
    largest = std::max(largest, std::abs(want));
  }
  return difference / largest;
}

}  // namespace tw::bench
