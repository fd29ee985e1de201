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

  // On the calling thread.
  void run(const void* src, void* dst) const;
};

std::unique_ptr<Plan> plan_rearrangement(const Tensors& tensors, const tw_plan_desc& desc,
                                         const Rearrangement& work);

}  // namespace tw
