// Arithmetic on sizes.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <initializer_list>

#include "src/runtime/error.h"

namespace tw {

// A limit whose power of two depends on the width of size_t.
constexpr size_t limit_by_width(int in_64_bits, int in_32_bits) {
  return size_t{1} << (sizeof(size_t) == 8 ? in_64_bits : in_32_bits);
}

// Small enough that sums and small multiples cannot overflow.
inline constexpr size_t kMaxBytes = limit_by_width(56, 28);

inline size_t checked_product(std::initializer_list<size_t> factors, const char* name) {
  size_t product = 1;
  for (const size_t factor : factors) {
    if (__builtin_mul_overflow(product, factor, &product) || product > kMaxBytes) {
      invalid("the size of %s overflows: the limit is 2^%d bytes", name,
              std::countr_zero(kMaxBytes));
    }
  }
  return product;
}

constexpr size_t divide_up(size_t n, size_t divisor) { return (n + divisor - 1) / divisor; }
constexpr size_t round_up(size_t n, size_t step) { return divide_up(n, step) * step; }
constexpr size_t round_down(size_t n, size_t step) { return n - n % step; }

struct Range {
  size_t begin, end;

  size_t size() const { return end - begin; }
  bool contains(size_t i) const { return i - begin < size(); }
  bool empty() const { return begin == end; }
};

// Cuts a length into parts that differ by one at most, the longer ones first.
class Split {
 public:
  Split() = default;
  Split(size_t length, size_t parts)
      : parts_(parts), short_size_(length / std::max<size_t>(parts, 1)) {
    long_parts_ = length - short_size_ * parts;
  }
  static Split at_most(size_t length, size_t part_size) {
    return {length, divide_up(length, part_size)};
  }

  size_t parts() const { return parts_; }
  size_t largest() const { return short_size_ + (long_parts_ != 0 ? 1 : 0); }
  // The end of the parts that are as long as this one.
  size_t end_of_equals(size_t part) const { return part < long_parts_ ? long_parts_ : parts_; }
  Range operator[](size_t part) const { return {start(part), start(part + 1)}; }

 private:
  size_t start(size_t part) const { return part * short_size_ + std::min(part, long_parts_); }

  size_t parts_ = 0, short_size_ = 0, long_parts_ = 0;
};

}  // namespace tw
