"""Times Tenon beside a peer, in alternating rounds, once their results agree. Start it by `run`."""

import argparse
import ctypes
import json
import math
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

ROUNDS = 41
SECONDS_PER_ROUND = 0.02

Array = Any  # a NumPy array
Action = Callable[[], object]


@dataclass
class Contest:
    """Two ways to do one thing, and the arrays in which each leaves its result."""

    peer: str
    run_tenon: Action
    run_peer: Action
    tenon_result: Array
    peer_result: Array


@dataclass
class Row:
    name: str
    threads: int
    tenon_us: float
    peer: str
    peer_us: float
    ratio: float


def uniform(*shape: int, limit: float = 1) -> Array:
    """Seeded floats in [-limit, limit), aligned to a cache line."""
    count = math.prod(shape)
    memory = np.empty(count + 16, np.float32)
    array = memory[-memory.ctypes.data % 64 // 4 :][:count].reshape(shape)
    array[...] = np.random.default_rng(count).uniform(-limit, limit, shape)
    return array


def call(function: Any, *arguments: Any) -> Action:
    """A C function bound to its arguments, with arrays passed as pointers that keep them alive."""
    converted = (
        a.ctypes.data_as(ctypes.c_void_p) if isinstance(a, np.ndarray) else a for a in arguments
    )
    return partial(function, *converted)


def against_eigen(kernel: str, shape: tuple[int, ...], cases: ctypes.CDLL) -> Contest:
    x, ours, theirs = uniform(*shape, limit=3), uniform(*shape), uniform(*shape, limit=2)
    return Contest(
        "Eigen",
        call(cases[f"tenon_{kernel}"], x, ours),
        call(cases[f"eigen_{kernel}"], x, theirs),
        ours,
        theirs,
    )


def gemm(cases: ctypes.CDLL) -> Contest:
    m, k, n = 128, 784, 256
    a, b, ours, theirs = uniform(m, k), uniform(k, n), uniform(m, n), uniform(m, n, limit=2)
    # Looked up in the library itself, since PyTorch brings another BLAS with the same names.
    sgemm = ctypes.CDLL(f"{sys.prefix}/lib/libopenblas.so.0").cblas_sgemm
    row_major, plain, one, zero = 101, 111, ctypes.c_float(1), ctypes.c_float(0)
    peer = call(sgemm, row_major, plain, plain, m, n, k, one, a, k, b, n, zero, theirs, n)
    return Contest("OpenBLAS", call(cases.tenon_gemm, a, b, ours), peer, ours, theirs)


def mlp_step(cases: ctypes.CDLL) -> Contest:
    nn = torch.nn
    net = nn.Sequential(
        nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 128), nn.ReLU(), nn.Linear(128, 10)
    )
    for name, weights in net.state_dict().items():
        call(
            cases.tenon_mlp_set, name.encode(), weights.numpy(), ctypes.c_size_t(weights.numel())
        )()
    images, labels = (
        uniform(128, 784),
        np.random.default_rng(0).integers(10, size=128, dtype=np.int32),
    )
    x, y = torch.from_numpy(images), torch.from_numpy(labels).long()
    optimizer = torch.optim.Adam(net.parameters(), fused=True)
    ours, theirs = uniform(1), uniform(1, limit=2)

    def step() -> None:
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(net(x), y)
        loss.backward()
        optimizer.step()
        theirs[0] = loss.item()

    return Contest("PyTorch", call(cases.tenon_mlp_step, images, labels, ours), step, ours, theirs)


def against_typed(model: str, shape: tuple[int, ...], results: int, cases: ctypes.CDLL) -> Contest:
    """A graph loaded from JSON beside the typed plan it was saved from. A step gives one loss."""
    feeds = [uniform(*shape)]
    if model.endswith("_step"):
        feeds.append(np.random.default_rng(0).integers(10, size=shape[0], dtype=np.int32))
    loaded, typed = uniform(results), uniform(results, limit=2)
    run = cases[f"graph_{model}"]
    return Contest(
        "typed", call(run, 1, loaded, *feeds), call(run, 0, typed, *feeds), loaded, typed
    )


CASES: dict[str, Callable[[ctypes.CDLL], Contest]] = {
    "gelu_1m": partial(against_eigen, "gelu", (1 << 20,)),
    "softmax": partial(against_eigen, "softmax", (256, 1024)),
    "gemm_128x784x256": gemm,
    "mlp_step": mlp_step,
    "graph_mlp_step": partial(against_typed, "mlp_step", (128, 784), 1),
    "graph_cnn_step": partial(against_typed, "cnn_step", (100, 1, 28, 28), 1),
    "graph_resnet18": partial(against_typed, "resnet18", (1, 3, 224, 224), 1000),
}


def seconds_per_call(action: Action, calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        action()
    return (time.perf_counter() - start) / calls


def measure(name: str, contest: Contest) -> Row:
    # Several calls, so that a training step is checked through its updates too.
    for _ in range(5):
        contest.run_tenon()
        contest.run_peer()
        error = (
            np.abs(contest.tenon_result - contest.peer_result).max()
            / np.abs(contest.peer_result).max()
        )
        if not error < 1e-4:
            sys.exit(f"{name}: Tenon and {contest.peer} differ by {error:.1e}")
    calls = math.ceil(SECONDS_PER_ROUND / seconds_per_call(contest.run_peer, 3))
    rounds = [
        (seconds_per_call(contest.run_tenon, calls), seconds_per_call(contest.run_peer, calls))
        for _ in range(ROUNDS)
    ]
    ours, theirs = (statistics.median(times) * 1e6 for times in zip(*rounds, strict=True))
    return Row(name, 1, ours, contest.peer, theirs, theirs / ours)


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks/run", description=__doc__)
    parser.add_argument("library", help=argparse.SUPPRESS)
    parser.add_argument(
        "cases", nargs="*", choices=list(CASES), metavar="CASE", help=", ".join(CASES)
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the rows here")
    options = parser.parse_intermixed_args()
    torch.manual_seed(0)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    cases = ctypes.CDLL(options.library)

    rows = []
    print(f"{'case':<18}{'Tenon, us':>10}  {'peer':<9}{'peer, us':>10}{'ratio':>7}")
    for name in options.cases or CASES:
        row = measure(name, CASES[name](cases))
        print(
            f"{name:<18}{row.tenon_us:>10.1f}  {row.peer:<9}{row.peer_us:>10.1f}{row.ratio:>7.2f}"
        )
        rows.append(asdict(row))
    if options.json:
        options.json.write_text(json.dumps(rows, indent=2) + "\n")


if __name__ == "__main__":
    main()
