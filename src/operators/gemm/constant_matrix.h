// The constant right side of a product, in whichever form its plans use.
#pragma once

#include <memory>

#include "src/operators/gemm/product.h"

namespace tw {

// It keeps each form that a plan has asked for. So a matrix that is only ever paired frees its
// plain form, which can be made again exactly.
class ConstantMatrix {
 public:
  // The panels were packed for this kernel.
  ConstantMatrix(const IgemmKernel& kernel, std::shared_ptr<const Panels> panels);

  // Gives the product its right operand.
  void complete(Product& product, const PlanOptions& options) const;

 private:
  std::shared_ptr<const Panels> plain() const;
  std::shared_ptr<const PreparedPanels> paired(const PreparedKernel& kernel) const;

  const IgemmKernel& kernel_;
  PreparedCopies copies_;  // in int16, from which the plain form cannot be made
                           // These are under lock_shared_state().
  mutable std::shared_ptr<const Panels> plain_;
  mutable std::shared_ptr<const PreparedPanels> paired_;
  mutable bool keeps_plain_ = false, tried_pairing_ = false;
};

}  // namespace tw
