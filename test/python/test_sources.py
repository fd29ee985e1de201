"""The shape of the source tree."""

import re
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_no_folders_include_each_other():
    includes = defaultdict(set)
    for source in [*ROOT.glob("src/**/*.h"), *ROOT.glob("src/**/*.cc")]:
        folder = source.parent.relative_to(ROOT)
        headers = re.findall(r'#include "(src/.*)"', source.read_text())
        includes[folder] |= {Path(header).parent for header in headers} - {folder}
    order = list(TopologicalSorter(includes).static_order())
    assert order[0] == Path("src/runtime")
    assert all(Path("src/api") not in included for included in includes.values())
