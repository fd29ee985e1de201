"""Exports a model again only when it, or the code that makes it, has changed."""

import hashlib
import subprocess
import sys
from pathlib import Path

from .. import ROOT
from . import Model

PYTHON = ROOT / "build/compare/exporter/bin/python"
LOG = ROOT / "build/compare/exporter.log"
SOURCES = "architectures.py", "encoders.py", "export.py", "piper.py", "weights.py"


def recipe(model: Model) -> str:
    code = b"".join(Path(__file__).with_name(name).read_bytes() for name in SOURCES)
    return f"{model} {hashlib.sha256(code).hexdigest()}\n"


def stamp(model: Model) -> Path:
    return model.path.with_suffix(".recipe")


def mark_current(model: Model) -> None:
    stamp(model).write_text(recipe(model))


def is_current(model: Model) -> bool:
    files = model.path, model.inputs_path, stamp(model)
    return all(file.exists() for file in files) and stamp(model).read_text() == recipe(model)


def update(models: list[Model]) -> None:
    if not (stale := [model.name for model in models if not is_current(model)]):
        return
    if not PYTHON.exists():
        raise ValueError("exporting the models needs micromamba, mamba or conda")
    print(f"Exporting {', '.join(stale)}.", file=sys.stderr)
    with LOG.open("w") as log:
        command = [str(PYTHON), "-m", f"{__package__}.export", *stale]
        if subprocess.run(command, stdout=log, stderr=log, check=False).returncode:
            raise ValueError(f"a model could not be exported; see {LOG.relative_to(ROOT)}")
