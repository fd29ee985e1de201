"""Writes a source for each template and ISA, the kernel table, and their list for CMake."""

import argparse
import subprocess
from collections import defaultdict
from pathlib import Path

import jinja2

from . import shuffle, winograd
from .manifest import Kernel, read_isas, read_kernels

REPOSITORY = Path(__file__).resolve().parents[2]
ELEMENTS = {"f32": "float", "f16": "F16", "s8": "int8_t", "u8": "uint8_t"}
ELEMENTS |= {"s16": "int16_t", "s32": "int32_t"}


def render(kernels: list[Kernel]) -> dict[str, str]:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([REPOSITORY / "ukernels", Path(__file__).parent]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals.update(shuffle=shuffle, winograd=winograd, elements=ELEMENTS)

    def body(kernel: Kernel) -> str:
        template = environment.get_template(f"{kernel.family}/{kernel.template}.cc.j2")
        return template.render(kernel.parameters, isa=kernel.isa, lanes=kernel.isa.lanes)

    sources: dict[str, list[Kernel]] = defaultdict(list)
    records: dict[str, list[Kernel]] = defaultdict(list)
    for kernel in kernels:
        sources[f"{kernel.family}_{kernel.template}_{kernel.isa.name}.cc"].append(kernel)
        records[kernel.record].append(kernel)

    source = environment.get_template("source.cc.j2")
    files = {name: source.render(kernels=rows, body=body) for name, rows in sources.items()}
    for name in ("kernel_table.h", "kernel_table.cc", "kernels.cmake"):
        files[name] = environment.get_template(f"{name}.j2").render(
            kernels=kernels, sources=sources, records=records
        )
    return files


def main() -> None:
    parser = argparse.ArgumentParser(prog="ukgen", description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--format", action="store_true", help="run clang-format on the sources")
    options = parser.parse_args()

    root = REPOSITORY / "ukernels"
    kernels = read_kernels(root, read_isas(root))
    options.output.mkdir(parents=True, exist_ok=True)
    for name, text in render(kernels).items():
        if options.format and name.endswith((".cc", ".h")):
            command = ["clang-format", f"--assume-filename={root / name}"]
            text = subprocess.check_output(command, input=text, text=True)
        path = options.output / name
        if not path.exists() or path.read_text() != text:  # an untouched file is not recompiled
            path.write_text(text)


if __name__ == "__main__":
    main()
