#include "src/operators/pad/pad.h"

#include <fp16.h>

#include <bit>
#include <cmath>

#include "src/operators/create.h"
#include "src/operators/pad/plan.h"
#include "src/operators/tensor.h"

namespace tw {
namespace {

void check_amount(int64_t amount, const char* name, size_t axis) {
  constexpr auto kMost = static_cast<int64_t>(kMaxBytes);
  if (amount < -kMost || amount > kMost) {
    invalid("%s[%zu] is %lld: the limit is 2^%d either way", name, axis,
            static_cast<long long>(amount), std::countr_zero(kMaxBytes));
  }
}

PadAmounts amounts_for(const tw_pad_desc& desc, size_t axis, size_t length) {
  const auto positive = [](int64_t amount) {
    return static_cast<size_t>(std::max<int64_t>(amount, 0));
  };
  const size_t first = positive(-desc.before[axis]), cropped = first + positive(-desc.after[axis]);
  if (cropped > length)
    invalid("axis %zu has length %zu, and cannot be cropped by %zu", axis, length, cropped);
  const PadAmounts amounts = {.first = first,
                              .kept = length - cropped,
                              .before = positive(desc.before[axis]),
                              .after = positive(desc.after[axis])};
  if (desc.mode != TW_PAD_CONSTANT && amounts.kept == 0 && amounts.length() != 0)
    invalid("axis %zu has no elements to repeat: only a constant can pad it", axis);
  return amounts;
}

uint64_t value_bits(const tw_pad_desc& desc, tw_type type) {
  if (desc.mode != TW_PAD_CONSTANT) return 0;
  const double value = desc.value;
  if (type == TW_F32) return std::bit_cast<uint32_t>(static_cast<float>(value));
  if (type == TW_F16) return fp16_ieee_from_fp32_value(static_cast<float>(value));
  const double count = std::ldexp(1.0, static_cast<int>(8 * element_bytes(type)));
  const double lowest = type == TW_U8 ? 0 : -count / 2;
  if (value != std::floor(value) || value < lowest || value >= lowest + count)
    invalid("value is %g, which %s cannot hold exactly", value, type_name(type));
  return static_cast<uint64_t>(static_cast<int64_t>(value));
}

}  // namespace

Pad::Pad(const tw_pad_desc& desc) : desc_(desc) {
  if (desc.rank > TW_MAX_RANK) invalid("rank is %zu: the limit is %d", desc.rank, TW_MAX_RANK);
  if (desc.mode < TW_PAD_CONSTANT || desc.mode > TW_PAD_EDGE)
    invalid("mode is %d, which is not a tw_pad_mode", desc.mode);
  for (size_t i = 0; i < desc.rank; ++i) {
    check_amount(desc.before[i], "before", i);
    check_amount(desc.after[i], "after", i);
  }
}

std::shared_ptr<const Operator> Pad::reordered(std::span<const size_t> order) const {
  tw_pad_desc desc = desc_;
  for (size_t i = 0; i < order.size(); ++i) {
    desc.before[i] = desc_.before[order[i]];
    desc.after[i] = desc_.after[order[i]];
  }
  return std::make_shared<Pad>(desc);
}

std::vector<tw_layout> Pad::infer(std::span<const tw_layout> inputs) const {
  const tw_layout& input = inputs[kInput];
  require_rank(input, "input", desc_.rank, "the padding has");
  value_bits(desc_, input.type);  // refuses a value that the type cannot hold
  tw_layout output = shape_only(input.type, dims_of(input));
  for (size_t i = 0; i < input.rank; ++i)
    output.dims[i] = amounts_for(desc_, i, input.dims[i]).length();
  return {output};
}

std::unique_ptr<Plan> Pad::plan(const Tensors& tensors, const PlanOptions& options) const {
  require_direct(options);
  const tw_layout& input = tensors.input();
  PadAmounts amounts[TW_MAX_RANK];
  for (size_t i = 0; i < input.rank; ++i) amounts[i] = amounts_for(desc_, i, input.dims[i]);
  return plan_pad(tensors, {amounts, input.rank}, desc_.mode, value_bits(desc_, input.type));
}

std::shared_ptr<Operator> create(const tw_pad_desc& desc) { return std::make_shared<Pad>(desc); }

}  // namespace tw
