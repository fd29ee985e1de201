// Fuses operations, so that a result is used while it is in registers or in cache.
//
// Fusion looks at views and not at nodes, so transposes and reshapes between two operations are no
// obstacle. It takes three steps:
//   1. An expression whose result only another expression reads becomes part of that one.
//      Attention can then be recognised.
//   2. What an expression first does to an operator's result moves into the operator's epilogue: a
//      scale and a bias for each channel, as from a batch norm, then a residual, then a clamp.
//   3. The rest of the expression follows the operator in a chain, in place on its output.
#include <algorithm>
#include <cmath>

#include "src/graph/dataflow.h"
#include "src/operators/conversion.h"
#include "src/operators/tensor.h"

namespace tw {
namespace {

// Removes the inputs that an expression no longer uses.
void drop_unused_inputs(Part& part) {
  std::vector<View> kept;
  kept.reserve(part.inputs.size());
  for_each_term(part.expression, [&](Term& term) {
    if (term.kind == Term::Kind::input) term.index = index_in(kept, part.inputs[term.index]);
  });
  part.inputs = std::move(kept);
}

// The expression in the dimensions of `result`, if one of its inputs is that, element for element.
std::optional<Part> conformed(Part part, size_t input, const View& result) {
  for (std::vector<View>* views : {&part.inputs, &part.outputs}) {
    for (View& view : *views) {
      const std::optional<View> reshaped = view.reshaped(dims_of(result.layout));
      if (!reshaped) return std::nullopt;
      view = *reshaped;
    }
  }
  return part.inputs[input] == result ? std::optional(std::move(part)) : std::nullopt;
}

bool holds_bytes(const View& view) { return is_quantized(type_of(view.layout.type)); }

bool maps_bytes(const Part& part) {
  return part.expression.back().function == TW_QUANTIZE &&
         std::ranges::all_of(part.inputs, holds_bytes);
}

// Whether an operator can take this view as its output or its residual.
bool suits(const Operator& op, const View& view, tw_type type) {
  return view.layout.type == type && is_row_major(view.layout) && op.reads(view.layout);
}

// Moves instructions from the start of an expression into an operator's epilogue.
class EpilogueFolder {
 public:
  EpilogueFolder(const Program& program, Part& head, Part& follower, size_t input)
      : program_(program),
        head_(head),
        follower_(follower),
        x_(Term::input(input)),
        open_(head.op->fusion() == Fusion::all) {}

  // Leaves a lone cast if the whole expression has moved.
  void run() {
    Expression& expression = follower_.expression;
    while (uses(expression, x_) == 1) {
      const auto user = std::ranges::find_if(expression, [&](const Instruction& each) {
        return std::ranges::count(each.terms, x_) != 0;
      });
      if (!fold(*user)) break;
      const Term result = Term::result(user - expression.begin());
      *user = {.function = TW_CAST, .terms = {x_}};
      if (user + 1 == expression.end()) break;
      for_each_term(expression, [&](Term& term) { term = term == result ? x_ : term; });
      prune(expression);
    }
  }

 private:
  bool fold(const Instruction& instruction) {
    ChannelEpilogue& epilogue = head_.options.fused;
    if (instruction.function == TW_CLAMP) {
      epilogue.append({.clamp = {instruction.alpha, instruction.beta}});
      open_ = false;
      return true;
    }
    const bool x_is_first = instruction.terms[0] == x_;
    const Term& other = instruction.terms[x_is_first ? 1 : 0];
    std::vector<float> values = channel_values(other);
    if (!open_) return false;
    if (values.empty()) return instruction.function == TW_ADD && fold_residual(other);
    if (instruction.function == TW_SUBTRACT && x_is_first) {
      for (float& value : values) value = -value;
    } else if (instruction.function != TW_ADD && instruction.function != TW_MULTIPLY) {
      return false;
    }
    epilogue.append(instruction.function == TW_MULTIPLY ? ChannelEpilogue{.scales = padded(values)}
                                                        : ChannelEpilogue{.bias = padded(values)});
    return true;
  }

  bool fold_residual(const Term& term) {
    if (term.kind != Term::Kind::input || !head_.op->takes_residual() ||
        !suits(*head_.op, follower_.inputs[term.index], head_.outputs[kOutput].layout.type))
      return false;
    head_.inputs.resize(kResidual + 1);
    head_.inputs[kResidual] = follower_.inputs[term.index];
    open_ = false;
    return true;
  }

  // A finite constant for each channel, or nothing if the term is not that.
  std::vector<float> channel_values(const Term& term) const {
    std::vector<float> values;
    if (term.kind == Term::Kind::number)
      values.assign(Extents::of(head_.outputs[kOutput].layout).channels, term.value);
    if (term.kind == Term::Kind::input) {
      const View& view = follower_.inputs[term.index];
      bool by_channel = program_.buffers[view.buffer].constant != nullptr;
      for (size_t i = 0; i + 1 < view.layout.rank; ++i)
        by_channel = by_channel && (view.layout.dims[i] == 1 || view.layout.strides[i] == 0);
      if (by_channel) values = constant_values(program_, view);
    }
    if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); }))
      values.clear();
    return values;
  }

  const Program& program_;
  Part &head_, &follower_;
  Term x_;
  bool open_;  // whether the epilogue can still take more than a clamp
};

class Fuser {
 public:
  explicit Fuser(Program& program)
      : program_(program), operations_(program.operations), flow_(program) {}

  void join_expressions() {
    for (size_t i = 0; i < operations_.size(); ++i) fold_upsampling(i);
    for (size_t i = 0; i < operations_.size(); ++i) {
      while (operations_[i].is_expression() && inline_an_input(i, false)) {
      }
    }
    // Those between 8-bit values are joined only now, so that none takes floats into a ByteFormula.
    for (size_t i = 0; i < operations_.size(); ++i) {
      while (operations_[i].is_expression() && inline_an_input(i, true)) {
      }
    }
    drop_empty_operations(program_);
  }

  void join_operators() {
    for (size_t i = 0; i < operations_.size(); ++i) {
      if (!operations_[i].is_expression()) continue;
      Expression& expression = operations_[i].parts[0].expression;
      split_multiply_adds(expression);
      recognise_activations(expression);
      join_operator(i);
      Part& last = operations_[i].parts.back();
      if (!last.op) merge_instructions(last.expression), drop_unused_inputs(last);
    }
    drop_empty_operations(program_);
  }

 private:
  // A convolution may take over the nearest upsampling before it.
  void fold_upsampling(size_t index) {
    const Part& reader = operations_[index].parts[0];
    const std::optional<size_t> source =
        reader.op ? flow_.private_source(reader.inputs[kInput]) : std::nullopt;
    if (!source || reader.options.algorithm != "auto") return;
    const Part& writer = operations_[*source].parts[0];
    if (!writer.op || writer.outputs[kOutput] != reader.inputs[kInput]) return;
    const tw_layout& small = writer.inputs[kInput].layout;
    const auto factors = writer.op->upsampling(small);
    const auto folded = factors ? reader.op->after_upsampling(*factors, small) : nullptr;
    if (!folded || !folded->reads(small)) return;
    Part both = reader;
    both.op = folded, both.inputs = writer.inputs;
    flow_.merge(*source, index, list_of(std::move(both)));
  }

  bool inline_an_input(size_t index, bool on_bytes) {
    const Part& reader = operations_[index].parts[0];
    for (size_t input = 0; input < reader.inputs.size(); ++input) {
      const std::optional<size_t> source = flow_.private_source(reader.inputs[input]);
      if (!source || !operations_[*source].is_expression()) continue;
      const Part& writer = operations_[*source].parts[0];
      // An operator takes at most three inputs of the chain that this may join.
      const bool fits = writer.expression.size() + reader.expression.size() <= kMaxInstructions &&
                        writer.inputs.size() + reader.inputs.size() + kResidual <= kMaxInputs;
      const bool keeps_f32 = writer.outputs[kOutput].layout.type == TW_F32 || !writer.rounds;
      const bool may_join = on_bytes ? maps_bytes(writer) && maps_bytes(reader) : keeps_f32;
      std::optional<Part> both =
          fits && may_join ? conformed(reader, input, writer.outputs[kOutput]) : std::nullopt;
      if (!both) continue;

      Expression first = writer.expression;
      if (on_bytes)
        first.back().clamp =
            compose(first.back().clamp, value_range(type_of(writer.outputs[kOutput].layout.type)));
      for_each_term(both->expression, [&](Term& term) {
        if (term.kind == Term::Kind::result) term.index += first.size();
        if (term == Term::input(input)) term = Term::result(first.size() - 1);
      });
      for_each_term(first, [&](Term& term) {
        if (term.kind == Term::Kind::input)
          term.index = index_in(both->inputs, writer.inputs[term.index]);
      });
      both->expression.insert(both->expression.begin(), first.begin(), first.end());
      drop_unused_inputs(*both);
      flow_.merge(*source, index, list_of(std::move(*both)));
      return true;
    }
    return false;
  }

  // Of the operators whose results the expression alone reads, it joins the last.
  void join_operator(size_t index) {
    std::optional<Part> follower;
    size_t source = 0, input = 0;
    const Part& reader = operations_[index].parts[0];
    for (size_t i = 0; i < reader.inputs.size(); ++i) {
      const std::optional<size_t> candidate = flow_.private_source(reader.inputs[i]);
      if (!candidate || (follower && *candidate < source) ||
          operations_[*candidate].parts.size() != 1)
        continue;
      const Part& head = operations_[*candidate].parts[0];
      const View& result = head.outputs[kOutput];
      if (!head.op || head.op->fusion() == Fusion::none ||
          !(is_float(type_of(result.layout.type)) || (holds_bytes(result) && maps_bytes(reader))) ||
          head.inputs.size() > kResidual || clamps(head.options.fused.clamp))
        continue;
      std::optional<Part> part = conformed(reader, i, result);
      if (part && suits(*head.op, part->outputs[kOutput], result.layout.type))
        follower = std::move(part), source = *candidate, input = i;
    }
    if (!follower) return;

    Part head = operations_[source].parts[0];
    if (!holds_bytes(head.outputs[kOutput])) EpilogueFolder(program_, head, *follower, input).run();
    follower->inputs[input] = head.outputs[kOutput] = follower->outputs[kOutput];
    drop_unused_inputs(*follower);
    std::vector<Part> parts = list_of(std::move(head));
    if (follower->expression.size() > 1 || follower->expression[0].function != TW_CAST)
      parts.push_back(std::move(*follower));
    flow_.merge(source, index, std::move(parts));
  }

  Program& program_;
  std::vector<Operation>& operations_;
  Dataflow flow_;
};

}  // namespace

void fuse(Program& program) {
  drop_dead_operations(program);
  Fuser(program).join_expressions();
  find_attention(program);
  Fuser(program).join_operators();
}

}  // namespace tw
