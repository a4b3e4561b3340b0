"""Measures Tenon's speed beside its peers', its slowest calls, compile time or program size."""

import argparse
import json
import os
import subprocess
from dataclasses import asdict
from fnmatch import fnmatchcase
from pathlib import Path

import builds
import cases
import compile_time
import first_result
import ranks
import speed
import sweep
import tail
from problem import Case

CORES = len(os.sched_getaffinity(0))
TAIL_CALLS = 1_000_000


def argument_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="benchmarks/run",
        description=__doc__,
        epilog="cases: " + ", ".join(case.name for case in cases.CASES),
    )
    add = parser.add_argument
    a_case = "a name, or a pattern such as 'gemm_*'; with --compile-time, a source file"
    add("cases", nargs="*", metavar="CASE", help=a_case)
    add("--json", type=Path, metavar="FILE", help="also write the rows here")
    add("--threads", type=int, metavar="N", help="default: 1, and then 2 for the largest cases")
    add("--rounds", type=int, default=3, help="of --compile-time and --first-result (default: 3)")
    add("--calls", type=int, metavar="N", help=f"of --tail (default: {TAIL_CALLS:,})")
    # Eigen compiles several times slower for AVX-512, which would flatter every ratio.
    add("--march", default="x86-64-v3", help="of --compile-time (default: %(default)s)")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--sweep", action="store_true", help="time matmul and convolution over awkward sizes")
    add("--tail", action="store_true", help="time single calls of the audio cases")
    add("--swap", action="store_true", help="time swaps of weights, in models of several sizes")
    add("--compile-time", action="store_true", help="measure compile times")
    add("--first-result", action="store_true", help="time the import of ONNX models, and weigh it")
    add("--language", action="store_true", help="weigh a language model, and score its text")
    add("--ranks", action="store_true", help="time data-parallel training on two ranks, by MPI")
    add("--size", action="store_true", help="weigh a minimal inference program")
    return parser


def chosen(parser: argparse.ArgumentParser, known: list[Case], patterns: list[str]) -> list[Case]:
    found: dict[str, Case] = {}
    for pattern in patterns or ["*"]:
        matches = {case.name: case for case in known if fnmatchcase(case.name, pattern)}
        if not matches:
            parser.error(f"no case matches '{pattern}'; try {', '.join(c.name for c in known)}")
        found |= matches
    return list(found.values())


def report_speed(parser: argparse.ArgumentParser, options: argparse.Namespace) -> None:
    if options.threads is not None and not 1 <= options.threads <= CORES:
        parser.error(f"--threads must be from 1 to {CORES}, the number of cores")
    if options.json and (options.json.is_dir() or not options.json.parent.is_dir()):
        parser.error(f"--json: cannot write {options.json}")
    selected = chosen(parser, sweep.CASES if options.sweep else cases.CASES, options.cases)
    speed.build(selected)
    rows = speed.table(selected, options.threads or 1)
    threaded = [case for case in selected if case.name in cases.THREADED]
    if options.threads is None and threaded and CORES > 1:
        rows += speed.table(threaded, 2)
    if options.json:
        options.json.write_text(json.dumps([asdict(row) for row in rows], indent=2) + "\n")


def report_size() -> None:
    build = builds.for_tenon()
    build.make(["minimal"])
    size = build.file("minimal").stat().st_size
    print(f"A 16-64-64-4 inference program, by {build.name} and stripped: {size / 1024:.0f} KiB")


def report_swap() -> None:
    build = builds.for_tenon()
    build.make(["swap"])
    subprocess.run([build.file("swap")], check=True)


def main() -> None:
    parser = argument_parser()
    options = parser.parse_intermixed_args()
    if options.calls is not None and not (options.tail and options.calls >= 1):
        parser.error("--calls is for --tail, and must be at least 1")
    is_single = options.size or options.swap or options.language or options.ranks
    if not (options.tail or options.compile_time or options.first_result or is_single):
        report_speed(parser, options)
    elif options.json or options.threads is not None or (is_single and options.cases):
        parser.error("cases, --json and --threads are for measuring speed")
    elif options.tail:
        tail.report(chosen(parser, cases.AUDIO, options.cases), options.calls or TAIL_CALLS)
    elif options.size:
        report_size()
    elif options.swap:
        report_swap()
    elif options.ranks:
        ranks.report()
    elif options.language:
        import language  # here, since it loads llama.cpp

        language.report()
    elif options.rounds < 1:
        parser.error("--rounds must be at least 1")
    elif options.first_result:
        selected = chosen(parser, cases.IMPORTED, options.cases)
        speed.build(selected)
        first_result.report(selected, options.rounds)
    else:
        compile_time.report(builds.for_tenon(), options.rounds, options.march, options.cases)


if __name__ == "__main__":
    main()
