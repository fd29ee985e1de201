#include "src/operators/norm/walk.h"

namespace tw {

Walk::Walk(const tw_layout& src, const tw_layout& dst, Range axes) {
  for (size_t i = axes.end; i-- > axes.begin;)
    add_outer({src.dims[i], src.strides[i], dst.strides[i]});
}

void Walk::add_outer(Loop axis) {
  if (axis.length == 1) return;
  if (!loops_.empty()) {
    Loop& inner = loops_.back();
    if (axis.src == inner.length * inner.src && axis.dst == inner.length * inner.dst) {
      inner.length *= axis.length;
      return;
    }
  }
  loops_.push_back(axis);
}

Loop Walk::take_dense_run(size_t element_bytes) {
  if (loops_.empty() || loops_[0].src != element_bytes || loops_[0].dst != element_bytes)
    return {1, element_bytes, element_bytes};
  const Loop run = loops_[0];
  loops_.erase(loops_.begin());
  return run;
}

size_t Walk::items() const {
  size_t count = 1;
  for (const Loop& loop : loops_) count *= loop.length;
  return count;
}

}  // namespace tw
