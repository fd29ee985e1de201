// Sums of a few floats, for which setting up the vector kernels would take longer than adding. The
// plan lists the offset of each output's first term, and the offsets of the other terms from it. A
// run walks those two tables.
#include <vector>

#include "src/operators/reduce/plan.h"
#include "src/operators/reduce/tiling.h"
#include "src/operators/tensor.h"

namespace tw {
namespace {

// Outputs at a time, so that their additions overlap.
constexpr size_t kGroup = 4;

class TinyPlan final : public Plan {
 public:
  TinyPlan(const Tensors& layouts, const tw_layout& kept, tw_reduction kind) : Plan(layouts) {
    use_items(1);
    facts.kernel = "f32_tiny_sum";
    const tw_layout& input = tensors.input();
    for (size_t axis = 0; axis < input.rank; ++axis) {
      std::vector<Offsets>& places = kept.dims[axis] == 1 ? terms_ : outputs_;
      for (size_t i = 0, count = places.size(); i < count * (input.dims[axis] - 1); ++i) {
        places.push_back({places[i].src + input.strides[axis], places[i].dst + kept.strides[axis]});
      }
    }
    // The last output is computed again to fill its group.
    outputs_.resize(round_up(outputs_.size(), kGroup), outputs_.back());
    divisor_ = kind == TW_REDUCE_MEAN ? static_cast<float>(terms_.size()) : 1;
  }

  void compute(const Buffers& buffers, const Region&, std::byte*) const override {
    using Group = float __attribute__((vector_size(kGroup * sizeof(float))));
    const auto* input = static_cast<const float*>(buffers.inputs[kInput]);
    for (const Offsets* o = outputs_.data(); o != outputs_.data() + outputs_.size(); o += kGroup) {
      const float *x0 = advance(input, o[0].src), *x1 = advance(input, o[1].src);
      const float *x2 = advance(input, o[2].src), *x3 = advance(input, o[3].src);
      const auto term = [&](const Offsets& t) {
        return Group{*advance(x0, t.src), *advance(x1, t.src), *advance(x2, t.src),
                     *advance(x3, t.src)};
      };
      // Terms are added in pairs, which halves the roundings that any of them suffers.
      const size_t odd = terms_.size() % 2;
      Group sums = odd != 0 ? term(terms_[0]) : Group{};
      for (size_t t = odd; t < terms_.size(); t += 2) sums += term(terms_[t]) + term(terms_[t + 1]);
      sums /= divisor_;
#pragma GCC unroll kGroup
      for (size_t i = 0; i < kGroup; ++i)
        *advance(static_cast<float*>(buffers.outputs[kOutput]), o[i].dst) = sums[i];
    }
  }

 private:
  std::vector<Offsets> outputs_ = {{}}, terms_ = {{}};
  float divisor_;
};

}  // namespace

std::unique_ptr<Plan> plan_tiny_sum(const Tensors& tensors, const tw_layout& kept,
                                    tw_reduction kind) {
  // With more terms, a sum of pairs could pass the error bound.
  constexpr size_t kMaxElements = 256, kMaxTerms = 64;
  const size_t elements = element_count(tensors.input());
  const bool suits = tensors.input().type == TW_F32 &&
                     (kind == TW_REDUCE_SUM || kind == TW_REDUCE_MEAN) && elements != 0 &&
                     elements <= kMaxElements && elements <= kMaxTerms * element_count(kept) &&
                     element_count(kept) <= 32;
  return suits ? std::make_unique<TinyPlan>(tensors, kept, kind) : nullptr;
}

}  // namespace tw
