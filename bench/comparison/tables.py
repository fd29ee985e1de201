"""Results as Markdown tables, padded so that they read well on a terminal too."""

from collections import Counter
from collections.abc import Sequence

from tabulate import tabulate

from .peers import FAST, HOST, OPENVINO_DEFAULT, OURS, PEERS, REDUCED
from .results import Group, Report, Result, mean, worst

FIGURES = ["vs fastest", "vs baseline", "vs direct", "of limit", "vs 1 thread", "vs best forced"]


def figures(report: Report, results: list[Result]) -> list[Sequence[float | None]]:
    return [
        (
            r.ratio,
            r.baseline_ratio,
            r.direct_ratio,
            r.limit_share,
            report.speed_up(r),
            r.forced_ratio,
        )
        for r in results
    ]


def times(ratio: float | None) -> str:
    return f"{ratio:.2f}x" if ratio else ""


def cells(values: Sequence[float | None]) -> list[str]:
    return [
        f"{value:.0%}" if value and figure == "of limit" else times(value)
        for figure, value in zip(FIGURES, values, strict=True)
    ]


def table(headers: list[str], rows: list[list[str]]) -> str:
    """Leaves out empty columns."""
    columns = {h: column for h, *column in zip(headers, *rows, strict=True) if any(column)}
    align = [
        "right" if any(c[:1].isdigit() for c in column) else "left" for column in columns.values()
    ]
    return str(
        tabulate(columns, "keys", "pipe", disable_numparse=True, colalign=["left", *align[1:]])
    )


def title(group: Group) -> str:
    threads = "1 thread" if group.threads == 1 else f"{group.threads} threads"
    return f"{group.family}, {group.case_set}, {group.isa}, {threads}"


def model_ratios(result: Result) -> dict[str, float | None]:
    others = {
        "baseline": result.baseline_seconds,
        **{peer: result.peers.get(peer) for peer in PEERS},
        "fastest peer": min(result.peers.values(), default=None),
        "openvino default": result.reduced.get(OPENVINO_DEFAULT),
    }
    return {f"vs {name}": seconds and seconds / result.seconds for name, seconds in others.items()}


def footprint_ratios(result: Result) -> dict[str, float | None]:
    """Unlike the ratios of speed, these are better the lower they are."""
    ours, host = (result.footprints.get(side, {}) for side in ("ours", "host"))
    pairs = {
        "memory / host's": (ours.get("peak_bytes"), host.get("peak_bytes")),
        "start / host's": (ours.get("start_seconds"), host.get("start_seconds")),
        "new sizes / host's": (ours.get("new_seconds"), host.get("new_seconds")),
        "new sizes / repeated": (ours.get("new_seconds"), ours.get("repeated_seconds")),
    }
    return {name: a / b if a and b else None for name, (a, b) in pairs.items()}


def model_table(results: list[Result]) -> str:
    ratios = [model_ratios(result) | footprint_ratios(result) for result in results]
    rows = [
        [
            r.case,
            f"{r.seconds * 1e3:.2f}",
            *map(times, row.values()),
            "" if r.partitions is None else str(r.partitions),
            "" if r.host_difference is None else f"{r.host_difference:.1e}",
            *(f"{r.errors[name]:.1e}" if name in r.errors else "" for name in (OURS, HOST)),
        ]
        for r, row in zip(results, ratios, strict=True)
    ]
    means = [times(mean(row[name] for row in ratios)) for name in ratios[0]]
    rows.append(["geometric mean", "", *means, "", "", "", ""])
    return table(
        ["model", "ms", *ratios[0], "partitions", "difference", "error", "host's error"], rows
    )


def fast_table(results: list[Result]) -> str:
    """Empty if the fast precision was not timed. Errors are RMS, against our full precision."""
    results = [r for r in results if FAST in r.reduced]
    if not results:
        return ""
    rivals = [{"full": r.seconds, **r.forced, **r.reduced} for r in results]
    names = [*dict.fromkeys(name for each in rivals for name in each if name != FAST)]
    ratios = [[each.get(name, 0) / each[FAST] for name in names] for each in rivals]
    rows = [
        [
            r.case,
            f"{r.reduced[FAST] * 1e3:.3g}",
            *map(times, row),
            *(f"{r.errors[name]:.1e}" if name in r.errors else "" for name in REDUCED),
        ]
        for r, row in zip(results, ratios, strict=True)
    ]
    for label, combine in ("geometric mean", mean), ("worst", worst):
        combined = (times(combine(column)) for column in zip(*ratios, strict=True))
        rows.append([label, "", *combined, *[""] * len(REDUCED)])
    headers = [f"vs {name}" for name in names] + [f"{name}'s error" for name in REDUCED]
    short = [header.replace("tilewright:", "").replace("_", " ") for header in headers]
    return table(["case", "ms", *short], rows)


def case_table(report: Report, results: list[Result]) -> str:
    if results[0].is_whole_model:
        return model_table(results)
    values, rows = figures(report, results), []
    for r, row in zip(results, values, strict=True):
        peer = [r.fastest, f"{r.peers[r.fastest] * 1e6:.1f}"] if r.fastest else ["", ""]
        ours = r.algorithm, f"{r.workspace_bytes / 1024:.0f}", f"{r.seconds * 1e6:.1f}"
        rows.append([r.case, *ours, *peer, *cells(row)])
    for label, combine in ("geometric mean", mean), ("worst", worst):
        combined = [combine(column) for column in zip(*values, strict=True)]
        rows.append([label, "", "", "", "", "", *cells(combined)])
    headers = ["case", "algorithm", "workspace KiB", "µs", "fastest peer", "its µs"]
    return table(headers + FIGURES, rows)


def summary_row(report: Report, group: Group, results: list[Result]) -> list[str]:
    columns = list(zip(*figures(report, results), strict=True))
    fastest, baseline, *others = cells([mean(column) for column in columns])
    ratios = fastest, times(worst(columns[0])), baseline, times(worst(columns[1]))
    winner = Counter(r.fastest or "" for r in results).most_common(1)[0][0]
    return [*map(str, group), *ratios, *others, winner]


def summary_table(report: Report) -> str:
    rows = []
    for group, results in report.groups().items():
        rows.append(summary_row(report, group, results))
        if results[0].is_whole_model:  # A mean would hide one model that has become slower.
            raced = [r for r in results if r.baseline_ratio]
            rows += [summary_row(report, group._replace(family=r.case), [r]) for r in raced]
    ratios = FIGURES[0], "worst", FIGURES[1], "worst vs baseline", *FIGURES[2:]
    return table(["family", "set", "ISA", "threads", *ratios, "most often fastest peer"], rows)


def missing_lines(results: list[Result]) -> list[str]:
    cases: dict[tuple[str, str], list[str]] = {}
    for result in results:
        for peer_and_reason in result.missing.items():
            cases.setdefault(peer_and_reason, []).append(result.case)
    return [
        f"missing: {peer} ({reason}) on "
        + ("every case" if len(found) == len(results) else ", ".join(found))
        for (peer, reason), found in cases.items()
    ]
