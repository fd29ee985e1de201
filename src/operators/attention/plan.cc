// Attention, a block at a time, so that no more than a tile of the scores ever exists.
//
// The queries of all the heads that share a key head are the rows of one matrix. From the outside
// in, the loops run over key heads, strips of those rows, blocks of keys, and the tiles of a strip.
// So a block's keys and values are packed once for a strip, and stay in L2. A tile's scores stay in
// L1 from the first product, through the running softmax, to the second.
#include <algorithm>
#include <cmath>
#include <utility>

#include "src/dispatch/machine.h"
#include "src/operators/attention/block_product.h"

namespace tw {
namespace {

constexpr size_t kTileRows = kMaxSoftmaxRows;

size_t keys_in_block(size_t keys, size_t head_size) {
  constexpr size_t kPanel = 64, kMostKeys = 320;
  const size_t most = std::clamp(round_down(block_floats() / head_size, kPanel), kPanel, kMostKeys);
  return GrainSplit::at_most({0, std::max<size_t>(keys, 1)}, kPanel, most).largest();
}

class AttentionPlan final : public Plan {
 public:
  AttentionPlan(const Tensors& layouts, const AttentionRules& rules)
      : Plan(layouts),
        rules_(rules),
        query_(tensors.inputs[kQuery], "query", rules.heads),
        key_(tensors.inputs[kKey], "key", rules.key_heads),
        value_(tensors.inputs[kValue], "value", rules.key_heads),
        output_(tensors.output(), "output", rules.heads),
        group_(query_.heads.length / key_.heads.length),
        rows_(group_ * query_.rows.length),
        block_keys_(
            keys_in_block(key_.rows.length, std::max(key_.columns.length, value_.columns.length))),
        score_stride_(round_up(block_keys_, kMaxLanes) + kMaxLanes),
        output_stride_(round_up(value_.columns.length, kMaxLanes)),
        strip_rows_(std::min(
            rows_, std::max(round_down(block_floats() / output_stride_, kTileRows), kTileRows))),
        scoring_(BlockProduct::Side::keys, key_, strip_rows_, block_keys_, scratch_bytes),
        weighing_(BlockProduct::Side::values, value_, strip_rows_, block_keys_, scratch_bytes),
        softmax_(*find_kernel<RunningSoftmaxKernel>()) {
    const size_t head_size = query_.columns.length, tile_rows = std::min(kTileRows, rows_);
    if (rules_.scale == 0) rules_.scale = 1 / std::sqrt(static_cast<float>(head_size));
    states_ = reserve<SoftmaxRow>(scratch_bytes, strip_rows_);
    outputs_ = reserve<float>(scratch_bytes,
                              checked_product({strip_rows_, output_stride_}, "the workspace"));
    scores_ = reserve<float>(scratch_bytes, tile_rows * score_stride_);
    if (query_.type != Type::f32) {
      query_widener_.emplace(query_.type, Type::f32);
      queries_ = reserve<float>(
          scratch_bytes, checked_product({tile_rows, head_size + kMaxLanes}, "the workspace"));
    }
    if (tensors.has(kMask)) {
      mask_.emplace(tensors.inputs[kMask], "mask", 0);
      if (!rules_.mask_use) rules_.mask_use = is_float(mask_->type) ? MaskUse::add : MaskUse::keep;
      mask_widener_.emplace(mask_->type, Type::f32);
      masks_ = reserve<float>(scratch_bytes, tile_rows * score_stride_);
    }

    computes_boxes = false;
    extents = {.images = element_count(tensors.output()) / value_.columns.length / rows_,
               .columns = rows_};
    grain = {.columns = kTileRows};
    estimate();
  }

  void compute(const Buffers& buffers, const Region& region, std::byte* scratch) const override {
    const auto strips = GrainSplit::at_most(region.columns, kTileRows, strip_rows_);
    for (size_t image = region.images.begin; image < region.images.end; ++image) {
      const Operands at = operands_of(buffers, image);
      for (size_t i = 0; i < strips.parts(); ++i) compute_strip(at, strips[i], scratch);
    }
  }

 private:
  // Those of one key head.
  struct Operands {
    const void *query, *key, *value, *mask;
    void* output;
  };
  struct Block {
    Range keys;
    PackedView key, value;
  };

  void estimate() {
    constexpr double kSoftmaxSlots = 10, kRowSlots = 60, kPackingSlots = 4;
    const size_t head_size = query_.columns.length, value_size = value_.columns.length;
    const double keys = key_.rows.length * (rules_.causality == TW_NOT_CAUSAL ? 1 : 0.6),
                 lanes = softmax_.lanes;
    const double row = row_slots(scoring_.kernel(), 1, head_size, block_keys_) +
                       row_slots(weighing_.kernel(), 1, block_keys_, value_size) +
                       kSoftmaxSlots * block_keys_ / lanes + kRowSlots;
    cost.blocks = 1.0 * extents.images * divide_up(rows_, strip_rows_);
    cost.block_slots = kPackingSlots * keys * (head_size + value_size) / lanes;
    cost.slots =
        extents.pixels() * (row * keys / block_keys_ + kRowSlots) + cost.blocks * cost.block_slots;
    facts.kernel = scoring_.kernel().name;
    facts.multiply_adds = 1.0 * extents.pixels() * key_.rows.length * (head_size + value_size);
  }

  Operands operands_of(const Buffers& buffers, size_t image) const {
    const auto offset = [&](const Heads& tensor, size_t heads_in_group) {
      size_t bytes = image % key_.heads.length * heads_in_group * tensor.heads.stride;
      for (size_t rest = image / key_.heads.length, i = 0; rest != 0;
           rest /= query_.batch[i++].length)
        bytes += rest % query_.batch[i].length * tensor.batch[i].stride;
      return bytes;
    };
    return {.query = advance(buffers.inputs[kQuery], offset(query_, group_)),
            .key = advance(buffers.inputs[kKey], offset(key_, 1)),
            .value = advance(buffers.inputs[kValue], offset(value_, 1)),
            .mask = mask_ ? advance(buffers.inputs[kMask], offset(*mask_, group_)) : nullptr,
            .output = advance(buffers.outputs[kOutput], offset(output_, group_))};
  }

  // Calls visit(index, head in the group, position in the sequence) for each row.
  void for_each_row(Range rows, const auto& visit) const {
    const size_t length = query_.rows.length;
    for (size_t i = 0, head = rows.begin / length, position = rows.begin % length; i < rows.size();
         ++i) {
      visit(i, head, position);
      if (++position == length) position = 0, ++head;
    }
  }
  template <class T>
  static T* row_of(T* first, const Heads& tensor, size_t head, size_t position) {
    return advance(first, head * tensor.heads.stride + position * tensor.rows.stride);
  }

  // A query attends to at most this many keys, from the first.
  size_t keys_for(const Operands& at, size_t head, size_t position) const {
    const size_t all = key_.rows.length, later_queries = query_.rows.length - 1 - position;
    size_t keys = rules_.causality == TW_CAUSAL          ? std::min(position + 1, all)
                  : rules_.causality == TW_CAUSAL_AT_END ? all - std::min(later_queries, all)
                                                         : all;
    if (mask_ && mask_->type == Type::s32)
      keys = std::min<size_t>(
          keys, std::max(*row_of(static_cast<const int32_t*>(at.mask), *mask_, head, position), 0));
    return keys;
  }

  void compute_strip(const Operands& at, Range rows, std::byte* scratch) const {
    SoftmaxRow* const states = states_.in(scratch);
    std::fill_n(states, rows.size(), SoftmaxRow{});
    size_t end = 0;
    for_each_row(rows, [&](size_t, size_t head, size_t position) {
      end = std::max(end, keys_for(at, head, position));
    });
    for (size_t first = 0; first < end; first += block_keys_) {
      const Range keys = {first, std::min(first + block_keys_, key_.rows.length)};
      const Block block = {
          .keys = keys,
          .key = scoring_.view(row_of(at.key, key_, 0, first), keys.size(), scratch),
          .value = weighing_.view(row_of(at.value, value_, 0, first), keys.size(), scratch)};
      for (size_t row = rows.begin; row < rows.end; row += kTileRows)
        compute_tile(at, block, {row, std::min(row + kTileRows, rows.end)}, row - rows.begin,
                     scratch);
    }
    for_each_row(rows, [&](size_t i, size_t head, size_t position) {
      float* const sums = outputs_.in(scratch) + i * output_stride_;
      const float total = states[i].sum;
      if (!(total > 0)) std::fill_n(sums, output_stride_, 0);
      const bool is_zeroed = rules_.zeroed == Zeroed::any
                                 ? !(total > 0)
                                 : rules_.zeroed == Zeroed::without_keys && total == 0;
      softmax_.finish(sums, value_.columns.length, is_zeroed ? 0 : 1 / total,
                      row_of(at.output, output_, head, position), output_.type);
    });
  }

  // The tile's first row has this place in its strip.
  void compute_tile(const Operands& at, const Block& block, Range rows, size_t place,
                    std::byte* scratch) const {
    SoftmaxRow* const states = states_.in(scratch) + place;
    float *const scores = scores_.in(scratch), *const outputs =
                                                   outputs_.in(scratch) + place * output_stride_;
    const float *queries[kTileRows], *weights[kTileRows];
    const void* last_mask = nullptr;
    size_t live = 0;
    for_each_row(rows, [&](size_t i, size_t head, size_t position) {
      states[i].live = std::clamp(keys_for(at, head, position), block.keys.begin, block.keys.end) -
                       block.keys.begin;
      live = std::max(live, states[i].live);
      queries[i] = query_row(row_of(at.query, query_, head, position), i, scratch);
      weights[i] = scores + i * score_stride_;
      if (!mask_ || mask_->type == Type::s32) return;
      const void* const mask = row_of(at.mask, *mask_, head, position);
      states[i].mask = mask == std::exchange(last_mask, mask)
                           ? states[i - 1].mask
                           : mask_row(mask, block.keys, i, scratch);
    });
    if (live == 0) return;
    const bool continues = block.keys.begin != 0;
    scoring_.multiply({{queries, rows.size()}, scores, score_stride_, false}, block.key,
                      block.keys.size(), live);
    softmax_.run({.rows = states,
                  .count = rows.size(),
                  .keys = live,
                  .scores = scores,
                  .score_stride = score_stride_,
                  .outputs = continues ? outputs : nullptr,
                  .output_stride = output_stride_,
                  .scale = rules_.scale,
                  .mask_use = rules_.mask_use.value_or(MaskUse::add),
                  .masked_score = rules_.masked_score});
    weighing_.multiply({{weights, rows.size()}, outputs, output_stride_, continues}, block.value,
                       block.keys.size(), live);
  }

  // These two give floats, for this row of a tile.

  const float* query_row(const void* given, size_t row, std::byte* scratch) const {
    if (!query_widener_) return static_cast<const float*>(given);
    float* const floats = queries_.in(scratch) + row * (query_.columns.length + kMaxLanes);
    (*query_widener_)({.src = given, .dst = floats, .count = query_.columns.length});
    return floats;
  }

  const float* mask_row(const void* given, Range keys, size_t row, std::byte* scratch) const {
    const size_t stride = mask_->columns.stride;
    const void* const first = advance(given, keys.begin * stride);
    if (mask_->type == Type::f32 && stride != 0) return static_cast<const float*>(first);
    float* const floats = masks_.in(scratch) + row * score_stride_;
    (*mask_widener_)({.src = first, .dst = floats, .count = stride != 0 ? keys.size() : 1});
    if (stride == 0) std::fill_n(floats, keys.size(), float{floats[0]});
    return floats;
  }

  AttentionRules rules_;
  Heads query_, key_, value_, output_;
  std::optional<Heads> mask_;
  size_t group_;  // of heads, for each key head
  size_t rows_, block_keys_;
  size_t score_stride_, output_stride_;  // in floats
  size_t strip_rows_;
  BlockProduct scoring_, weighing_;
  const RunningSoftmaxKernel& softmax_;
  std::optional<Widener> query_widener_, mask_widener_;
  ScratchArray<SoftmaxRow> states_;
  ScratchArray<float> outputs_, scores_, queries_, masks_;
};

}  // namespace

std::unique_ptr<Plan> Attention::plan(const Tensors& tensors, const PlanOptions& options) const {
  require_direct(options);
  return std::make_unique<AttentionPlan>(tensors, rules);
}

}  // namespace tw
