#include "src/operators/elementwise/expression.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <optional>

#include "src/dispatch/machine.h"
#include "src/operators/epilogue.h"
#include "src/runtime/error.h"

namespace tw {
namespace {

// Constants may have been rounded to f32 from a shorter decimal.
bool is_about(double value, double wanted) {
  return std::abs(value - wanted) <= 2e-7 * std::abs(wanted);
}

// Looks at terms as products, sums and functions, whatever order the exporter wrote them in.
class Matcher {
 public:
  explicit Matcher(const Expression& expression) : expression_(expression) {}

  // A number times some terms that are not products themselves.
  struct Factors {
    double scale = 1;
    std::vector<Term> terms = {};
  };

  Factors factors(const Term& term) const {
    Factors found;
    collect(term, found);
    return found;
  }

  // The instruction that gives this term, if it is this function.
  const Instruction* applying(tw_function function, const Term& term) const {
    const Instruction* found = term.kind == Term::Kind::result ? &expression_[term.index] : nullptr;
    return found != nullptr && found->function == function && !clamps(found->clamp) ? found
                                                                                    : nullptr;
  }

  // The t in t + number.
  std::optional<Term> plus(const Term& term, double number) const {
    const Instruction* sum = applying(TW_ADD, term);
    for (size_t i = 0; sum != nullptr && i < 2; ++i) {
      if (sum->terms[i].kind == Term::Kind::number && is_about(sum->terms[i].value, number))
        return sum->terms[1 - i];
    }
    return std::nullopt;
  }

  // Whether the term is scale * x^power.
  bool is_power(const Term& term, double scale, const Term& x, size_t power) const {
    const Factors found = factors(term);
    return is_about(found.scale, scale) && found.terms == std::vector<Term>(power, x);
  }

  // The activation, if any, that is x * gate * scale.
  std::optional<tw_function> gated(const Term& x, const Term& gate, double scale) const {
    using std::numbers::sqrt2;
    if (const Instruction* sigmoid = applying(TW_SIGMOID, gate);
        sigmoid != nullptr && sigmoid->terms[0] == x && scale == 1)
      return TW_SILU;
    if (const Instruction* hard = applying(TW_HARD_SIGMOID, gate);
        hard != nullptr && hard->terms[0] == x && scale == 1 && is_about(hard->alpha, 1.0 / 6) &&
        hard->beta == 0.5F)
      return TW_HARD_SWISH;
    if (const Instruction* relu6 = applying(TW_CLAMP, gate);
        relu6 != nullptr && relu6->alpha == 0 && relu6->beta == 6 &&
        plus(relu6->terms[0], 3) == x && is_about(scale, 1.0 / 6))
      return TW_HARD_SWISH;

    const std::optional<Term> curve = scale == 0.5 ? plus(gate, 1) : std::nullopt;
    if (!curve) return std::nullopt;
    if (const Instruction* erf = applying(TW_ERF, *curve);
        erf != nullptr && is_power(erf->terms[0], 1 / sqrt2, x, 1))
      return TW_GELU;
    const Instruction* tanh = applying(TW_TANH, *curve);
    if (tanh == nullptr) return std::nullopt;
    const Factors inner = factors(tanh->terms[0]);
    const Instruction* sum = inner.terms.size() == 1 ? applying(TW_ADD, inner.terms[0]) : nullptr;
    if (sum == nullptr || !is_about(inner.scale, sqrt2 * std::numbers::inv_sqrtpi))
      return std::nullopt;
    for (size_t i = 0; i < 2; ++i) {
      if (sum->terms[i] == x && is_power(sum->terms[1 - i], 0.044715, x, 3)) return TW_GELU_TANH;
    }
    return std::nullopt;
  }

 private:
  void collect(const Term& term, Factors& found) const {
    constexpr size_t kMostTerms = 4;
    const Instruction *product = applying(TW_MULTIPLY, term), *quotient = applying(TW_DIVIDE, term),
                      *power = applying(TW_POWER, term);
    if (term.kind == Term::Kind::number) {
      found.scale *= term.value;
    } else if (product != nullptr && found.terms.size() < kMostTerms) {
      collect(product->terms[0], found), collect(product->terms[1], found);
    } else if (quotient != nullptr && quotient->terms[1].kind == Term::Kind::number) {
      collect(quotient->terms[0], found);
      found.scale /= quotient->terms[1].value;
    } else if (power != nullptr && power->terms[1] == Term::number(3)) {
      found.terms.insert(found.terms.end(), 3, power->terms[0]);
    } else {
      found.terms.push_back(term);
    }
  }

  const Expression& expression_;
};

}  // namespace

const ElementwiseKernel& kernel_of(tw_function function) {
  const auto* kernel = find_kernel<ElementwiseKernel>([&](const ElementwiseKernel& k) {
    return k.function == function && k.src == Type::f32 && k.dst == Type::f32;
  });
  if (kernel == nullptr) invalid("function is %d, which is not a tw_function", function);
  return *kernel;
}

size_t uses(const Expression& expression, const Term& term) {
  size_t count = 0;
  for (const Instruction& instruction : expression)
    count += std::ranges::count(instruction.terms, term);
  return count;
}

void prune(Expression& expression) {
  for (size_t i = expression.size() - 1; i-- > 0;) {
    if (uses(expression, Term::result(i)) != 0) continue;
    expression.erase(expression.begin() + static_cast<ptrdiff_t>(i));
    for_each_term(expression, [&](Term& term) {
      term.index -= term.kind == Term::Kind::result && term.index > i ? 1 : 0;
    });
  }
}

void split_multiply_adds(Expression& expression) {
  for (size_t i = 0; i < expression.size(); ++i) {
    if (expression[i].function != TW_MULTIPLY_ADD) continue;
    for_each_term(expression, [&](Term& term) {
      term.index += term.kind == Term::Kind::result && term.index >= i ? 1 : 0;
    });
    const auto [x, y, z] = expression[i].terms;
    expression[i].function = TW_ADD, expression[i].terms = {Term::result(i), z};
    expression.insert(expression.begin() + static_cast<ptrdiff_t>(i),
                      {.function = TW_MULTIPLY, .terms = {x, y}});
  }
}

void recognise_activations(Expression& expression) {
  const Matcher matcher(expression);
  for (size_t i = 0; i < expression.size(); ++i) {
    const auto [scale, terms] = matcher.factors(Term::result(i));
    for (size_t x = 0; terms.size() == 2 && x < 2; ++x) {
      if (const auto function = matcher.gated(terms[x], terms[1 - x], scale))
        expression[i] = {*function, {terms[x]}};
    }
  }
  prune(expression);
}

void merge_instructions(Expression& expression) {
  for (Instruction& instruction : expression) {
    // An instruction that only this one uses can be done here instead.
    const auto sole_source = [&](const Term& term) {
      return term.kind == Term::Kind::result && uses(expression, term) == 1
                 ? &expression[term.index]
                 : nullptr;
    };
    for (size_t i = 0; instruction.function == TW_ADD && i < 2; ++i) {
      Instruction* product = sole_source(instruction.terms[i]);
      if (product == nullptr || product->function != TW_MULTIPLY || clamps(product->clamp))
        continue;
      instruction = {.function = TW_MULTIPLY_ADD,
                     .terms = {product->terms[0], product->terms[1], instruction.terms[1 - i]},
                     .clamp = instruction.clamp};
      product->terms = {};
    }
    Instruction* source =
        instruction.function == TW_CLAMP ? sole_source(instruction.terms[0]) : nullptr;
    if (source == nullptr || !kernel_of(source->function).clamps) continue;
    const Clamp bounds = compose(source->clamp, {instruction.alpha, instruction.beta});
    instruction = *source;
    instruction.clamp = bounds;
    source->terms = {};
  }
  prune(expression);
}

}  // namespace tw
