#include "src/operators/gemm/constant_matrix.h"

#include <utility>

#include "src/runtime/shared_state.h"

namespace tw {

ConstantMatrix::ConstantMatrix(const IgemmKernel& kernel, std::shared_ptr<const Panels> panels)
    : kernel_(kernel), plain_(std::move(panels)) {}

// In both of these, panels are freed only after the lock is, since freeing them takes it too.

std::shared_ptr<const Panels> ConstantMatrix::plain() const {
  std::shared_ptr<const PreparedPanels> source;
  {
    const auto lock = lock_shared_state();
    keeps_plain_ = true;
    if (plain_) return plain_;
    source = paired_;
  }
  const std::shared_ptr<const Panels> made = source->unpair(kernel_);
  const auto lock = lock_shared_state();
  if (!plain_) plain_ = made;
  return plain_;
}

std::shared_ptr<const PreparedPanels> ConstantMatrix::paired(const PreparedKernel& kernel) const {
  std::shared_ptr<const Panels> source;
  {
    const auto lock = lock_shared_state();
    if (tried_pairing_) return paired_;
    source = plain_;
  }
  const std::shared_ptr<const PreparedPanels> made = PreparedPanels::create(*source, 1, kernel);
  const auto lock = lock_shared_state();
  if (!std::exchange(tried_pairing_, true)) paired_ = made;
  if (paired_ && !keeps_plain_ && plain_ == source) plain_ = nullptr;
  return paired_;
}

void ConstantMatrix::complete(Product& product, const PlanOptions& options) const {
  product.right = {.kernel = &kernel_, .type = kernel_.weights};
  if (const PreparedKernel* kernel = choose_preparation(product, options)) {
    const auto make = [&] {
      return kernel->word_values == 1 ? paired(*kernel)
                                      : copies_.get(*plain(), 1, *kernel, options);
    };
    if (try_preparing(product, *kernel, options, make)) {
      product.copied_bytes = kernel->word_values == 1 ? 0 : product.prepared->bytes();
      return;
    }
  }
  require_direct(options);
  product.right.panels = plain().get();
}

}  // namespace tw
