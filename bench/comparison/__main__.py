"""Times Tilewright beside other CPU inference libraries. A ratio above 1 means it is faster."""

import os
import subprocess
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from random import Random

from . import ROOT, footprint, machine, networks
from .contest import LOG, LibraryError, Worker, compete
from .families import FAMILIES
from .models import BY_NAME, cache
from .operators import Delegated, Exported, Move, Network, Operator, Problem, tensor_bytes
from .peers import AVX2_CAP, BASELINE, FAST, HOST, MEMCPY, OURS, PEERS, REDUCED
from .results import Group, Report, Result
from .tables import case_table, fast_table, missing_lines, summary_table, title

LACKING = "NotImplementedError: "  # A peer that has no such operator at all is not missing.


def positive(text: str) -> int:
    if int(text) < 1:
        raise ArgumentTypeError("must be at least 1")
    return int(text)


def package_folder(text: str) -> Path:
    # Otherwise the installed package would be imported, and would race itself.
    if not Path(text, "tilewright/__init__.py").exists():
        raise ArgumentTypeError(f"{text} holds no tilewright package")
    return Path(text).resolve()


def parse_arguments() -> Namespace:
    parser = ArgumentParser("bench/compare", description=__doc__)
    add = parser.add_argument
    add(
        "--family",
        nargs="+",
        choices=FAMILIES,
        metavar="NAME",
        help=f"any of {', '.join(FAMILIES)} (default: all but held-out)",
    )
    add(
        "--model",
        nargs="+",
        choices=BY_NAME,
        default=[*BY_NAME],
        metavar="NAME",
        help="of the families of exported models, run only these",
    )
    lists = {"--peers": [*PEERS], "--set": ["listed", "seeded"]}
    for flag, choices in lists.items():
        names = f"any of {', '.join(choices)} (default: all)"
        count = "*" if flag == "--peers" else "+"
        add(flag, nargs=count, choices=choices, default=choices, metavar="NAME", help=names)
    add(
        "--baseline",
        type=package_folder,
        metavar="DIR",
        help="also time the build of Tilewright whose Python package is in this folder",
    )
    add("--seed", type=int, default=1, help="draws the seeded set (default: 1)")
    add("--threads", nargs="+", type=positive, default=[1, 2], metavar="N", help="default: 1 2")
    add("--isa", nargs="+", choices=["native", "avx2"], default=["native"], help="default: native")
    add(
        "--forced",
        nargs="+",
        default=[],
        metavar="NAME",
        help="also time these algorithms of ours; `defaults` does not say that weights are warm",
    )
    add("--rounds", type=positive, default=4, help="turns of each library per case (default: 4)")
    add("--no-footprint", action="store_true", help="skip the models' memory and start-up")
    add("--json", type=Path, metavar="FILE", help="save the results")
    add("--load", nargs="+", type=Path, metavar="FILE", help="read saved results; time nothing")
    add("--update-docs", action="store_true", help="regenerate docs/performance.md and .svg")
    add(
        "--no-install",
        action="store_true",
        help="time the package that is installed or on PYTHONPATH",
    )
    profiler = ROOT / "build/release/tw-profile"
    add("--profiler", type=Path, default=profiler, metavar="FILE", help="the tw-profile binary")
    arguments = parser.parse_args()
    usual = [name for name, family in FAMILIES.items() if family.by_default or arguments.load]
    arguments.family = arguments.family or usual
    return arguments


def install() -> None:
    for command in (
        [sys.executable, "-m", "pip", "install", "--quiet", "."],
        ["cmake", "--preset", "release"],
        ["cmake", "--build", "--preset", "release", "--target", "tw-profile"],
    ):
        subprocess.run(command, cwd=ROOT, stdout=sys.stderr, check=True)


@dataclass(frozen=True)
class Setting:
    """The workers and hardware limits of one ISA and thread count."""

    isa: str
    threads: int
    workers: list[Worker]
    limits: machine.Limits | None


def set_up(arguments: Namespace, capped: bool, threads: int, stack: ExitStack) -> Setting:
    environment = {key: value for key, value in os.environ.items() if key not in AVX2_CAP}
    environment |= AVX2_CAP if capped else {}
    names = [OURS, *(name for name in arguments.peers if PEERS[name].cappable or not capped)]
    names += [name for name, library in REDUCED.items() if library in names]
    names += [f"{OURS}:{algorithm}" for algorithm in arguments.forced]
    names += [MEMCPY] * (threads == 1)
    workers = [stack.enter_context(closing(Worker(name, threads, environment))) for name in names]
    if arguments.baseline:
        paths = {"PYTHONPATH": os.pathsep.join(map(str, (arguments.baseline, ROOT / "bench")))}
        workers.append(stack.enter_context(closing(Worker(BASELINE, threads, environment | paths))))
    isa, limits = workers[0].call("constant", "ISA"), None
    if arguments.profiler.exists():
        limits = machine.Limits.measure(arguments.profiler.resolve(), threads, environment)
    else:
        print(f"No hardware limits: {arguments.profiler} is not built.", file=sys.stderr)
    return Setting(isa, threads, workers, limits)


def print_group(report: Report, group: Group, results: list[Result]) -> None:
    print(title(group), case_table(report, results), *missing_lines(results), sep="\n", end="\n\n")
    if fast := fast_table(results):
        print(f"{title(group)}, fast precision", fast, sep="\n", end="\n\n")
    sys.stdout.flush()


def takes_part(name: str, family: str, op: Operator) -> bool:
    if name in REDUCED and not FAMILIES[family].times_reduced:
        return False
    if isinstance(op, Exported):
        return REDUCED.get(name, name) in (OURS, BASELINE, HOST, "openvino")
    if isinstance(op, Delegated):
        return name in (OURS, "xnnpack")
    return name != MEMCPY or isinstance(op, Move)


def measure(arguments: Namespace, settings: list[Setting], report: Report) -> bool:
    """Adds to the report. Returns whether we ran every case and another library agreed on each."""
    sound = True
    for family, which in product(arguments.family, arguments.set):
        case_set, cases = which, FAMILIES[family].listed
        if which == "seeded":
            case_set = f"seed {arguments.seed}"
            cases = FAMILIES[family].seeded(Random(f"{family} {arguments.seed}"))
        cases = [
            networks.write(op, arguments.profiler) if isinstance(op, Network) else op
            for op in cases
            if not isinstance(op, Exported) or op.name in arguments.model
        ]
        cache.update([BY_NAME[op.name] for op in cases if isinstance(op, Exported)])
        # A case's thread counts run back to back, so that drift does not enter the speed-up.
        for op, setting in product(cases, settings):
            group = Group(family, case_set, setting.isa, setting.threads)
            workers = [w for w in setting.workers if takes_part(w.name, family, op)]
            outcome = compete(workers, Problem.random(op), arguments.rounds)
            peers = {name: s for name, s in outcome.seconds.items() if name in PEERS}
            missing = {name: why for name, why in outcome.missing.items() if why != LACKING}
            baseline_seconds = outcome.seconds.get(BASELINE)
            # Without peers, nothing can confirm a case that the baseline lacks.
            nobody_to_ask = not arguments.peers and not missing
            sound &= bool(outcome.plan and (peers or baseline_seconds or nobody_to_ask))
            if not (plan := outcome.plan):
                print(f"FAILED: {title(group)}, {op}: {outcome.missing[OURS]}", file=sys.stderr)
                continue
            limits = None if isinstance(op, Network | Exported) else setting.limits
            limit = limits.seconds(plan.multiply_adds, tensor_bytes(op)) if limits else None
            result = Result(
                *group,
                case=str(op),
                algorithm=plan.algorithm,
                kernel=plan.kernel,
                workspace_bytes=plan.workspace_bytes,
                seconds=outcome.seconds[OURS],
                limit_seconds=outcome.seconds.get(MEMCPY, limit),
                peers=peers,
                forced={
                    name: s for name, s in outcome.seconds.items() if ":" in name and name != FAST
                },
                missing=missing,
                baseline_seconds=baseline_seconds,
                reduced={name: outcome.seconds[name] for name in REDUCED if name in outcome.errors},
                errors=outcome.errors,
                partitions=plan.partitions,
                host_difference=outcome.host_difference,
                footprints=footprint.measure(
                    BY_NAME[op.name], setting.threads, workers[0].environment
                )
                if isinstance(op, Exported) and not arguments.no_footprint
                else {},
            )
            report.results.append(result)
        for group, results in report.groups().items():
            if group[:2] == (family, case_set):
                print_group(report, group, results)
        if arguments.json:
            report.save(arguments.json)  # As we go, so that an interrupted run is not lost.
    return sound


def run(arguments: Namespace) -> tuple[Report, bool]:
    if not arguments.no_install:
        install()
    LOG.write_text("")
    # Without AVX-512 the cap changes nothing, so there is one run and every peer counts.
    caps = sorted({isa == "avx2" and machine.has_avx512() for isa in arguments.isa})
    counts = sorted(set(arguments.threads))
    report = Report(machine.cpu_name())
    with ExitStack() as stack:
        settings = [set_up(arguments, cap, count, stack) for cap, count in product(caps, counts)]
        for worker in (worker for setting in settings for worker in setting.workers):
            with suppress(LibraryError):  # Each case will report it.
                report.versions[worker.name.split(":")[0]] = worker.call("constant", "VERSION")
        return report, measure(arguments, settings, report)


def main() -> bool:
    arguments = parse_arguments()
    if arguments.load:
        report, sound = Report.load(arguments.load), True
        report.results = [
            result
            for result in report.results
            if result.family in arguments.family
            and (result.partitions is None or result.case in arguments.model)
            and ("listed" if result.case_set == "listed" else "seeded") in arguments.set
        ]
        for group, results in report.groups().items():
            print_group(report, group, results)
        if arguments.json:
            report.save(arguments.json)
    else:
        report, sound = run(arguments)
    if not report.results:
        raise ValueError("there are no results")
    print(summary_table(report))
    if arguments.update_docs:
        from . import docs  # Matplotlib is slow to import.

        docs.update(report)
    return sound


if __name__ == "__main__":
    try:
        sys.exit(0 if main() else "bench/compare: a case failed, or no peer confirmed its output")
    except (LibraryError, OSError, ValueError, subprocess.CalledProcessError) as error:
        sys.exit(f"bench/compare: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
