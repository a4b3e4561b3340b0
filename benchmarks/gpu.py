"""Times Tenon beside PyTorch on one GPU, once their results agree. Start it by `benchmarks/gpu`."""

import argparse
import copy
import ctypes
import json
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import nn

ROUNDS = 15
SECONDS_PER_ROUND = 0.03

Tensor = Any
Module = Any
Action = Callable[[], object]


@dataclass
class Row:
    name: str
    tenon_us: float
    peer: str
    peer_us: float
    ratio: float


class Tenon:
    """One case of gpu_cases.cpp, with the weights of `model`."""

    def __init__(self, options: argparse.Namespace, name: str, model: Module, tf32: bool) -> None:
        self.library = ctypes.CDLL(options.library)
        self.library.tenon_open.restype = ctypes.c_void_p
        self.library.tenon_explain.restype = ctypes.c_char_p
        self.library.tenon_run.restype = ctypes.c_float
        threshold = ctypes.c_double(options.library_flops)
        self.case = ctypes.c_void_p(self.library.tenon_open(name.encode(), tf32, threshold))
        if not self.case:
            sys.exit(f"{name}: Tenon cannot run it")
        for key, value in model.state_dict().items():
            if value.is_floating_point():
                host = value.cpu()
                count = ctypes.c_size_t(host.numel())
                self.library.tenon_set(self.case, key.encode(), pointer(host), count)
        if options.explain:
            print(self.library.tenon_explain(self.case).decode())

    def bind(self, batch: Tensor, other: Tensor) -> Action:
        return partial(self.library.tenon_run, self.case, pointer(batch), pointer(other))

    def close(self) -> None:
        self.library.tenon_close(self.case)


def pointer(tensor: Tensor) -> ctypes.c_void_p:
    return ctypes.c_void_p(tensor.data_ptr())


def require_agreement(name: str, ours: Tensor, theirs: Tensor, tf32: bool) -> None:
    ours, theirs = torch.as_tensor(ours), torch.as_tensor(theirs)
    error = float((ours - theirs).abs().max() / theirs.abs().max())
    if not error < (1e-2 if tf32 else 1e-4):
        sys.exit(f"{name}: Tenon and PyTorch differ by {error:.1e}")


def seconds_per_call(action: Action, calls: int) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(calls):
        action()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / calls


def race(name: str, ours: Action, peers: dict[str, Action]) -> Iterator[Row]:
    """The median of alternating rounds."""
    actions = [ours, *peers.values()]
    for action in actions:
        seconds_per_call(action, 5)
    calls = [max(3, round(SECONDS_PER_ROUND / seconds_per_call(each, 3))) for each in actions]
    rounds = [list(map(seconds_per_call, actions, calls)) for _ in range(ROUNDS)]
    tenon_us, *peer_times = (statistics.median(times) * 1e6 for times in zip(*rounds, strict=True))
    for peer, peer_us in zip(peers, peer_times, strict=True):
        yield Row(name, tenon_us, peer, peer_us, peer_us / tenon_us)


def elementwise(options: argparse.Namespace, tf32: bool) -> Iterator[Row]:
    x = torch.randn(1 << 26, device="cuda")
    y = torch.full_like(x, torch.nan)
    tenon = Tenon(options, "elementwise", nn.Identity(), tf32)
    tenon.bind(x, y)()
    expected = nn.functional.gelu(x * 1.5 + 0.25, approximate="tanh")
    require_agreement("elementwise", y, expected, tf32)
    yield from race("elementwise", tenon.bind(x, y), {"a plain copy": partial(y.copy_, x)})
    tenon.close()


def training_step(model: Module, x: Tensor, y: Tensor, graphed: bool) -> Action:
    """A step that returns its loss to the host, as Tenon's does."""
    optimizer = torch.optim.Adam(model.parameters(), fused=True, capturable=graphed)

    def loss_of(images: Tensor) -> Tensor:
        return nn.functional.cross_entropy(model(images), y)

    forward = torch.compile(loss_of) if graphed else loss_of

    def step() -> Tensor:
        optimizer.zero_grad()
        loss = forward(x)
        loss.backward()
        optimizer.step()
        return loss

    if not graphed:
        return lambda: step().item()
    # The whole step as one graph, optimiser included, which is quicker than mode="reduce-overhead".
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        loss = step()
    return lambda: (graph.replay(), loss.item())


def training(
    name: str, model: Module, shape: tuple[int, ...], options: argparse.Namespace, tf32: bool
) -> Iterator[Row]:
    x, y = torch.rand(shape, device="cuda"), torch.randint(10, shape[:1], device="cuda")
    tenon = Tenon(options, name, model.cuda(), tf32)
    ours = tenon.bind(x, y)
    peers = {"eager": training_step(copy.deepcopy(model), x, y, graphed=False)}
    for _ in range(5):
        require_agreement(name, ours(), peers["eager"](), tf32)
    if not options.eager_only:
        peers["compiled, CUDA graph"] = training_step(model, x, y, graphed=True)
    yield from race(name, ours, peers)
    tenon.close()


def mlp_step(options: argparse.Namespace, tf32: bool) -> Iterator[Row]:
    model = nn.Sequential(
        nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 128), nn.ReLU(), nn.Linear(128, 10)
    )
    return training("mlp_step", model, (128, 784), options, tf32)


def cnn_step(options: argparse.Namespace, tf32: bool) -> Iterator[Row]:
    def stage(channels: int) -> list[Module]:
        return [nn.Conv2d(channels, 32, 5), nn.ReLU(), nn.MaxPool2d(2)]

    model = nn.Sequential(*stage(1), *stage(32), nn.Flatten(), nn.Linear(512, 10))
    return training("cnn_step", model, (100, 1, 28, 28), options, tf32)


def resnet18(options: argparse.Namespace, tf32: bool) -> Iterator[Row]:
    from torchvision import models

    model = models.resnet18().cuda().eval().requires_grad_(False)
    x = torch.randn(64, 3, 224, 224, device="cuda")
    y = torch.full((64, 1000), torch.nan, device="cuda")
    tenon = Tenon(options, "resnet18", model, tf32)
    tenon.bind(x, y)()
    require_agreement("resnet18", y, model(x), tf32)
    last = copy.deepcopy(model).to(memory_format=torch.channels_last)
    peers: dict[str, Action] = {
        "eager": partial(model, x),
        "eager, channels last": partial(last, x.to(memory_format=torch.channels_last)),
    }
    yield from race("resnet18", tenon.bind(x, y), peers)
    tenon.close()


CASES = {case.__name__: case for case in (elementwise, mlp_step, cnn_step, resnet18)}


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks/gpu", description=__doc__)
    parser.add_argument("library", help=argparse.SUPPRESS)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the rows here")
    parser.add_argument("--tf32", action="store_true", help="allow TF32 on both sides")
    parser.add_argument("--eager-only", action="store_true", help="leave out torch.compile")
    parser.add_argument("--explain", action="store_true", help="print Tenon's kernels")
    parser.add_argument("--library-flops", type=float, default=-1, help="Cuda::library_flops")
    options = parser.parse_intermixed_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"no such case: {', '.join(sorted(unknown))}")
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = options.tf32

    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, TF32 {options.tf32}")
    print(f"{'case':<13}{'Tenon, us':>10}  {'peer':<22}{'peer, us':>10}{'ratio':>7}")
    rows = []
    for name in options.cases or CASES:
        for row in CASES[name](options, options.tf32):
            print(
                f"{name:<13}{row.tenon_us:>10.1f}  {row.peer:<22}{row.peer_us:>10.1f}"
                f"{row.ratio:>7.2f}",
                flush=True,
            )
            rows.append(asdict(row))
    if options.json:
        options.json.write_text(json.dumps(rows, indent=2) + "\n")


if __name__ == "__main__":
    main()
