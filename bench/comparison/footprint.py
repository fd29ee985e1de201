"""Memory and start-up through ONNX Runtime, each in a fresh process with the usual allocator."""

import json
import subprocess
import sys
from pathlib import Path
from time import perf_counter

from .models import BY_NAME, Model

TRIALS = 3
STREAM_LENGTH = 40


# peak_bytes are those of the whole process, and start_seconds create a session and run it once. A
# stream also has new_seconds, the mean time of inputs whose sizes are all new, and repeated_seconds.
Footprint = dict[str, float]


def peak_bytes() -> int:
    # The figure from getrusage would include the parent's.
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) * 1024


def observe(model: Model, threads: int, ours: bool, streams: bool) -> Footprint:
    # Both sides load both libraries, so that only the session differs.
    import onnxruntime
    from tilewright.onnxruntime import add_provider

    inputs = model.inputs()
    start = perf_counter()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    if ours:
        add_provider(options)
    session = onnxruntime.InferenceSession(model.path, options, enable_fallback=False)
    session.run(None, inputs)
    found = {"start_seconds": perf_counter() - start}
    session.run(None, inputs)  # The host allocates for its memory pattern in the second run.
    for part in model.stream(STREAM_LENGTH) if streams and model.sizes else []:
        for figure in "new_seconds", "repeated_seconds":
            start = perf_counter()
            session.run(None, part)
            found[figure] = found.get(figure, 0) + (perf_counter() - start) / STREAM_LENGTH
    return found | {"peak_bytes": peak_bytes()}


def measure(model: Model, threads: int, environment: dict[str, str]) -> dict[str, Footprint]:
    """For "ours" and the "host". Only the start is repeated, and its best time counts."""
    trials: dict[str, list[Footprint]] = {"ours": [], "host": []}
    for trial in range(TRIALS):
        for side, found in trials.items():
            command = [sys.executable, "-m", __name__, model.name, str(threads), side, str(trial)]
            quiet = environment | {"OPENBLAS_NUM_THREADS": "1", "ORT_DISABLE_TELEMETRY": "1"}
            found.append(json.loads(subprocess.check_output(command, env=quiet)))
    return {
        side: found[0] | {"start_seconds": min(each["start_seconds"] for each in found)}
        for side, found in trials.items()
    }


if __name__ == "__main__":
    name, thread_count, contestant, turn = sys.argv[1:]
    print(json.dumps(observe(BY_NAME[name], int(thread_count), contestant == "ours", turn == "0")))
