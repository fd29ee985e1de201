"""Lane tables for __builtin_shufflevector, in the forms that compilers map to few instructions."""

from collections.abc import Iterable

Pair = tuple[str, str]


def pick(a: str, b: str, lanes: Iterable[int]) -> str:
    """Lanes of a, then of b, are numbered in one sequence."""
    return f"__builtin_shufflevector({a}, {b}, {', '.join(map(str, lanes))})"


def interleave(a: str, b: str, lanes: int, run: int = 1, block: int | None = None) -> Pair:
    """Alternates runs from a and b: the low halves of each block of lanes, then the high halves."""
    size = block or lanes

    def half(start: int) -> str:
        firsts = (i for base in range(start, lanes, size) for i in range(base, base + size // 2, run))
        return pick(a, b, (i + side + j for i in firsts for side in (0, lanes) for j in range(run)))

    return half(0), half(size // 2)


def deinterleave(a: str, b: str, lanes: int, run: int = 1) -> Pair:
    """The even runs of a and b, and the odd runs."""

    def half(start: int) -> str:
        return pick(a, b, (i + j for i in range(start, 2 * lanes, 2 * run) for j in range(run)))

    return half(0), half(run)


def blend(sources: list[tuple[str, int]]) -> str:
    """Each (vector, lane) in its own lane; no two may want the same one."""
    lanes = len(sources)
    result, *others = dict.fromkeys(vector for vector, _ in sources)
    for vector in others:
        result = pick(result, vector, (i + lanes * ((vector, i) in sources) for i in range(lanes)))
    return result


def strided(vectors: list[str], lanes: int, first: int) -> str:
    """Every len(vectors)th element from `first`. An odd stride meets each lane once, so that
    blends gather them, and one permute puts them in order."""
    places = [divmod(first + i * len(vectors), lanes) for i in range(lanes)]
    gathered = blend([(vectors[index], lane) for index, lane in places])
    return pick(gathered, vectors[0], (lane for _, lane in places))
