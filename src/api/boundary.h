// The edge between C callers and the library: handles, statuses and size-prefixed structs.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <memory>
#include <new>
#include <stdexcept>

#include "src/api/first_sizes.h"
#include "src/operators/operator.h"
#include "src/runtime/error.h"
#include "src/runtime/float_mode.h"
#include "src/runtime/plan_cache.h"
#include "tilewright.h"

namespace tw {
class OperatorPlan;

inline bool is_fast(tw_precision precision) {
  if (precision != TW_FULL && precision != TW_FAST)
    invalid("precision is %d: it must be TW_FULL or TW_FAST", precision);
  return precision == TW_FAST;
}

}  // namespace tw

struct tw_operator {
  std::shared_ptr<const tw::Operator> op;
  tw::PlanCache<tw::OperatorPlan> plans;  // for tw_plan_find
};

namespace tw {

template <class Body>
tw_status to_status(Body body) noexcept {
  try {
    body();
    return TW_OK;
  } catch (const Failure& failure) {
    return failure.status;
  } catch (const std::exception&) {  // bad_alloc or length_error: containers throw no other
    set_last_error("out of memory");
    return TW_OUT_OF_MEMORY;
  }
}

// For calls that prepare weights and plans. Later runs share those, so they must not depend on the
// floating-point mode of whichever thread came first.
template <class Body>
tw_status to_status_in_default_mode(Body body) noexcept {
  const ScopedFloatMode mode(FE_DFL_ENV);
  return to_status(body);
}

// The bytes of a caller's struct that this release knows.
template <class Struct>
size_t known_size(const Struct* given, const char* name) {
  constexpr size_t kLargestStruct = 4096;
  const size_t size = non_null(given, name)->size;
  if (size < kFirstSize<Struct> || size > kLargestStruct || size % alignof(Struct) != 0) {
    invalid("%s->size is %zu, not %zu: start the struct from its TW_*_INIT macro", name, size,
            sizeof(Struct));
  }
  return std::min(size, sizeof(Struct));
}

// Writes the fields that both the caller's header and this release have.
template <class Struct>
void write_struct(Struct value, Struct* given, const char* name) {
  const size_t known = known_size(given, name);
  value.size = given->size;
  std::memcpy(given, &value, known);
}

// Every field that a struct gains is zero by default. So one from an earlier header is filled out
// with zeros, and one from a later header is accepted if it leaves its new fields zero.
template <class Struct>
Struct read_struct(const Struct* given, const char* name) {
  if (non_null(given, name)->size == sizeof(Struct)) [[likely]]
    return *given;
  const auto* bytes = reinterpret_cast<const char*>(given);
  const size_t known = known_size(given, name);
  if (std::any_of(bytes + known, bytes + given->size, [](char byte) { return byte != 0; })) {
    unsupported("%s sets fields past the %zu bytes that this release knows", name, known);
  }
  Struct result = {};
  std::memcpy(&result, given, known);
  return result;
}

}  // namespace tw
