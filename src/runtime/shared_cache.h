// Values that are made on demand, shared while in use, and freed with their last user.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

namespace tw {

template <class Value>
class SharedCache {
 public:
  // `make` returns a shared_ptr.
  template <class Make>
  std::shared_ptr<const Value> get(const std::string& key, Make make) const {
    const std::lock_guard lock(mutex_);
    std::weak_ptr<const Value>& cached = values_[key];
    std::shared_ptr<const Value> value = cached.lock();
    if (!value) cached = value = make();
    return value;
  }

 private:
  mutable std::mutex mutex_;
  mutable std::map<std::string, std::weak_ptr<const Value>> values_;
};

}  // namespace tw
