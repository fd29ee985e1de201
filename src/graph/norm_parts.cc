// Turns a norm into the parts of a program.
#include "src/graph/norms.h"
#include "src/operators/norm/group_norm.h"
#include "src/operators/tensor.h"

namespace tw {

std::vector<Part> parts_of(const Norm& norm, const View& input, const View& output,
                           Program& program) {
  const auto* group_norm = dynamic_cast<const GroupNorm*>(norm.op.get());
  if (group_norm == nullptr) return {{.op = norm.op, .inputs = {input}, .outputs = {output}}};

  const auto allocate = [&](const tw_layout& layout) {
    program.buffers.push_back({.address = {Address::Base::arena}, .bytes = span_bytes(layout)});
    return View(program.buffers.size() - 1, layout);
  };
  const GroupNormPieces pieces(*group_norm, input.layout);
  const View moments = allocate(pieces.moments), factors = allocate(pieces.factors);
  Part apply = {.expression = apply_factors(), .inputs = {input}, .outputs = {output}};
  for (size_t i = 0; i < kFactorCount; ++i) {
    apply.inputs.push_back(View(factors.buffer, pieces.factor, i * pieces.factors.strides[0])
                               .broadcast_to(dims_of(input.layout)));
  }
  return {{.op = pieces.row_moments,
           .inputs = {View(input.buffer, pieces.pixels, input.offset)},
           .outputs = {moments}},
          {.op = pieces.group_factors, .inputs = {moments}, .outputs = {factors}},
          std::move(apply)};
}

}  // namespace tw
