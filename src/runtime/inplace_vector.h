// A short list that never allocates, for the passes that plan each new shape. It is the part of
// C++26's std::inplace_vector that they need.
#pragma once

#include <cassert>
#include <cstddef>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

namespace tw {

template <class T, size_t kCapacity>
requires std::is_trivially_copyable_v<T>
class InplaceVector {
 public:
  // NOLINTNEXTLINE(modernize-use-equals-default): the items must stay unconstructed
  InplaceVector() {}

  void push_back(const T& item) {
    assert(size_ < kCapacity);
    std::construct_at(items_ + size_++, item);
  }

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  const T& operator[](size_t index) const { return items_[index]; }
  const T& back() const { return items_[size_ - 1]; }
  T* begin() { return items_; }
  T* end() { return items_ + size_; }
  const T* begin() const { return items_; }
  const T* end() const { return items_ + size_; }

 private:
  size_t size_ = 0;
  union {
    T items_[kCapacity];
  };
};

// Braces would copy the item.
template <class T>
std::vector<T> list_of(T item) {
  std::vector<T> list;
  list.push_back(std::move(item));
  return list;
}

}  // namespace tw
