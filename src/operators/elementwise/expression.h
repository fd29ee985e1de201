// A short formula of elementwise functions, as a list of instructions.
#pragma once

#include <array>
#include <cstddef>
#include <vector>

#include "tilewright.h"
#include "ukernels/elementwise/kernels.h"

namespace tw {

struct Term {
  enum class Kind : uint8_t { none, input, result, number };

  static Term input(size_t index) { return {Kind::input, index, 0}; }
  static Term result(size_t instruction) { return {Kind::result, instruction, 0}; }
  static Term number(float value) { return {Kind::number, 0, value}; }
  bool operator==(const Term&) const = default;

  Kind kind = Kind::none;
  size_t index = 0;
  float value = 0;
};

struct Instruction {
  tw_function function;
  std::array<Term, kMaxArity> terms;
  float alpha = 0, beta = 0;
  Clamp clamp = kNoClamp;  // only for the functions whose kernels clamp
};

// Instructions use only earlier results, and the last one gives the formula's value.
using Expression = std::vector<Instruction>;

// Past this, fusing more would gain nothing, and its intermediate results would outgrow L1.
inline constexpr size_t kMaxInstructions = 16;

// Fails if there is no such function.
const ElementwiseKernel& kernel_of(tw_function function);

// How often the instructions use this term.
size_t uses(const Expression& expression, const Term& term);

// Calls change(term) on each term of each instruction.
template <class Change>
void for_each_term(Expression& expression, const Change& change) {
  for (Instruction& instruction : expression) {
    for (Term& term : instruction.terms) change(term);
  }
}

// Removes the instructions whose results are not needed.
void prune(Expression& expression);

// Spells each TW_MULTIPLY_ADD out, so that its two parts can be recognised and moved apart.
void split_multiply_adds(Expression& expression);

// Replaces the forms in which exporters spell out SiLU, hard swish and GELU by those functions.
void recognise_activations(Expression& expression);

// Merges clamps, and additions after multiplications, into the instruction before them.
void merge_instructions(Expression& expression);

}  // namespace tw
