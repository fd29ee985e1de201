// The one lock over state that threads share.
//
// A fork takes it too, so the child never finds it held by a thread that no longer exists. It is
// held only to look a value up or to publish one, never to compute it: two threads may then both
// compute a value, but neither waits for the other.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

namespace tw {

[[nodiscard]] std::unique_lock<std::mutex> lock_shared_state();

// A value that is made on first use.
template <class Value>
class Lazy {
 public:
  template <class Make>
  const Value& get(Make make) const {
    if (!ready_.load(std::memory_order_acquire)) {
      Value made = make();
      const auto lock = lock_shared_state();
      if (!value_) value_.emplace(std::move(made));
      ready_.store(true, std::memory_order_release);
    }
    return *value_;
  }

 private:
  mutable std::atomic<bool> ready_ = false;
  mutable std::optional<Value> value_;
};

// Values that are made on demand, shared while in use, and freed with their last user.
template <class Value>
class SharedCache {
 public:
  // `make` returns a shared_ptr.
  template <class Make>
  std::shared_ptr<const Value> get(const std::string& key, Make make) const {
    if (auto found = publish(key, nullptr)) return found;
    return publish(key, make());
  }

 private:
  // Returns the value that is there already, if there is one.
  std::shared_ptr<const Value> publish(const std::string& key,
                                       const std::shared_ptr<const Value>& value) const {
    const auto lock = lock_shared_state();
    std::weak_ptr<const Value>& cached = values_[key];
    if (auto earlier = cached.lock()) return earlier;
    cached = value;
    return value;
  }

  mutable std::map<std::string, std::weak_ptr<const Value>> values_;
};

}  // namespace tw
