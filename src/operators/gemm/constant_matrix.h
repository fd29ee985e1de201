// The constant right side of a product, in whichever form its plans use.
#pragma once

#include <memory>

#include "src/operators/gemm/product.h"

namespace tw {

// The plain and the paired form can each be made from the other, exactly. So it keeps only the one
// that was last asked for, and plans keep their own.
class ConstantMatrix {
 public:
  // The panels were packed for this kernel.
  ConstantMatrix(const IgemmKernel& kernel, std::shared_ptr<const Panels> panels);

  // Gives the product its right operand.
  void complete(Product& product, const PlanOptions& options) const;

 private:
  std::shared_ptr<const Panels> plain() const;
  std::shared_ptr<const PairedPanels> paired(const PairedKernel& kernel) const;

  const IgemmKernel& kernel_;
  // These are under lock_shared_state().
  mutable std::shared_ptr<const Panels> kept_;
  mutable std::weak_ptr<const Panels> plain_;
  mutable std::weak_ptr<const PairedPanels> paired_;
  mutable bool unsuitable_ = false;  // for pairing
};

}  // namespace tw
