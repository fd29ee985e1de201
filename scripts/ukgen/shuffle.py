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
        firsts = (
            i for base in range(start, lanes, size) for i in range(base, base + size // 2, run)
        )
        return pick(a, b, (i + side + j for i in firsts for side in (0, lanes) for j in range(run)))

    return half(0), half(size // 2)


def deinterleave(a: str, b: str, lanes: int, run: int = 1) -> Pair:
    """The even runs of a and b, and the odd runs."""

    def half(start: int) -> str:
        return pick(a, b, (i + j for i in range(start, 2 * lanes, 2 * run) for j in range(run)))

    return half(0), half(run)


def blend(vectors: list[str], choices: list[int]) -> str:
    """Lane i of vectors[choices[i]], for each lane."""
    lanes, result = len(choices), vectors[0]
    for index, vector in enumerate(vectors[1:], 1):
        result = pick(result, vector, (i + lanes * (c == index) for i, c in enumerate(choices)))
    return result


def third_places(lanes: int, run: int, block: int, stream: int) -> list[tuple[int, int]]:
    """Where each lane of a stream lies when runs of three streams are interleaved within blocks:
    the vector, and the lane. Three is odd, so no two lanes of a stream meet the same lane."""
    places = []
    for lane in range(lanes):
        base, (index, within) = lane - lane % block, divmod(lane % block, run)
        vector, place = divmod((3 * index + stream) * run + within, block)
        places.append((vector, base + place))
    return places


def deinterleave_three(
    vectors: list[str], lanes: int, run: int = 1, block: int | None = None
) -> list[str]:
    streams = []
    for stream in range(3):
        places = third_places(lanes, run, block or lanes, stream)
        gathered = blend(vectors, [vector for vector, _ in sorted(places, key=lambda p: p[1])])
        streams.append(pick(gathered, vectors[0], (lane for _, lane in places)))
    return streams


def interleave_three(streams: list[str], lanes: int, run: int, block: int) -> list[str]:
    """The compiler computes each stream's permute once, though the text repeats it."""
    spread = []
    owners: dict[tuple[int, int], int] = {}
    for index, stream in enumerate(streams):
        places = third_places(lanes, run, block, index)
        spread.append(
            pick(stream, stream, sorted(range(lanes), key=[p[1] for p in places].__getitem__))
        )
        owners |= dict.fromkeys(places, index)
    return [blend(spread, [owners[vector, lane] for lane in range(lanes)]) for vector in range(3)]
