"""Times Tilewright beside other CPU inference libraries. Run it through bench/compare."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
