#include "src/runtime/intern.h"

#include <map>

#include "src/runtime/shared_state.h"

namespace tw {
namespace {

using Table = std::map<std::string, std::weak_ptr<const void>>;

// It exists only while it lists something, so that it outlives the operators of static objects.
constinit Table* table = nullptr;

}  // namespace

std::shared_ptr<const void> list_interned(const std::string& key,
                                          const std::shared_ptr<const void>& value) {
  const auto lock = lock_shared_state();
  if (table == nullptr) table = new Table;
  std::weak_ptr<const void>& listed = (*table)[key];
  if (auto earlier = listed.lock()) return earlier;
  listed = value;
  return value;
}

std::string sample_of(const void* data, size_t bytes) {
  constexpr size_t kSamples = 64;
  std::string sample;
  // An odd step reaches every byte of an element.
  for (size_t at = 0; at < bytes; at += (bytes / kSamples) | 1)
    sample += static_cast<const char*>(data)[at];
  return sample;
}

void unlist_if_expired(const std::string& key) {
  const auto lock = lock_shared_state();
  if (table == nullptr) return;
  if (const auto found = table->find(key); found != table->end() && found->second.expired())
    table->erase(found);
  if (!table->empty()) return;
  delete table;
  table = nullptr;
}

}  // namespace tw
