"""The time from an ONNX file to its first result, and the most memory that this takes."""

import multiprocessing
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import builds
from entrants import Stage, built, ort_native, tenon
from problem import Case


def mebibytes(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def measure(case: Case, is_tenon: bool) -> tuple[float, float]:
    """Milliseconds and mebibytes, in a new process, with both libraries loaded beforehand."""
    stage = Stage(1, builds.for_tenon(), ())
    problem = case.problem()
    built(stage.build, case.library)
    ort_native.environment()
    Path("/proc/self/clear_refs").write_text("5")  # the peak starts afresh
    before, start = mebibytes("VmRSS"), time.perf_counter()
    if is_tenon:
        tenon.plan("Tenon", case, problem, stage).run(1)
    else:
        next(ort_native.as_saved(problem, stage)).run(1)
    return (time.perf_counter() - start) * 1e3, mebibytes("VmHWM") - before


def report(cases: list[Case], rounds: int) -> None:
    print(f"{'':<20}{'Tenon, ms':>11}{'MiB':>7}{'ONNX Runtime, ms':>19}{'MiB':>7}")
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as worker:
        for case in cases:
            line = f"{case.name:<20}"
            for is_tenon, width in ((True, 11), (False, 19)):
                runs = [worker.submit(measure, case, is_tenon).result() for _ in range(rounds)]
                duration, peak = map(statistics.median, zip(*runs, strict=True))
                line += f"{duration:>{width}.1f}{peak:>7.1f}"
            print(line, flush=True)
