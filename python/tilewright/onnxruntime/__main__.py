"""Shows what Tilewright does for an ONNX model: where its nodes run, the difference, and the times."""

import argparse
import sys
import time
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from . import Placement, explain

Feeds = dict[str, NDArray[Any]]


def parse_arguments() -> argparse.Namespace:
    def named_shape(text: str) -> tuple[str, list[int]]:
        name, _, lengths = text.rpartition("=")
        return name, [int(length) for length in lengths.split("x")]

    parser = argparse.ArgumentParser("python -m tilewright.onnxruntime", description=__doc__)
    add = parser.add_argument
    add("model", type=Path)
    add("--threads", type=int, default=0, help="default: as ONNX Runtime chooses")
    add(
        "--shape",
        type=named_shape,
        action="append",
        default=[],
        metavar="INPUT=1x3x224x224",
        help="by default a batch of unknown length is 1, and any other length 128",
    )
    add("--exclude", action="append", default=[], metavar="TYPE", help="an operator to leave alone")
    add("--precision", choices=["full", "fast"], default="full", help="default: full")
    add("--force", action="store_true", help="take nodes even where they would be slower")
    add("--seconds", type=float, default=2, help="to time each side for (default: 2)")
    return parser.parse_args()


def random_inputs(session: onnxruntime.InferenceSession, shapes: dict[str, list[int]]) -> Feeds:
    names = [tensor.name for tensor in session.get_inputs()]
    if unknown := shapes.keys() - names:
        raise ValueError(f"the model has no input {unknown.pop()!r}: it has {', '.join(names)}")
    rng, feeds = np.random.default_rng(0), {}
    for tensor in session.get_inputs():
        guess = [
            n if isinstance(n, int) else 128 if axis else 1 for axis, n in enumerate(tensor.shape)
        ]
        shape = shapes.get(tensor.name, guess)
        element = tensor.type.removeprefix("tensor(").removesuffix(")")
        dtype = np.dtype("float32" if element == "float" else element)
        # Ones are valid as tokens, masks and indices.
        feeds[tensor.name] = (
            rng.standard_normal(shape) if dtype.kind == "f" else np.ones(shape)
        ).astype(dtype)
    return feeds


def print_placements(placements: list[Placement]) -> None:
    claimed = Counter(p.operator for p in placements if p.reason is None)
    print(f"On Tilewright: {claimed.total()} of {len(placements)} nodes")
    for operator, count in claimed.most_common():
        print(f"{count:6} {operator}")
    left = Counter((p.operator, p.reason) for p in placements if p.reason is not None)
    print(f"Left to ONNX Runtime: {left.total()}")
    for (operator, reason), count in left.most_common():
        print(f"{count:6} {operator}: {reason}")


def difference(ours: list[Any], stock: list[Any]) -> float:
    """The largest of any numeric output, over that output's largest magnitude."""
    worst = 0.0
    for actual, expected in zip(ours, stock, strict=True):
        if isinstance(expected, np.ndarray) and expected.dtype.kind in "fiu":
            same = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
            errors = np.abs(actual[~same].astype(float) - expected[~same])
            largest = np.abs(expected[np.isfinite(expected)].astype(float)).max(initial=1e-30)
            worst = np.maximum(worst, errors.max(initial=0) / largest)
    return float(worst)


def best_seconds(session: onnxruntime.InferenceSession, feeds: Feeds, seconds: float) -> float:
    best, end = np.inf, time.perf_counter() + seconds
    while best == np.inf or time.perf_counter() < end:
        start = time.perf_counter()
        session.run(None, feeds)
        best = min(best, time.perf_counter() - start)
    return best


def main(arguments: argparse.Namespace) -> None:
    def options() -> onnxruntime.SessionOptions:
        result = onnxruntime.SessionOptions()
        result.intra_op_num_threads = arguments.threads
        # Or the idle session's threads would spin while the other is timed.
        result.add_session_config_entry("session.force_spinning_stop", "1")
        return result

    stock = onnxruntime.InferenceSession(arguments.model, options(), ["CPUExecutionProvider"])
    feeds = random_inputs(stock, dict(arguments.shape))
    ours, placements = explain(
        arguments.model,
        options(),
        exclude=arguments.exclude,
        force=arguments.force,
        precision=arguments.precision,
    )
    print_placements(placements)
    print("Inputs:", ", ".join(f"{name} {list(x.shape)}" for name, x in feeds.items()))
    print(
        f"Largest difference: {difference(ours.run(None, feeds), stock.run(None, feeds)):.1e} of the largest output"
    )
    rounds = [
        [best_seconds(s, feeds, arguments.seconds / 4) for s in (stock, ours)] for _ in range(4)
    ]
    before, after = np.min(rounds, axis=0) * 1e3
    print(
        f"ONNX Runtime alone: {before:.3f} ms\nWith Tilewright: {after:.3f} ms ({before / after:.2f}x)"
    )


if __name__ == "__main__":
    try:
        main(parse_arguments())
    except Exception as error:  # noqa: BLE001 (ONNX Runtime's errors have no common base)
        sys.exit(f"tilewright.onnxruntime: {error}")
