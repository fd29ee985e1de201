"""The interpreter exits while a daemon thread is in the bindings, without the GIL."""

import subprocess
import sys

import pytest

PROGRAM = """
import sys, threading, time
import numpy as np
import tilewright as tw

inside = threading.Event()

def linger(*_, **__):
    inside.set()
    while True:
        time.sleep(0.001)

def slow(method, **others):
    return type("Slow", (), {{method: linger, **others}})()

def repeat(call):
    call()
    inside.set()
    while True:
        call()

class SlowExit:
    # The thread must ask for the GIL after the shutdown has begun, and before the process ends.
    def __del__(self, sleep=time.sleep):
        sleep(0.3)

sys.modules["slow_exit"] = SlowExit()
x, w = np.ones((1, 64, 64, 64), np.float32), np.ones((64, 3, 3, 64), np.float32)
conv, total = tw.Conv2d(w), tw.Reduce("sum")
threading.Thread(target=lambda: {call}, daemon=True).start()
inside.wait()
"""

CALLS = {
    "running": "repeat(lambda: conv(x, threads=1))",
    "running on a pool": "repeat(lambda: conv(x, threads=2))",
    "planning": "repeat(lambda: tw.Conv2d(w).plan(x))",
    "copying the input": "repeat(lambda: total(x.T))",
    "copying the weights": "repeat(lambda: tw.FullyConnected(x.reshape(512, 512).T))",
    "__dlpack__": "total(slow('__dlpack__'))",
    "__dlpack__ of out": "total(x, out=slow('__dlpack__'))",
    "__array__": "total(slow('__array__'))",
    "__array__ of a bias": "tw.Conv2d(w, slow('__array__'))",
    "__index__ of an argument": "total(x, threads=slow('__index__'))",
    "__float__ of an argument": "tw.Conv2d(w, clamp=(slow('__float__'), None))",
    "a finalizer": "total(type('Owner', (), {'__array__': lambda *_, **__: x.view("
    "type('Slow', (np.ndarray,), {'__del__': linger}))})())",
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_exit_while_a_daemon_thread_is_in(call):
    program = [sys.executable, "-c", PROGRAM.format(call=call)]
    result = subprocess.run(program, capture_output=True, text=True, timeout=60, check=False)
    assert (result.returncode, result.stderr) == (0, "")
