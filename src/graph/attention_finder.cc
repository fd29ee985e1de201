// Recognises attention among a program's operations, whose expressions have been joined:
//
//   scores = query * key^T
//   times or over any numbers, and then plus a mask, or replaced by a number where a mask says so
//   softmax over the keys
//   perhaps with NaN replaced by 0, which is how PyTorch exports a query that has no keys
//   times the values
//
// It works on views, so reshapes and transposes between those are no obstacle. Exporters also copy
// and scale the heads on their way in, and copy them to join them again. The operator reads and
// writes through those copies, wherever strides can say where the elements are.
#include <algorithm>
#include <cmath>

#include "src/graph/dataflow.h"
#include "src/operators/attention/attention.h"
#include "src/operators/layout/transpose.h"

namespace tw {
namespace {

bool is_copy(const Part& part) { return dynamic_cast<const Transpose*>(part.op.get()) != nullptr; }

// The view's elements where `to` has them, if `from` has the same elements and the view lies in it.
std::optional<View> moved(const View& view, const View& from, const View& to) {
  if (view.offset != from.offset || view.layout.type != to.layout.type) return std::nullopt;
  tw_layout layout = view.layout;
  for (size_t axis = 0; axis < layout.rank; ++axis) {
    const size_t length = layout.dims[axis], stride = layout.strides[axis];
    if (length == 1 || stride == 0) continue;
    const auto holds_axis = [&](size_t i) {
      const size_t outer = from.layout.strides[i];
      return outer != 0 && stride % outer == 0 &&
             outer * from.layout.dims[i] % (stride * length) == 0;
    };
    size_t i = 0;
    while (i < from.layout.rank && !holds_axis(i)) ++i;
    if (i == from.layout.rank) return std::nullopt;
    layout.strides[axis] = stride / from.layout.strides[i] * to.layout.strides[i];
  }
  return View(to.buffer, layout, to.offset);
}

// What an instruction multiplies x by, if that is all it does.
std::optional<float> factor_of(const Instruction& instruction, const Term& x) {
  const auto& [first, second, third] = instruction.terms;
  const Term& other = first == x ? second : first;
  if ((first != x && second != x) || other.kind != Term::Kind::number ||
      !std::isnormal(other.value))
    return std::nullopt;
  if (instruction.function == TW_MULTIPLY) return other.value;
  return instruction.function == TW_DIVIDE && first == x ? std::optional(1 / other.value)
                                                         : std::nullopt;
}

View swap_last_two(const View& view) {
  AxisOrder order = row_major_order(view.layout.rank);
  std::swap(order[order.size() - 1], order[order.size() - 2]);
  return view.permuted(order);
}

bool is_dense_along(const View& view, size_t from_end) {
  const size_t axis = view.layout.rank - 1 - from_end;
  return view.layout.dims[axis] == 1 ||
         view.layout.strides[axis] == element_bytes(view.layout.type);
}

// Only the key and the value may be dense along their rows.
bool is_readable(const View& view, size_t input) {
  const bool has_strides = view.layout.strides[view.layout.rank - 2] != 0;
  return is_dense_along(view, 0) ||
         ((input == kKey || input == kValue) && has_strides && is_dense_along(view, 1));
}

class AttentionFinder {
 public:
  explicit AttentionFinder(Program& program) : operations_(program.operations), flow_(program) {}

  void run() {
    for (size_t i = 0; i < operations_.size(); ++i) {
      if (operations_[i].parts.size() != 1) continue;
      if (is_copy(part(i))) {
        write_through(i);
      } else if (find_ending_at(i) || dynamic_cast<const Attention*>(part(i).op.get()) != nullptr) {
        for (const size_t input : {kQuery, kKey, kValue}) {
          while (read_through(i, input)) {
          }
        }
      }
    }
  }

 private:
  struct Match {
    std::vector<size_t> operations;  // from the last to the first
    AttentionRules rules = {.scale = 1, .zeroed = Zeroed::none};
    View scores = {}, mask = {};  // in the dimensions that the operator will have
  };

  const Part& part(size_t index) const { return operations_[index].parts[0]; }

  // The two sides of a plain product, with any transposes done.
  std::optional<std::array<View, 2>> sides_of(const Part& product) const {
    const auto transposes = product.op ? product.op->plain_product() : std::nullopt;
    if (!transposes || product.options.algorithm != "auto") return std::nullopt;
    std::array<View, 2> sides = {product.inputs[kInput], product.inputs[kRight]};
    for (size_t i = 0; i < 2; ++i) sides[i] = (*transposes)[i] ? swap_last_two(sides[i]) : sides[i];
    return sides;
  }

  // The operation that gives these scores or weights, if nothing else reads them.
  const Part* take_source(const View& view, Match& match) const {
    const std::optional<size_t> source = flow_.private_source(view);
    if (!source || operations_[*source].parts.size() != 1) return nullptr;
    const View& written = part(*source).outputs[kOutput];
    const auto are_scores = [&](const View& each) {
      const tw_layout &layout = each.layout, &scores = match.scores.layout;
      return layout.rank >= 2 && each.offset == 0 && is_row_major(layout) && is_dense(layout) &&
             element_count(layout) == element_count(scores) &&
             std::ranges::equal(dims_of(layout).last(2), dims_of(scores).last(2));
    };
    if (!are_scores(view) || !are_scores(written) || part(*source).rounds) return nullptr;
    match.operations.push_back(*source);
    return &part(*source);
  }

  static bool zeroes_nan(const Part& part) {
    const Expression& e = part.expression;
    const Term x = Term::input(0);
    return part.inputs.size() == 1 && e.size() == 2 && e[0].function == TW_IS_NAN &&
           e[0].terms[0] == x && e[1].function == TW_SELECT &&
           e[1].terms == std::array{Term::result(0), Term::number(0), x};
  }

  // Whether the expression scales and masks this input.
  static bool adjusts_scores(const Part& part, size_t input, Match& match) {
    Term x = Term::input(input);
    for (size_t i = 0; i < part.expression.size(); x = Term::result(i++)) {
      const Instruction& instruction = part.expression[i];
      const auto& [first, second, third] = instruction.terms;
      if (match.mask.exists() || std::ranges::count(instruction.terms, x) != 1) return false;
      if (const std::optional<float> factor = factor_of(instruction, x)) {
        match.rules.scale *= *factor;
        continue;
      }
      const Term &mask = first == x ? second : first, &number = second == x ? third : second;
      const bool selects =
          instruction.function == TW_SELECT && first != x && number.kind == Term::Kind::number;
      if (mask.kind != Term::Kind::input || mask.index == input ||
          (!selects && instruction.function != TW_ADD))
        return false;
      // The operator would take such a mask for counts.
      if (part.inputs[mask.index].layout.type == TW_S32) return false;
      match.mask = part.inputs[mask.index], match.scores = part.outputs[kOutput];
      match.rules.mask_use = !selects ? MaskUse::add : second == x ? MaskUse::keep : MaskUse::drop;
      match.rules.masked_score = number.value;
    }
    return std::isnormal(match.rules.scale);
  }

  // The product that gives the scores, through any expression that adjusts them.
  const Part* take_scores(const View& adjusted, Match& match) const {
    const Part* source = take_source(adjusted, match);
    if (source == nullptr || source->op) return source;
    for (size_t input = 0; input < source->inputs.size(); ++input) {
      Match tried = match;
      const Part* product = adjusts_scores(*source, input, tried)
                                ? take_source(source->inputs[input], tried)
                                : nullptr;
      if (product != nullptr && sides_of(*product)) return match = tried, product;
    }
    return nullptr;
  }

  // A product's side or result, with the batch that the scores have.
  static std::optional<View> with_batch(const View& matrices, const View& result,
                                        const View& scores) {
    const auto dims_with = [&](const View& batch) {
      std::vector<size_t> dims(batch.layout.dims, batch.layout.dims + batch.layout.rank);
      std::ranges::copy(dims_of(matrices.layout).last(2), dims.end() - 2);
      return dims;
    };
    return matrices.broadcast_to(dims_with(result)).reshaped(dims_with(scores));
  }

  bool find_ending_at(size_t index) {
    const auto second = sides_of(part(index));
    if (!second || element_count((*second)[0].layout) == 0) return false;
    Match match = {.operations = {index}, .scores = (*second)[0]};
    const Part* softmax = take_source(match.scores, match);
    if (softmax != nullptr && !softmax->op && zeroes_nan(*softmax))
      softmax = take_source(softmax->inputs[0], match), match.rules.zeroed = Zeroed::any;
    if (softmax == nullptr || !softmax->op ||
        !softmax->op->is_softmax_of_rows(softmax->inputs[kInput].layout))
      return false;
    const Part* product = take_scores(softmax->inputs[kInput], match);
    const auto first = product != nullptr ? sides_of(*product) : std::nullopt;
    if (!first || element_count((*first)[0].layout) == 0) return false;

    const View &scores = product->outputs[kOutput], &result = part(index).outputs[kOutput];
    const std::optional<View> query = with_batch((*first)[0], scores, match.scores),
                              key = with_batch(swap_last_two((*first)[1]), scores, match.scores),
                              value = with_batch((*second)[1], result, match.scores),
                              output = with_batch(result, result, match.scores);
    if (!query || !key || !value || !output || !is_readable(*query, kQuery)) return false;
    Part attention = {.op = std::make_shared<Attention>(match.rules),
                      .inputs = {*query, *key, *value},
                      .outputs = {*output}};
    if (match.mask.exists()) attention.inputs.push_back(match.mask);
    for (size_t i = 1; i < match.operations.size(); ++i)
      flow_.merge(match.operations[i], index, list_of(Part(attention)));
    return true;
  }

  // Skips a copy of an input, or a scale of the query or the key.
  bool read_through(size_t index, size_t input) {
    Part attention = part(index);
    AttentionRules rules = static_cast<const Attention&>(*attention.op).rules;
    const std::optional<size_t> source = flow_.private_source(attention.inputs[input]);
    if (!source || operations_[*source].parts.size() != 1) return false;
    const Part& writer = part(*source);
    if (!is_copy(writer)) {
      const bool may_scale = !writer.op && writer.expression.size() == 1 && input != kValue;
      rules.scale *= may_scale ? factor_of(writer.expression[0], Term::input(0)).value_or(0) : 0;
      if (!std::isnormal(rules.scale)) return false;
    }
    const std::optional<View> view =
        moved(attention.inputs[input], writer.outputs[kOutput], writer.inputs[0]);
    if (!view || !is_readable(*view, input)) return false;
    attention.inputs[input] = *view, attention.op = std::make_shared<Attention>(rules);
    flow_.merge(*source, index, list_of(std::move(attention)));
    return true;
  }

  // Has attention write where this copy would take all of its output.
  void write_through(size_t index) {
    const View from = part(index).inputs[kInput], to = part(index).outputs[kOutput];
    const std::optional<size_t> source = flow_.private_source(from);
    if (!source || dynamic_cast<const Attention*>(part(*source).op.get()) == nullptr) return;
    Part attention = part(*source);
    View& output = attention.outputs[kOutput];
    const std::optional<View> view = moved(output, from, to);
    if (!view || element_count(from.layout) != element_count(output.layout) ||
        !is_dense_along(*view, 0))
      return;
    output = *view;
    flow_.merge(*source, index, list_of(std::move(attention)));
  }

  std::vector<Operation>& operations_;
  Dataflow flow_;
};

}  // namespace

void find_attention(Program& program) {
  AttentionFinder(program).run();
  drop_empty_operations(program);
}

}  // namespace tw
