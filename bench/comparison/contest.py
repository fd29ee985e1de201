"""Times one case on every library in interleaved rounds, and checks that their outputs agree."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from multiprocessing import Pipe
from typing import Any

import numpy as np

from . import ROOT
from .models import BY_NAME
from .operators import Array, Elementwise, Exported, Problem
from .peers import HOST, MEMCPY, OURS, PEERS, REDUCED, Plan

TURN_SECONDS = 0.015
MODEL_TURN_SECONDS = 0.15  # The first run of a turn finds its weights evicted.
TIMEOUT_SECONDS = 120
TOLERANCE = 1e-3  # Relative RMS difference. MNN's f32 Winograd reaches 4e-4; bf16 gives 2e-3.
LOG = ROOT / "build/compare/libraries.log"
ENVIRONMENT = {
    # Keeps freed memory mapped, so that a library that allocates in each call takes no page faults.
    "GLIBC_TUNABLES": "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=4000000000",
    # Or only the libraries that are handed NumPy's buffers would have huge pages.
    "NUMPY_MADVISE_HUGEPAGE": "0",
    "OPENBLAS_NUM_THREADS": "1",
    "ORT_DISABLE_TELEMETRY": "1",
}


class LibraryError(Exception):
    pass


class Worker:
    """A library's process. It is suspended between calls, so its idle threads cannot spin."""

    def __init__(self, name: str, threads: int, environment: dict[str, str]) -> None:
        self.name, self.threads, self.environment = name, threads, environment
        self.process: subprocess.Popen[bytes] | None = None

    def _start(self) -> subprocess.Popen[bytes]:
        library = REDUCED.get(self.name, self.name)
        conda = library in PEERS and PEERS[library].conda
        python = str(ROOT / "build/compare/conda/bin/python") if conda else sys.executable
        self.connection, theirs = Pipe()
        arguments = map(str, (self.name, self.threads, theirs.fileno()))
        with theirs, LOG.open("a") as log:
            return subprocess.Popen(
                [python, "-m", f"{__package__}.worker", *arguments],
                env=self.environment | ENVIRONMENT | {"OMP_NUM_THREADS": str(self.threads)},
                pass_fds=[theirs.fileno()],
                stdout=log,
                stderr=log,
            )

    def call(self, method: str, *arguments: object) -> Any:
        try:
            self.process = self.process or self._start()
            self.process.send_signal(signal.SIGCONT)
            self.connection.send((method, arguments))
            if not self.connection.poll(TIMEOUT_SECONDS):
                raise TimeoutError("no answer")
            error, value = self.connection.recv()
            self.process.send_signal(signal.SIGSTOP)
            os.waitid(os.P_PID, self.process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        except (EOFError, OSError) as failure:
            self.close()  # The next case starts a new process.
            raise LibraryError(str(failure) or f"crashed; see {LOG.relative_to(ROOT)}") from None
        if error:
            raise LibraryError(error)
        return value

    def close(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()
            self.process = None


@dataclass(frozen=True)
class Outcome:
    plan: Plan | None
    seconds: dict[str, float]
    missing: dict[str, str]
    errors: dict[str, float] = field(default_factory=dict)  # RMS, of results in less than f32.
    host_difference: float | None = None


def difference(output: Array, ours: Array) -> float:
    if output.size != ours.size:
        return np.inf
    expected = ours.astype(np.float64)
    error = np.abs(output.reshape(ours.shape) - expected)
    if ours.dtype.kind != "f":
        error = np.maximum(error - 1, 0)  # Quantized values may round differently.
    return float(np.linalg.norm(error) / np.linalg.norm(expected))


def largest_difference(ours: Array, expected: Array) -> float:
    if ours.shape != expected.shape:
        return np.inf
    return float(np.abs(ours - expected).max() / np.abs(expected).max())


def compete(workers: Iterable[Worker], problem: Problem, rounds: int) -> Outcome:
    missing: dict[str, str] = {}

    def call_all(method: str, *arguments: object) -> dict[str, Any]:
        answers = {}
        for worker in workers:
            if worker.name not in missing and OURS not in missing:
                try:
                    answers[worker.name] = worker.call(method, *arguments)
                except LibraryError as error:
                    missing[worker.name] = str(error)
        return answers

    # There are many elementwise cases, and each takes only microseconds.
    turn = TURN_SECONDS / 5 if isinstance(problem.op, Elementwise) else TURN_SECONDS
    if exported := isinstance(problem.op, Exported):
        turn = MODEL_TURN_SECONDS
    call_all("prepare", problem)
    for _ in range(rounds):
        seconds = call_all("sample", turn)
    results = call_all("result")
    if OURS in missing:
        return Outcome(None, {}, missing)
    ours, plan = results.pop(OURS)
    results.pop(MEMCPY, None)
    errors = {name: difference(results.pop(name)[0], ours) for name in REDUCED if name in results}
    tolerance = TOLERANCE
    if exported and (path := BY_NAME[str(problem.op)].unquantized_output_path).exists():
        # One step's difference changes later roundings, so two right results are as far apart as
        # each is from the model in f32.
        outputs = {OURS: ours} | {name: output for name, (output, _) in results.items()}
        errors |= {name: difference(output, np.load(path)) for name, output in outputs.items()}
        tolerance = 2 * errors.get(HOST, errors[OURS])
    for name, (output, _) in results.items():
        if not (error := difference(output, ours)) <= tolerance:
            missing[name] = f"its output differs from ours by {error:.1e}"
    seconds = {name: s for name, s in seconds.items() if name not in missing}
    if exported and HOST in results:
        return Outcome(plan, seconds, missing, errors, largest_difference(ours, results[HOST][0]))
    return Outcome(plan, seconds, missing, errors)
