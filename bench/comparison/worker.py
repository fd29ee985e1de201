"""The process in which one library runs. It answers calls to the methods of `Bench`."""

import ctypes
import importlib
import math
import signal
import sys
import timeit
from dataclasses import dataclass
from multiprocessing.connection import Connection
from time import perf_counter

from .models import BY_NAME
from .operators import Array, Delegated, Exported, Network, Operator, Problem
from .peers import BASELINE, OURS, PEERS, Plan, Runner

SAMPLE_SECONDS = 1e-4  # Long enough to hide the clock's cost, short enough to dodge interrupts.
CALL_COST_SECONDS = 2e-3
COLD_CACHE_SECONDS = 0.02  # A longer run gains nothing from a warm-up.
PR_SET_PDEATHSIG = 1


@dataclass
class Stopwatch:
    runner: Runner
    best: float = math.inf

    def sample(self, seconds: float) -> None:
        timer, start, samples = timeit.Timer(self.runner.run), perf_counter(), 0
        with self.runner.scope():
            while perf_counter() - start < seconds or samples < 1 + (
                self.best < COLD_CACHE_SECONDS
            ):
                repeats = 1 + int(SAMPLE_SECONDS / self.best)
                self.best = min(self.best, timer.timeit(repeats) / repeats)
                samples += 1


class Bench:
    def __init__(self, name: str, threads: int) -> None:
        # The baseline differs from our own worker only in its PYTHONPATH.
        self.name, *self.options = (OURS if name == BASELINE else name).split(":")
        self.threads = threads
        self.library = importlib.import_module(f"{__package__}.peers.{self.name}")
        self.trivial: dict[Operator, dict[str, Stopwatch]] = {}
        self.ways: list[tuple[Stopwatch, Stopwatch | None]] = []

    def constant(self, name: str) -> str:
        return str(getattr(self.library, name))

    def prepare(self, problem: Problem) -> None:
        self.ways = []  # The last case's thread pool must go first.
        if isinstance(problem.op, Exported):
            runner = self.library.prepare_model(
                BY_NAME[problem.op.name], self.threads, *self.options
            )
            self.ways = [(Stopwatch(runner), None)]
            return
        if isinstance(problem.op, Delegated):
            self.ways = [
                (Stopwatch(self.library.prepare_delegated(problem.op, self.threads)), None)
            ]
            return
        if isinstance(problem.op, Network):
            if not hasattr(self.library, "prepare_network"):
                raise NotImplementedError
            runner = self.library.prepare_network(problem.op.path, problem.x, self.threads)
            self.ways = [(Stopwatch(runner), None)]
            return
        if self.name != OURS:
            problem = problem.in_floats()
            if problem.quantized_filter and not PEERS[self.name].quantizes:
                raise NotImplementedError
        kind = problem.op.trivial()
        if kind not in self.trivial:
            runners = self.library.prepare(Problem.random(kind), 1)
            self.trivial[kind] = {runner.name: Stopwatch(runner) for runner in runners}
        for runner in self.library.prepare(problem, self.threads, *self.options):
            self.ways.append((Stopwatch(runner), self.trivial.get(kind, {}).get(runner.name)))
        if not self.ways:
            raise NotImplementedError

    def sample(self, seconds: float) -> float:
        """Times for about this long, and returns the best time so far."""
        for layer, trivial in self.ways:
            layer.sample(seconds / len(self.ways))
            if trivial:
                trivial.sample(CALL_COST_SECONDS)
        self.ways.sort(key=lambda way: net_seconds(*way))
        best = net_seconds(*self.ways[0])
        self.ways = [way for way in self.ways if net_seconds(*way) < 3 * best]
        return best

    def result(self) -> tuple[Array, Plan | None]:
        runner = self.ways[0][0].runner
        return runner.output(), runner.plan


def net_seconds(layer: Stopwatch, trivial: Stopwatch | None) -> float:
    call_cost = trivial.best * layer.runner.calls if trivial else 0.0
    # A difference under a tenth of the call cost is noise, and could even be negative.
    return min(max(layer.best - call_cost, call_cost / 10), layer.runner.profiled())


def serve(name: str, threads: int, connection: Connection) -> None:
    # A suspended process would not notice that its parent has gone.
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    bench = None
    while True:
        method, arguments = connection.recv()
        try:
            bench = bench or Bench(name, threads)
            connection.send((None, getattr(bench, method)(*arguments)))
        except Exception as error:  # noqa: BLE001 (any failure makes the library missing)
            connection.send((f"{type(error).__name__}: {error}".splitlines()[0], None))


if __name__ == "__main__":
    serve(sys.argv[1], int(sys.argv[2]), Connection(int(sys.argv[3])))
