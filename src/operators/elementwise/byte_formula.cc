#include "src/operators/elementwise/byte_formula.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "src/dispatch/machine.h"
#include "src/operators/conversion.h"
#include "src/operators/epilogue.h"
#include "src/operators/types.h"

namespace tw {
namespace {

constexpr size_t kValues = 256;

// Its results are the same on every CPU.
const ElementwiseKernel& portable_kernel(tw_function function) {
  return **std::ranges::find_if(kernel_table<ElementwiseKernel>(), [&](const ElementwiseKernel* k) {
    return k->isa == Isa::portable && k->function == function;
  });
}

}  // namespace

// Goes through the instructions, and knows each result as a function of one byte if it can.
class ByteFormula::Compiler {
 public:
  Compiler(const Tensors& tensors, Expression expression) : expression_(std::move(expression)) {
    formula_.kernel_ = find_kernel<ByteKernel>(), formula_.inputs_ = tensors.inputs.size();
    for (const tw_layout& input : tensors.inputs)
      inputs_.push_back(identity(inputs_.size(), input.type == TW_S8));
    expression_.back().clamp =
        compose(expression_.back().clamp, value_range(type_of(tensors.output().type)));
  }

  std::optional<ByteFormula> run() {
    for (const Instruction& instruction : expression_) {
      std::optional<Known> known = of_one_byte(instruction);
      results_.push_back(known ? known : of_two_bytes(instruction));
    }
    if (!results_.back()) return std::nullopt;
    if (!results_.back()->is_stored) store(*results_.back());
    return std::move(formula_);
  }

 private:
  // A value for each byte of an operand of the steps.
  struct Known {
    size_t operand;
    bool is_stored;  // whether it is just that byte
    std::array<float, kValues> values;
  };

  static Known identity(size_t operand, bool is_signed) {
    Known known = {operand, true, {}};
    for (size_t i = 0; i < kValues; ++i)
      known.values[i] =
          static_cast<float>(is_signed ? static_cast<int8_t>(i) : static_cast<int>(i));
    return known;
  }

  const Known* known(const Term& term) const {
    if (term.kind == Term::Kind::input) return &inputs_[term.index];
    const std::optional<Known>* result =
        term.kind == Term::Kind::result ? &results_[term.index] : nullptr;
    return result != nullptr && *result ? &**result : nullptr;
  }
  const Instruction* source(const Term& term) const {
    return term.kind == Term::Kind::result ? &expression_[term.index] : nullptr;
  }

  std::optional<Known> of_one_byte(const Instruction& instruction) const {
    const ElementwiseKernel& kernel = portable_kernel(instruction.function);
    Known result = {SIZE_MAX, false, {}};
    ElementwiseArgs args = {1,
                            kValues,
                            {},
                            result.values.data(),
                            0,
                            instruction.alpha,
                            instruction.beta,
                            instruction.clamp};
    for (size_t i = 0; i < kernel.arity; ++i) {
      const Term& term = instruction.terms[i];
      args.inputs[i] = {&term.value, 0, true};
      if (term.kind == Term::Kind::number) continue;
      const Known* input = known(term);
      if (input == nullptr || (result.operand != SIZE_MAX && result.operand != input->operand))
        return std::nullopt;
      result.operand = input->operand, args.inputs[i] = {input->values.data()};
    }
    if (result.operand == SIZE_MAX) return std::nullopt;
    kernel.run(args);
    return result;
  }

  // Adds a step that gives these values, which fit in 8 bits, and returns its operand.
  size_t store(const Known& known) {
    Step step = {.x = known.operand, .y = known.operand, .function = std::nullopt, .table = {}};
    std::ranges::transform(known.values, step.table.begin(), [](float value) {
      return static_cast<uint8_t>(static_cast<int>(value));
    });
    formula_.steps_.push_back(step);
    return formula_.registers() - 1;
  }

  // The bytes that a term dequantizes, if it does that.
  const Known* dequantized(const Term& term) const {
    const Instruction* last = source(term);
    if (last == nullptr || last->function != TW_DEQUANTIZE) return nullptr;
    const Instruction* earlier = source(last->terms[0]);
    return earlier == nullptr || (earlier->function == TW_QUANTIZE &&
                                  earlier->clamp.max - earlier->clamp.min < kValues)
               ? known(last->terms[0])
               : nullptr;
  }

  std::optional<Known> of_two_bytes(const Instruction& quantize) {
    const Instruction* both =
        quantize.function == TW_QUANTIZE && quantize.clamp.max - quantize.clamp.min < kValues
            ? source(quantize.terms[0])
            : nullptr;
    Clamp bounds = kNoClamp;
    for (; both != nullptr && both->function == TW_CLAMP; both = source(both->terms[0]))
      bounds = compose({both->alpha, both->beta}, bounds);
    if (both == nullptr || both->function > TW_MULTIPLY || dequantized(both->terms[0]) == nullptr ||
        dequantized(both->terms[1]) == nullptr)
      return std::nullopt;
    bounds = compose(both->clamp, bounds);

    const bool multiplies = both->function == TW_MULTIPLY;
    const double scales[] = {double{source(both->terms[0])->alpha} / quantize.alpha,
                             double{source(both->terms[1])->alpha} /
                                 (multiplies ? 1 : quantize.alpha) *
                                 (both->function == TW_SUBTRACT ? -1 : 1)};
    // Far larger terms could cancel, and leave only their rounding errors.
    constexpr double kLargestScale = 16, kLeastScale = 1e-15;
    const auto [least, most] = std::minmax({std::abs(scales[0]), std::abs(scales[1])});
    if (least < kLeastScale || most > (multiplies ? 1 / kLeastScale : kLargestScale))
      return std::nullopt;

    size_t operands[2];
    ByteFunction::Operand sides[2];
    for (size_t i = 0; i < 2; ++i) {
      const Known& bytes = *dequantized(both->terms[i]);
      const int flip = std::ranges::min(bytes.values) < 0 ? 128 : 0;
      operands[i] = bytes.is_stored ? bytes.operand : store(bytes);
      sides[i] = {flip, static_cast<int>(source(both->terms[i])->beta) + flip,
                  static_cast<float>(scales[i])};
    }
    const Clamp steps =
        compose({bounds.min / quantize.alpha, bounds.max / quantize.alpha},
                {quantize.clamp.min - quantize.beta, quantize.clamp.max - quantize.beta});
    formula_.steps_.push_back({operands[0],
                               operands[1],
                               ByteFunction{multiplies, sides[0], sides[1], steps, quantize.beta},
                               {}});
    return identity(formula_.registers() - 1, quantize.clamp.min < 0);
  }

  Expression expression_;
  ByteFormula formula_;
  std::vector<Known> inputs_;
  std::vector<std::optional<Known>> results_;
};

std::optional<ByteFormula> ByteFormula::of(const Tensors& tensors, const Expression& expression) {
  const auto holds_bytes = [](const tw_layout& layout) {
    return is_quantized(type_of(layout.type));
  };
  if (!holds_bytes(tensors.output()) || !std::ranges::all_of(tensors.inputs, holds_bytes) ||
      expression.back().function != TW_QUANTIZE)
    return std::nullopt;
  return Compiler(tensors, expression).run();
}

double ByteFormula::vector_slots() const {
  double slots = 0;
  for (const Step& step : steps_) slots += step.function ? 7 : 3;
  return slots;
}

void ByteFormula::evaluate(const ElementwiseInput* inputs, size_t lines, size_t count, void* output,
                           size_t output_stride, uint8_t* registers) const {
  const auto register_of = [&](size_t operand) { return registers + operand * lines * count; };
  const auto in_place = [&](size_t operand) {
    return operand < inputs_ && !inputs[operand].broadcast;
  };
  const auto data = [&](size_t operand) {
    return in_place(operand) ? static_cast<const uint8_t*>(inputs[operand].data)
                             : register_of(operand);
  };
  const auto stride = [&](size_t operand) {
    return in_place(operand) ? inputs[operand].stride : count;
  };
  for (size_t i = 0; i < inputs_; ++i) {
    for (size_t line = 0; inputs[i].broadcast && line < lines; ++line)
      std::memset(register_of(i) + line * count,
                  static_cast<const uint8_t*>(inputs[i].data)[line * inputs[i].stride], count);
  }
  for (size_t i = 0; i < steps_.size(); ++i) {
    const Step& step = steps_[i];
    const bool is_last = i + 1 == steps_.size();
    const ByteLines args = {lines,
                            count,
                            data(step.x),
                            data(step.y),
                            stride(step.x),
                            stride(step.y),
                            is_last ? static_cast<uint8_t*>(output) : register_of(inputs_ + i),
                            is_last ? output_stride : count};
    step.function ? kernel_->combine(args, *step.function)
                  : kernel_->look_up(args, step.table.data());
  }
}

}  // namespace tw
