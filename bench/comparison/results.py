"""Results, their JSON form, and the figures derived from them. A ratio above 1 is our win."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

from .footprint import Footprint
from .peers import PEERS


class Group(NamedTuple):
    family: str
    case_set: str
    isa: str
    threads: int


@dataclass(frozen=True)
class Result:
    family: str
    case_set: str
    isa: str
    threads: int
    case: str
    algorithm: str
    kernel: str
    workspace_bytes: int
    seconds: float
    limit_seconds: float | None
    peers: dict[str, float]
    forced: dict[str, float]
    missing: dict[str, str]
    baseline_seconds: float | None = None
    # The times of precisions below f32. Their RMS errors, and a quantized model's, are against f32.
    reduced: dict[str, float] = field(default_factory=dict)
    errors: dict[str, float] = field(default_factory=dict)
    # Only exported models have these.
    partitions: int | None = None
    host_difference: float | None = None
    footprints: dict[str, Footprint] = field(default_factory=dict)

    @property
    def group(self) -> Group:
        return Group(self.family, self.case_set, self.isa, self.threads)

    @property
    def is_whole_model(self) -> bool:
        return self.algorithm in ("provider", "delegate")

    @property
    def fastest(self) -> str | None:
        return min(self.peers, key=self.peers.__getitem__, default=None)

    @property
    def ratio(self) -> float | None:
        return self.peers[self.fastest] / self.seconds if self.fastest else None

    @property
    def direct_ratio(self) -> float | None:
        direct = [seconds for name, seconds in self.peers.items() if PEERS[name].direct]
        return min(direct) / self.seconds if direct and self.family.startswith("conv") else None

    @property
    def forced_ratio(self) -> float | None:
        return min(self.forced.values()) / self.seconds if self.forced else None

    @property
    def baseline_ratio(self) -> float | None:
        return self.baseline_seconds and self.baseline_seconds / self.seconds

    @property
    def limit_share(self) -> float | None:
        # Only the f32 peak is measured, and int8 products can run several times as fast.
        if self.family.startswith(("conv", "gemm")) and self.family.endswith("-s8"):
            return None
        return self.limit_seconds and self.limit_seconds / self.seconds


@dataclass
class Report:
    cpu: str
    versions: dict[str, str] = field(default_factory=dict)
    results: list[Result] = field(default_factory=list)

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")

    @staticmethod
    def load(paths: list[Path]) -> "Report":
        """Merges saved reports. A later file's groups replace the same groups of earlier ones."""
        saved = [json.loads(path.read_text()) for path in paths]
        if len({each["cpu"] for each in saved}) > 1:
            raise ValueError("the files were measured on different CPUs")
        versions: dict[str, str] = {}
        groups: dict[Group, list[Result]] = {}
        for each in saved:
            versions |= each["versions"]
            groups |= Report("", {}, [Result(**result) for result in each["results"]]).groups()
        return Report(saved[0]["cpu"], versions, [r for group in groups.values() for r in group])

    def groups(self) -> dict[Group, list[Result]]:
        groups: dict[Group, list[Result]] = {}
        for result in self.results:
            groups.setdefault(result.group, []).append(result)
        return groups

    def speed_up(self, result: Result) -> float | None:
        """Our gain over the same case on one thread."""
        wanted = result.group._replace(threads=1), result.case
        alone = [other.seconds for other in self.results if (other.group, other.case) == wanted]
        return alone[0] / result.seconds if alone and result.threads > 1 else None


def mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value]
    return geometric_mean(known) if known else None


def worst(values: Iterable[float | None]) -> float | None:
    return min((value for value in values if value), default=None)
