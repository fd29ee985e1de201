// Keeps one copy of equal weights, however many operators, graphs or sessions were given them.
#pragma once

#include <memory>
#include <string>

namespace tw {

// Returns the value that is listed under this key already, or else lists this one.
std::shared_ptr<const void> list_interned(const std::string& key,
                                          const std::shared_ptr<const void>& value);
void unlist_if_expired(const std::string& key);

// A few bytes from all over these, for a key.
std::string sample_of(const void* data, size_t bytes);

// Returns an equal value that is still in use, or else the new one. Equal values have equal keys,
// and values of different types never do. A key need only sample its value, so this costs nothing
// unless a copy is likely.
template <class Value>
std::shared_ptr<const Value> intern(std::unique_ptr<Value> made, const std::string& key) {
  // A key that is not const moves without allocating, so no failure can leak the value.
  auto destroy = [key = key](const Value* value) {
    unlist_if_expired(key);
    delete value;
  };
  const std::shared_ptr<const Value> own(made.release(), std::move(destroy));
  const auto listed = std::static_pointer_cast<const Value>(list_interned(key, own));
  return listed == own || *listed == *own ? listed : own;
}

}  // namespace tw
