#include "src/operators/gemm/constant_matrix.h"

#include "src/runtime/shared_state.h"

namespace tw {

ConstantMatrix::ConstantMatrix(const IgemmKernel& kernel, std::shared_ptr<const Panels> panels)
    : kernel_(kernel), kept_(std::move(panels)), plain_(kept_) {}

// In both of these, panels are freed only after the lock, since that takes the lock too.

std::shared_ptr<const Panels> ConstantMatrix::plain() const {
  auto lock = lock_shared_state();
  if (auto found = plain_.lock()) return found;
  const std::shared_ptr<const PairedPanels> source = paired_.lock();
  lock.unlock();
  std::shared_ptr<const Panels> made = source->unpair(kernel_), dropped = made;
  const auto again = lock_shared_state();
  plain_ = made;
  kept_.swap(dropped);
  return made;
}

std::shared_ptr<const PairedPanels> ConstantMatrix::paired(const PairedKernel& kernel) const {
  {
    const auto lock = lock_shared_state();
    if (auto found = paired_.lock(); found || unsuitable_) return found;
  }
  std::shared_ptr<const PairedPanels> made = PairedPanels::create(*plain(), 1, kernel);
  std::shared_ptr<const Panels> dropped = made;
  const auto lock = lock_shared_state();
  unsuitable_ = !made;
  if (made) paired_ = made, kept_.swap(dropped);
  return made;
}

void ConstantMatrix::complete(Product& product, const PlanOptions& options) const {
  product.right = {.kernel = &kernel_, .type = kernel_.weights};
  if (try_pairing(product, options, [&](const PairedKernel& kernel) { return paired(kernel); }))
    return;
  require_direct(options);
  product.owner = plain();
  product.right.panels = product.owner.get();
}

}  // namespace tw
