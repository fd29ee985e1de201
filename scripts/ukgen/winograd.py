"""Toom-Cook matrices for Winograd's F(outputs, taps), and straight-line code that applies them.

In one dimension, y = At [(G g) * (Bt d)] correlates the inputs d with the taps g.
"""

import math
import re
from dataclasses import dataclass, field
from fractions import Fraction

Row = list[Fraction]
Matrix = list[Row]
Term = tuple[Fraction, str]

# For each transform length, the interpolation points that come as a pair +-p. The others are
# infinity and, for an even length, zero. Each set is near the minimum of `amplification`.
PAIRED_POINTS: dict[int, list[float]] = {
    1: [],
    4: [1],
    5: [0.40625, 1.25],
    6: [math.sqrt(0.5), math.sqrt(2)],
    7: [0.3125, 0.875, 1.6875],
    8: [0.5, 1, 2],
    9: [0.25, 0.71875, 1.109375, 2],
    10: [0.453125, 0.84375, 1.1875, 2.21875],
}


def finite_points(length: int) -> Row:
    zero = [Fraction(0)] * (1 - length % 2)
    return zero + [sign * Fraction(p) for p in PAIRED_POINTS[length] for sign in (1, -1)]


def polynomial(roots: Row) -> Row:
    """The coefficients of the monic polynomial with these roots, constant term first."""
    result = [Fraction(1)]
    for root in roots:
        shifted = [Fraction(0), *result]
        result = [a - root * b for a, b in zip(shifted, [*result, Fraction(0)], strict=True)]
    return result


def powers(length: int, count: int) -> Matrix:
    """Evaluates a polynomial of `count` coefficients at each point."""
    infinity = [Fraction(k == count - 1) for k in range(count)]
    return [[p**k for k in range(count)] for p in finite_points(length)] + [infinity]


def matrix_of(transform: str, length: int, taps: int, textbook: bool = False) -> Matrix:
    """Bt, G or At, for the transform "input", "weights" or "output".

    G only evaluates, since weights may be transformed on every run. The textbook form, which the
    standalone operators promise, has all Lagrange's denominators in Bt. The other has them where
    they cost least: that of the point zero in Bt, and the rest in At.
    """
    if transform == "weights":
        return powers(length, taps)
    points = finite_points(length)
    others = [[q for q in points if q != p] for p in points]
    if transform == "input":
        rows = [[*polynomial(roots), Fraction(0)] for roots in others] + [polynomial(points)]
    else:
        rows = powers(length, length - taps + 1)
    for i, (p, roots) in enumerate(zip(points, others, strict=True)):
        if (textbook or p == 0) == (transform == "input"):
            rows[i] = [c / math.prod(p - q for q in roots) for c in rows[i]]
    return rows if transform == "input" else [list(row) for row in zip(*rows, strict=True)]


def amplification(length: int, taps: int) -> float:
    """How much larger rounding errors are than in a direct sum: RMS, at the worst output."""
    bt, g, at = (matrix_of(transform, length, taps) for transform in ("input", "weights", "output"))
    sizes = [math.hypot(*b) * math.hypot(*w) for b, w in zip(bt, g, strict=True)]
    errors = [math.hypot(*(a * size for a, size in zip(row, sizes, strict=True))) for row in at]
    return max(errors) / math.sqrt(taps)


def literal(value: Fraction | float) -> str:
    return f"{float(value):#.9g}F"


def is_one(value: Fraction) -> bool:
    """To f32's precision, since irrational points are only close to their values."""
    return math.isclose(value, 1, rel_tol=1e-12)


def add_scaled(total: str, factor: Fraction, value: str) -> str:
    if is_one(abs(factor)):
        return f"({total} {'+' if factor > 0 else '-'} {value})"
    return f"{'fma' if factor > 0 else 'fnma'}({value}, splat({literal(abs(factor))}), {total})"


def linear(terms: list[Term]) -> str:
    """A sum of products. Starting from a factor of one, if there is any, saves a multiply."""
    (factor, total), *rest = sorted(terms, key=lambda term: not is_one(term[0]))
    if not is_one(factor):
        total = f"({total} * splat({literal(factor)}))"
    for factor, value in rest:
        total = add_scaled(total, factor, value)
    return total


def nonzero(row: Row, names: list[str]) -> list[Term]:
    return [(factor, name) for factor, name in zip(row, names, strict=True) if factor]


@dataclass
class Step:
    """C++ statements, and the outputs y<i> that they complete."""

    outputs: list[int]
    statements: list[str] = field(default_factory=list)

    def let(self, name: str, expression: str) -> str:
        self.statements.append(f"F32 {name} = {expression};")
        return name


def pair_starts(length: int) -> range:
    """The index of each point p whose successor is -p."""
    return range(1 - length % 2, length - 1, 2)


def evaluate(matrix: Matrix) -> list[Step]:
    """For Bt and G: the rows of p and -p share their even and odd halves."""
    names = [f"x{k}" for k in range(len(matrix[0]))]
    steps = []
    for i in pair_starts(len(matrix)):
        step = Step([i, i + 1])
        halves = []
        for parity, label in enumerate(("even", "odd")):
            terms = nonzero(matrix[i][parity::2], names[parity::2])
            scale = terms[-1][0]
            half = step.let(f"{label}{i}", linear([(c / scale, name) for c, name in terms]))
            column = names.index(terms[-1][1])
            halves.append((half, column))
        for row in step.outputs:
            step.let(f"y{row}", linear([(matrix[row][column], half) for half, column in halves]))
        steps.append(step)
    for i in sorted(set(range(len(matrix))).difference(*(step.outputs for step in steps))):
        steps.append(Step([i]))
        steps[-1].let(f"y{i}", linear(nonzero(matrix[i], names)))
    return sorted(steps, key=lambda step: step.outputs)


def interpolate(matrix: Matrix) -> list[Step]:
    """For At: each row needs only the sum of the columns of p and -p, or only their difference."""
    length = len(matrix[0])
    shared = Step([])
    for k in pair_starts(length):
        shared.let(f"sum{k}", f"x{k} + x{k + 1}")
        shared.let(f"difference{k}", f"x{k} - x{k + 1}")
    steps = [shared]
    for i, row in enumerate(matrix):
        factors, names = list(row), [f"x{k}" for k in range(length)]
        for k in pair_starts(length):
            names[k] = f"sum{k}" if row[k] == row[k + 1] else f"difference{k}"
            factors[k + 1] = Fraction(0)
        steps.append(Step([i]))
        steps[-1].let(f"y{i}", linear(nonzero(factors, names)))
    return steps


def program(transform: str, matrix: Matrix) -> list[Step]:
    """Code for y = matrix x, over vectors named x<k> and y<i>. Outputs come in order."""
    return interpolate(matrix) if transform == "output" else evaluate(matrix)


def operations(steps: list[Step]) -> int:
    code = " ".join(statement for step in steps for statement in step.statements)
    return len(re.findall(r"fn?ma\(| [-+*] ", code))
