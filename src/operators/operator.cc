#include "src/operators/operator.h"

#include <numeric>

#include "src/operators/tensor.h"
#include "src/runtime/error.h"
#include "src/runtime/inplace_vector.h"

namespace tw {

bool Operator::reads(const tw_layout& input) const { return is_row_major(input); }

std::vector<Stage> Operator::stages(const Tensors& tensors, const PlanOptions& options) const {
  Stage stage = {.tensors = tensors,
                 .sources = std::vector<size_t>(tensors.inputs.size()),
                 .plan = [this, options](const Tensors& chosen) { return plan(chosen, options); }};
  std::iota(stage.sources.begin(), stage.sources.end(), 0);
  return list_of(std::move(stage));
}

void require_direct(const PlanOptions& options) {
  if (options.algorithm != "auto" && options.algorithm != "direct") {
    unsupported(R"(algorithm is "%.40s": this operator has only "direct")",
                options.algorithm.c_str());
  }
}

}  // namespace tw
