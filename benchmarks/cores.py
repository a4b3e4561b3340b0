"""Lets several libraries' thread pools take turns on the same cores."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


def other_threads() -> Iterator[tuple[int, str, bool]]:
    """The id and name of each, and whether it is running."""
    for task in Path("/proc/self/task").iterdir():
        if int(task.name) != threading.get_native_id():
            with suppress(FileNotFoundError, ProcessLookupError):  # it has ended
                name, _, fields = (task / "stat").read_text().rpartition(") ")
                yield int(task.name), name, fields.startswith("R")


def wait_for_idle_threads() -> None:
    """A pool's threads spin for a while after their work, and would take cores from the next."""
    deadline = time.monotonic() + 10
    while any(is_running for _, _, is_running in other_threads()):
        if time.monotonic() > deadline:
            sys.exit("benchmarks/run: some library's threads never sleep; is OMP_WAIT_POLICY set?")
        time.sleep(0.001)


def confine(own: set[int], others: set[int]) -> None:
    os.sched_setaffinity(0, own)
    for thread, name, _ in other_threads():
        if "XLA" not in name:  # its caller only waits, so its pool has a thread for every core
            with suppress(ProcessLookupError):
                os.sched_setaffinity(thread, others)


@contextmanager
def workers_apart() -> Iterator[None]:
    """Keeps the pools' threads off the caller's core. Linux may wake one there, and then take longer
    than a turn to move it."""
    cores = os.sched_getaffinity(0)
    own = {min(cores)}
    confine(own, cores - own or own)
    try:
        yield
    finally:
        confine(cores, cores)


def seconds_used_by_others() -> float:
    """Of this process's cores, by other processes and by the hypervisor, from an arbitrary start."""
    names = {f"cpu{core}" for core in os.sched_getaffinity(0)}
    ticks = 0
    for name, *fields in map(str.split, Path("/proc/stat").read_text().splitlines()):
        if name in names:
            user, nice, system, _idle, _waiting, *interruptions = map(int, fields[:8])
            ticks += user + nice + system + sum(interruptions)
    return ticks / os.sysconf("SC_CLK_TCK") - time.process_time()


@contextmanager
def warning_if_disturbed(name: str) -> Iterator[None]:
    start, before = time.monotonic(), seconds_used_by_others()
    yield
    share = (seconds_used_by_others() - before) / (time.monotonic() - start)
    if share > 0.1:
        print(f"{name}: unreliable, as other work took {share:.0%} of a core", file=sys.stderr)
