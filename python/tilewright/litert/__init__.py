"""Tilewright as a delegate of LiteRT."""

from pathlib import Path

from ai_edge_litert.interpreter import Delegate, load_delegate

__all__ = ["delegate", "library_path"]


def library_path() -> str:
    """The delegate's shared library, which C++ programs load as an external delegate."""
    return str(Path(__file__).with_name("libtilewright_litert.so"))


def delegate(threads: int | None = None, precision: str = "full") -> Delegate:
    """For an interpreter's `experimental_delegates`. By default it has that one's `num_threads`."""
    options = {"precision": precision} | ({} if threads is None else {"threads": str(threads)})
    return load_delegate(library_path(), options)
