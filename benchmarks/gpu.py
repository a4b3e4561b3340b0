"""Times Tenon beside PyTorch on one GPU, once their results agree. Start it by `benchmarks/gpu`."""

import argparse
import copy
import ctypes
import json
import multiprocessing
import statistics
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import networks
import torch
from torch import nn

ROUNDS = 15
SECONDS_PER_ROUND = 0.03

# The peer that the targets are set against. They are ratios, and 1 for the cases not named.
COMPILED = "compiled, CUDA graph"
TARGETS = {"mlp_step": 2.0}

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

    def verdict(self) -> str:
        if self.peer != COMPILED:
            return ""
        target = TARGETS.get(self.name, 1.0)
        return f"  {'meets' if self.ratio >= target else 'MISSES'} {target}"


class Tenon:
    """One case of gpu_cases.cpp, or the model of an ONNX file."""

    def __init__(self, options: argparse.Namespace, source: str | Path) -> None:
        self.library = ctypes.CDLL(options.library)
        self.library.tenon_explain.restype = ctypes.c_char_p
        self.library.tenon_run.restype = ctypes.c_float
        if isinstance(source, Path) and not hasattr(self.library, "tenon_import"):
            raise RuntimeError("an ONNX model needs protozero's headers, which were not found")
        make = self.library.tenon_import if isinstance(source, Path) else self.library.tenon_open
        make.restype = ctypes.c_void_p
        threshold = ctypes.c_double(options.library_flops)
        self.case = ctypes.c_void_p(make(str(source).encode(), options.tf32, threshold))
        if not self.case:
            raise RuntimeError("Tenon cannot run it")
        if options.explain:
            print(self.library.tenon_explain(self.case).decode())

    def take_weights(self, model: Module) -> None:
        for key, value in model.state_dict().items():
            if value.is_floating_point():
                host = value.cpu()
                count = ctypes.c_size_t(host.numel())
                self.library.tenon_set(self.case, key.encode(), pointer(host), count)

    def bind(self, batch: Tensor, other: Tensor) -> Action:
        return partial(self.library.tenon_run, self.case, pointer(batch), pointer(other))

    def close(self) -> None:
        self.library.tenon_close(self.case)


def pointer(tensor: Tensor) -> ctypes.c_void_p:
    return ctypes.c_void_p(tensor.data_ptr())


def require_agreement(ours: Tensor, theirs: Tensor, options: argparse.Namespace) -> None:
    ours, theirs = torch.as_tensor(ours), torch.as_tensor(theirs)
    error = float((ours - theirs).abs().max() / theirs.abs().max())
    if not error < (1e-2 if options.tf32 else 1e-4):
        raise RuntimeError(f"Tenon and PyTorch differ by {error:.1e}")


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


def recorded(action: Callable[[], Tensor]) -> Callable[[], Tensor]:
    """All of `action` as one CUDA graph, which is quicker than mode="reduce-overhead"."""
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            action()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        result = action()

    # The graph uses memory that only `action` keeps alive, such as an optimiser's state.
    def replay(_owner: object = action) -> Tensor:
        graph.replay()
        return result

    return replay


def inference(
    name: str, tenon: Tenon, model: Module, x: Tensor, options: argparse.Namespace
) -> Iterator[Row]:
    expected = model(x)
    y = torch.full(expected.shape, torch.nan, device=x.device)
    ours = tenon.bind(x, y)
    ours()
    require_agreement(y, expected, options)
    peers: dict[str, Action] = {"eager": partial(model, x)}
    if not options.eager_only:
        peers[COMPILED] = recorded(partial(torch.compile(model), x))
    yield from race(name, ours, peers)
    tenon.close()


def elementwise(options: argparse.Namespace) -> Iterator[Row]:
    def model(x: Tensor) -> Tensor:
        return nn.functional.gelu(x * 1.5 + 0.25, approximate="tanh")

    x = torch.randn(1 << 26, device="cuda")
    return inference("elementwise", Tenon(options, "elementwise"), model, x, options)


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

    run = recorded(step) if graphed else step
    return lambda: run().item()


def training(
    name: str, model: Module, shape: tuple[int, ...], options: argparse.Namespace
) -> Iterator[Row]:
    x, y = torch.rand(shape, device="cuda"), torch.randint(10, shape[:1], device="cuda")
    tenon = Tenon(options, name)
    tenon.take_weights(model.cuda())
    ours = tenon.bind(x, y)
    peers = {"eager": training_step(copy.deepcopy(model), x, y, graphed=False)}
    for _ in range(5):
        require_agreement(ours(), peers["eager"](), options)
    if not options.eager_only:
        peers[COMPILED] = training_step(model, x, y, graphed=True)
    yield from race(name, ours, peers)
    tenon.close()


def mlp_step(options: argparse.Namespace) -> Iterator[Row]:
    return training("mlp_step", networks.mlp(), (128, 784), options)


def cnn_step(options: argparse.Namespace) -> Iterator[Row]:
    return training("cnn_step", networks.cnn(), (100, 1, 28, 28), options)


def resnet18(options: argparse.Namespace) -> Iterator[Row]:
    model = networks.seeded("resnet18").cuda().requires_grad_(False)
    tenon = Tenon(options, "resnet18")
    tenon.take_weights(model)
    return inference("resnet18", tenon, model, torch.randn(64, 3, 224, 224, device="cuda"), options)


class MiniLm(nn.Module):
    """The layers of all-MiniLM-L6-v2. Random weights take as long, and need no download."""

    def __init__(self) -> None:
        super().__init__()
        self.words, self.positions = nn.Embedding(30522, 384), nn.Embedding(512, 384)
        self.norm = nn.LayerNorm(384, eps=1e-12)
        self.layers = nn.Sequential(
            *(
                nn.TransformerEncoderLayer(384, 12, 1536, 0.0, "gelu", 1e-12, batch_first=True)
                for _ in range(6)
            )
        )

    def forward(self, ids: Tensor) -> Tensor:
        return self.layers(self.norm(self.words(ids) + self.positions.weight[: ids.shape[1]]))


def minilm(options: argparse.Namespace) -> Iterator[Row]:
    # That path is one opaque op, which neither the exporter nor the compiler can see into.
    torch.backends.mha.set_fastpath_enabled(False)
    model = networks.vary_constant_vectors(MiniLm().eval().requires_grad_(False))
    ids = torch.randint(30522, (32, 128))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "minilm.onnx"
        torch.onnx.export(model, (ids,), path, input_names=["ids"], dynamo=True, verbose=False)
        tenon = Tenon(options, path)
    return inference("minilm", tenon, model.cuda(), ids.cuda(), options)


CASES = {case.__name__: case for case in (mlp_step, minilm, cnn_step, resnet18, elementwise)}


def measure(name: str, options: argparse.Namespace) -> list[Row]:
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = options.tf32
    return list(CASES[name](options))


def in_own_process(function: Callable[..., Any], *arguments: object) -> Any:
    """A crash or a fault on the GPU then spoils no later case. The parent must not start CUDA."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(function, *arguments).result()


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

    card = in_own_process(torch.cuda.get_device_name)
    print(f"{card}, PyTorch {torch.__version__}, TF32 {options.tf32}")
    print(f"{'case':<13}{'Tenon, us':>10}  {'peer':<22}{'peer, us':>10}{'ratio':>7}", flush=True)
    rows, failed = [], []
    for name in options.cases or CASES:
        try:
            for row in in_own_process(measure, name, options):
                print(
                    f"{name:<13}{row.tenon_us:>10.1f}  {row.peer:<22}{row.peer_us:>10.1f}"
                    f"{row.ratio:>7.2f}{row.verdict()}",
                    flush=True,
                )
                rows.append(asdict(row))
        except Exception:  # noqa: BLE001 (time on a GPU is scarce, so the other cases still run)
            traceback.print_exc()
            failed.append(name)
        if options.json:  # each time, since the next case may run out of time
            options.json.write_text(json.dumps(rows, indent=2) + "\n")
    if failed:
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
