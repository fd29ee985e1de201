"""What this machine is, and the least time in which it could run a case."""

import json
import platform
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np


def cpu_field(name: str) -> str:
    found = re.search(rf"^{name}\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return found[1] if found else ""


def cpu_name() -> str:
    if not (name := cpu_field("model name")):
        return platform.machine()
    # Virtual machines often hide the model from the name.
    return f"{name} (family {cpu_field('cpu family')}, model {cpu_field('model')})"


def has_avx512() -> bool:
    return "avx512f" in cpu_field("flags").split()


@dataclass(frozen=True)
class Limits:
    peak_flops: float
    bandwidth: list[dict[str, float]]

    @staticmethod
    def measure(profiler: Path, threads: int, environment: dict[str, str]) -> "Limits":
        command = [str(profiler), "limits", "--threads", str(threads), "--json"]
        found = json.loads(subprocess.check_output(command, env=environment))
        return Limits(found["peak_flops"], found["bandwidth"])

    def seconds(self, multiply_adds: float, tensor_bytes: int) -> float:
        sizes = np.log([point["bytes"] for point in self.bandwidth])
        rates = [max(point["read"], point["copy"]) for point in self.bandwidth]
        rate = float(np.interp(np.log(tensor_bytes), sizes, rates))
        return max(2 * multiply_adds / self.peak_flops, tensor_bytes / rate)
