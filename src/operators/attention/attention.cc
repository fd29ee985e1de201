// The attention operator: its shapes.
#include "src/operators/attention/attention.h"

#include <algorithm>
#include <cmath>

#include "src/operators/create.h"

namespace tw {
namespace {

bool broadcasts(Dimension from, size_t length) { return from.length == 1 || from.length == length; }

bool batch_broadcasts(const Heads& from, const Heads& to) {
  return std::ranges::equal(from.batch, to.batch, broadcasts, {}, &Dimension::length);
}

void check_mask(const tw_layout& given, const Heads& query, const Heads& key) {
  const Heads mask(given, "mask", 0);
  if (!is_float(mask.type) && mask.type != Type::u8 && mask.type != Type::s32)
    invalid("mask has type %s: it must be f32, f16, u8 or s32", type_name(given.type));
  const size_t columns = mask.type == Type::s32 ? 1 : key.rows.length;
  if (!batch_broadcasts(mask, query) || !broadcasts(mask.heads, query.heads.length) ||
      !broadcasts(mask.rows, query.rows.length) || !broadcasts(mask.columns, columns)) {
    invalid("mask has shape %s: it must broadcast to the query's batch and [%zu, %zu, %zu]",
            shape_text(given).c_str(), query.heads.length, query.rows.length, columns);
  }
}

}  // namespace

Heads::Heads(const tw_layout& layout, const char* name, size_t joined)
    : type(type_of(layout.type)) {
  size_t taken = 0;
  const auto next = [&] {
    const size_t axis = layout.rank - ++taken;
    return taken > layout.rank || layout.dims[axis] == 1
               ? Dimension{1, 0}
               : Dimension{layout.dims[axis], layout.strides[axis]};
  };
  columns = next(), rows = next();
  if (joined != 0 && columns.length % joined != 0) {
    invalid("%s has shape %s: its %zu heads must divide its last dimension", name,
            shape_text(layout).c_str(), joined);
  }
  if (joined != 0) columns.length /= joined;
  heads = joined != 0 ? Dimension{joined, columns.length * columns.stride} : next();
  for (Dimension& dimension : batch) dimension = next();
}

bool Attention::reads(const tw_layout& input) const {
  return input.rank == 0 || input.strides[input.rank - 1] == element_bytes(input.type);
}

std::vector<tw_layout> Attention::infer(std::span<const tw_layout> inputs) const {
  constexpr const char* kNames[] = {"query", "key", "value"};
  for (size_t i = 0; i < kMask; ++i) {
    if (!is_float(type_of(inputs[i].type)))
      invalid("%s has type %s: it must be f32 or f16", kNames[i], type_name(inputs[i].type));
    if (inputs[i].rank < 2)
      invalid("%s has shape %s: it must be a matrix, or a batch of them", kNames[i],
              shape_text(inputs[i]).c_str());
  }
  const Heads query(inputs[kQuery], "query", rules.heads),
      key(inputs[kKey], "key", rules.key_heads), value(inputs[kValue], "value", rules.key_heads);
  const auto require = [&](bool condition, const char* reason) {
    if (!condition)
      invalid("query has shape %s, key %s and value %s: %s", shape_text(inputs[kQuery]).c_str(),
              shape_text(inputs[kKey]).c_str(), shape_text(inputs[kValue]).c_str(), reason);
  };
  require(query.columns.length == key.columns.length, "the heads of the first two differ in size");
  require(query.columns.length != 0, "the heads are empty");
  require(key.rows.length == value.rows.length && key.heads.length == value.heads.length,
          "the last two differ in length, or in their heads");
  require(
      key.heads.length != 0 ? query.heads.length % key.heads.length == 0 : query.heads.length == 0,
      "the key's heads do not divide the query's");
  require(batch_broadcasts(key, query) && batch_broadcasts(value, query),
          "the batches do not broadcast to the query's");
  if (inputs.size() > kMask) check_mask(inputs[kMask], query, key);

  tw_layout output = shape_only(inputs[kQuery].type, dims_of(inputs[kQuery]));
  output.dims[output.rank - 1] =
      checked_product({value.columns.length, std::max<size_t>(rules.heads, 1)}, "the output");
  return {output};
}

std::shared_ptr<Operator> create(const tw_attention_desc& desc) {
  const size_t key_heads = desc.key_heads != 0 ? desc.key_heads : desc.heads;
  if (key_heads != 0 && (desc.heads == 0 || desc.heads % key_heads != 0))
    invalid("key_heads is %zu: it must divide heads, which is %zu", key_heads, desc.heads);
  if (!std::isfinite(desc.scale)) invalid("scale is %g: it must be finite", desc.scale);
  if (desc.causality < TW_NOT_CAUSAL || desc.causality > TW_CAUSAL_AT_END)
    invalid("causality is %d, which is not a tw_causality", desc.causality);
  return std::make_shared<Attention>(AttentionRules{.heads = desc.heads,
                                                    .key_heads = key_heads,
                                                    .scale = desc.scale,
                                                    .causality = desc.causality});
}

}  // namespace tw
