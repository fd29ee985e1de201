"""Regenerates the measured part of docs/performance.md, and its chart."""

import re
from collections import Counter

import matplotlib
from matplotlib.figure import Figure

from . import ROOT
from .results import Report, mean
from .tables import case_table, fast_table, summary_table, title

PAGE = ROOT / "docs/performance.md"
BEGIN, END = "<!-- compare:begin -->", "<!-- compare:end -->"


def markdown(report: Report) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in report.versions.items())
    parts = [f"Measured on {report.cpu} with {versions}.", summary_table(report)]
    if missing := Counter(peer for result in report.results for peer in result.missing):
        counts = ", ".join(f"{peer} from {count}" for peer, count in missing.items())
        parts.append(f"Missing: {counts} of the {len(report.results)} measurements.")
    for group, results in report.groups().items():
        headline = (group.family, group.case_set, group.threads) == ("conv3x3", "listed", 1)
        if headline or results[0].is_whole_model:
            if results[0].is_whole_model and "### Networks" not in parts:
                parts.append("### Networks")
            parts += [f"{title(group)}:", case_table(report, results)]
    parts.append("### The fast precision")
    for group, results in report.groups().items():
        if (group.case_set, group.threads) == ("listed", 1) and (fast := fast_table(results)):
            parts += [f"{title(group)}:", fast]
    return "\n\n".join(parts)


def chart(report: Report) -> Figure:
    """A bar for each family and a dot for each case, at the first ISA and fewest threads."""
    isa, threads = report.results[0].isa, min(result.threads for result in report.results)
    ratios: dict[str, list[float]] = {}
    for result in report.results:
        if (result.isa, result.threads) == (isa, threads) and result.ratio:
            ratios.setdefault(result.family, []).append(result.ratio)
    figure = Figure(figsize=(7.5, 1.3 + 0.3 * len(ratios)), layout="constrained")
    axes = figure.subplots()
    means = [mean(values) or 1 for values in ratios.values()]
    labels = [f"{family}  {m:.2f}x" for family, m in zip(ratios, means, strict=True)]
    axes.barh(labels, [m - 1 for m in means], left=1, color="#8fb8de", label="geometric mean")
    dots = [(ratio, row) for row, values in enumerate(ratios.values()) for ratio in values]
    axes.plot(*zip(*dots, strict=True), ".", color="#1b3a57", markersize=4, label="one case")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.use_sticky_edges = False
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_title("Tilewright's speed over the fastest peer of each case")
    axes.set_xlabel(f"{report.cpu}, {isa}, {threads} thread{'s' * (threads > 1)}")
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return figure


def update(report: Report) -> None:
    block = f"{BEGIN}\n{markdown(report)}\n{END}"
    page, found = re.subn(f"(?s){BEGIN}.*{END}", lambda _: block, PAGE.read_text())
    PAGE.write_text(page if found else f"{page}\n{block}\n")
    # Text stays text and ids are fixed, so the file is small and changes only with the figures.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "compare"}):
        chart(report).savefig(PAGE.with_suffix(".svg"), metadata={"Date": None})
