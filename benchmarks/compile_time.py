"""Measures compile times, in units of one Eigen matmul."""

import json
import os
import shlex
import statistics
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from builds import Build

RELEASE = ("-O3", "-DNDEBUG")
DEBUGGABLE = ("-O2", "-g")


@dataclass(frozen=True)
class Case:
    name: str
    source: str
    flags: tuple[str, ...]


def residual(depth: int, width: int = 64) -> Case:
    flags = (*DEBUGGABLE, f"-DDEPTH={depth}", f"-DWIDTH={width}")
    return Case(f"{depth} blocks of width {width}", "residual.cpp", flags)


UNIT = Case("Eigen matmul", "eigen_matmul.cpp", RELEASE)
CASES = [
    UNIT,
    Case("README program", "digits.cpp", RELEASE),
    Case("ResNet-18 inference", "resnet18.cpp", RELEASE),
    Case("WideResNet-16-4 training", "wide_resnet.cpp", RELEASE),
    *map(residual, (8, 16, 32, 64)),
    residual(8, 1024),
]


def commands(build: Path) -> dict[str, list[str]]:
    """CMake's command for each source, without its optimisation flags or its output file."""
    found = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = [word for word in shlex.split(entry["command"]) if word not in RELEASE]
        words[words.index("-o") + 1] = str(build / "compile_time.o")
        found[Path(entry["file"]).name] = words
    return found


def cost(command: list[str]) -> tuple[float, float]:
    """The CPU seconds and peak MiB of one command."""
    process = subprocess.Popen(command, env={**os.environ, "CCACHE_DISABLE": "1"})
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"failed: {shlex.join(command)}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def report(build: Build, round_count: int, march: str) -> None:
    build.configure()
    base = commands(build.folder)
    rounds = [
        {case: cost([*base[case.source], *case.flags, f"-march={march}"]) for case in CASES}
        for _ in range(round_count)
    ]
    seconds = {case: statistics.median(costs[case][0] for costs in rounds) for case in CASES}
    print(f"{'program':<26}{'seconds':>8}{'units':>7}{'MiB':>7}")
    for case in CASES:
        memory = max(costs[case][1] for costs in rounds)
        print(
            f"{case.name:<26}{seconds[case]:>8.1f}{seconds[case] / seconds[UNIT]:>7.2f}{memory:>7.0f}"
        )
    print(
        f"From 32 blocks to 64: {seconds[residual(64)] / seconds[residual(32)]:.2f} times as long"
    )
