"""Reads the list of ISAs and each family's manifest into one row for each kernel."""

import itertools
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Isa:
    name: str
    flags: list[str]
    lanes: int
    complete: bool = True
    multiplies_by_lane: bool = False


@dataclass(frozen=True)
class Kernel:
    name: str
    family: str
    template: str
    record: str
    isa: Isa
    parameters: dict[str, Any]


def read_isas(root: Path) -> dict[str, Isa]:
    tables = tomllib.loads((root / "isa/isas.toml").read_text("utf-8-sig"))
    return {name: Isa(name, **table) for name, table in tables.items()}


def combinations(row: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """A list in a row stands for one kernel for each of its values."""
    choices = [value if isinstance(value, list) else [value] for value in row.values()]
    for values in itertools.product(*choices):
        yield dict(zip(row, values, strict=True))


def read_family(manifest: Path, isas: dict[str, Isa]) -> Iterator[Kernel]:
    everywhere = {"isa": [isa.name for isa in isas.values() if isa.complete]}
    for template, table in tomllib.loads(manifest.read_text("utf-8-sig")).items():
        excluded = [each for row in table.get("except", []) for each in combinations(row)]
        for row in table["rows"]:
            for parameters in combinations(everywhere | table.get("defaults", {}) | row):
                if any(unwanted.items() <= parameters.items() for unwanted in excluded):
                    continue
                isa = isas[parameters.pop("isa")]
                name = f"{table['name'].format(**parameters)}_{isa.name}"
                family = manifest.parent.name
                yield Kernel(name, family, template, table["record"], isa, parameters)


def read_kernels(root: Path, isas: dict[str, Isa]) -> list[Kernel]:
    kernels: dict[str, Kernel] = {}
    for manifest in sorted(root.glob("*/manifest.toml")):
        try:
            for kernel in read_family(manifest, isas):
                if kernels.setdefault(kernel.name, kernel) is not kernel:
                    raise SystemExit(f"{manifest}: two rows are named {kernel.name}")
        except KeyError as key:
            raise SystemExit(f"{manifest}: {key} is missing or unknown") from None
        except tomllib.TOMLDecodeError as error:
            raise SystemExit(f"{manifest}: {error}") from None
    return list(kernels.values())
