// The plans of the last few shapes. Threads may share it, and none waits while another plans.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "src/runtime/shared_state.h"

namespace tw {

template <class Plan>
class PlanCache {
 public:
  // `make` returns a shared_ptr.
  template <class Make>
  std::shared_ptr<const Plan> get(std::span<const size_t> key, Make make) const {
    if (const auto lock = lock_shared_state(); move_to_front(key)) return entries_[0].plan;
    // This ends up with the entry that is dropped, and so frees it outside the lock.
    Entry entry = {{key.begin(), key.end()}, make()};
    const auto lock = lock_shared_state();
    if (!move_to_front(key)) {
      entries_.insert(entries_.begin(), std::move(entry));
      if (entries_.size() > kMostPlans) entry = std::move(entries_.back()), entries_.pop_back();
    }
    return entries_[0].plan;
  }

  void clear() { entries_.clear(); }

 private:
  static constexpr size_t kMostPlans = 32;

  struct Entry {
    std::vector<size_t> key;
    std::shared_ptr<const Plan> plan;
  };

  bool move_to_front(std::span<const size_t> key) const {
    const auto found = std::ranges::find_if(
        entries_, [&](const Entry& entry) { return std::ranges::equal(entry.key, key); });
    if (found == entries_.end()) return false;
    std::rotate(entries_.begin(), found, found + 1);
    return true;
  }

  mutable std::vector<Entry> entries_;  // the last used first
};

}  // namespace tw
