// Some strided copies, after some bytes have been zeroed: the work of any layout operator.
#pragma once

#include <memory>
#include <vector>

#include "src/operators/layout/strided_copy.h"
#include "src/operators/operator.h"

namespace tw {

struct Rearrangement {
  // Each zeroes `element` bytes at every place that it would copy to.
  std::vector<CopySpec> zeros;
  std::vector<CopySpec> copies;
};

// A rearrangement that is ready to run, without allocating.
class CopyPlan {
 public:
  explicit CopyPlan(const Rearrangement& work, bool dense_source = false);

  const char* kernel() const { return copies_.empty() ? "" : copies_[0].kernel(); }
  bool zeroes() const { return !zeros_.empty(); }
  // The most shares that the copies are worth cutting into.
  size_t most_blocks() const;

  void zero(void* dst) const;
  void copy(const void* src, void* dst, Range shares, size_t share_count) const;
  void run(const void* src, void* dst) const { zero(dst), copy(src, dst, {0, 1}, 1); }

 private:
  std::vector<CopySpec> zeros_;
  std::vector<StridedCopy> copies_;
};

std::unique_ptr<Plan> plan_rearrangement(const Tensors& tensors, const PlanOptions& options,
                                         const Rearrangement& work);

}  // namespace tw
