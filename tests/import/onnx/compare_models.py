"""Compares run_graph with ONNX Runtime on whole models, with random inputs of several sizes.

    python compare_models.py build/test/examples/run_graph MODEL.onnx...

Each model runs with its sizes fixed, and again with them as run-time sizes. It fails if an output
is off by more than 1e-4 of its largest value, or of 1. Needs the packages onnx and onnxruntime.
"""

import math
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

TOLERANCE = 1e-4

# The lengths that dynamic axes take in turn: by the model, or else by their names or places.
BATCH, TOKENS, PAST, HEIGHT, WIDTH = (1, 2, 3), (1, 7, 19), (4, 1, 9), (32, 96, 64), (64, 32, 160)
LENGTHS: dict[str, dict[str, tuple[int, ...]]] = {
    "silero": {"input:1": (576,) * 3, "sequence": (576,) * 3, "state:1": BATCH},
    "OCRv6_rec": {"DynamicDimension.1": (320, 97, 150)},
    "cls": {"x:2": (48, 33, 50), "x:3": (192, 101, 64)},
    "llama": {"past": PAST, "total": tuple(a + b for a, b in zip(TOKENS, PAST, strict=True))},
}


def lengths_of(model: str, key: str, axis: int) -> tuple[int, ...]:
    for part, lengths in LENGTHS.items():
        if part in model and key in lengths:
            return lengths[key]
    if "batch" in key or "seq" in key:
        return BATCH if "batch" in key else TOKENS
    return (BATCH, TOKENS, HEIGHT, WIDTH)[axis]


def make_inputs(path: Path, turn: int) -> tuple[dict[str, Any], dict[str, int]]:
    """Values for the inputs, and a bound for each dynamic axis."""
    random = np.random.default_rng(turn)
    graph = onnx.load(path, load_external_data=False).graph
    inputs, bounds = {}, {}
    for declared in graph.input:
        shape = []
        for axis, dim in enumerate(declared.type.tensor_type.shape.dim):
            key = f"{declared.name}:{axis}" if dim.dim_param in ("", "?") else dim.dim_param
            lengths: tuple[int, ...] = (dim.dim_value,) * 3
            if dim.dim_value <= 0:
                lengths = lengths_of(path.name, key, axis)
                bounds[key] = max(lengths) + 1
            shape.append(lengths[turn])
        if declared.name == "sr":
            inputs[declared.name] = np.array(16000)
        elif declared.type.tensor_type.elem_type == onnx.TensorProto.FLOAT:
            inputs[declared.name] = random.standard_normal(shape, np.float32)
        else:
            is_binary = "mask" in declared.name or "type" in declared.name
            inputs[declared.name] = random.integers(2 if is_binary else 100, size=shape)
            inputs[declared.name][..., 0] = 1
    return inputs, bounds


def error_of(command: list[str], inputs: dict[str, Any], expected: list[Any]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        for i, (name, value) in enumerate(inputs.items()):
            np.save(f"{folder}/in{i}.npy", value)
            command = [*command, "--input", f"{name}={folder}/in{i}.npy"]
        if subprocess.run([*command, "--output-dir", folder], check=False).returncode != 0:
            return math.inf
        errors = []
        for i, wanted in enumerate(expected):
            actual = np.load(f"{folder}/{i}.npy")
            if actual.shape != wanted.shape:
                return math.inf
            errors.append(np.max(np.abs(actual - wanted)) / np.max(np.abs(wanted), initial=1))
        return float(np.max(errors))


def compare(program: str, path: Path) -> bool:
    session = onnxruntime.InferenceSession(path)
    fixed, named = [], []
    for turn in range(3):
        inputs, bounds = make_inputs(path, turn)
        expected = session.run(None, inputs)
        options = [word for item in bounds.items() for word in ("--bound", "{}={}".format(*item))]
        fixed.append(error_of([program, str(path)], inputs, expected))
        named.append(error_of([program, str(path), *options], inputs, expected))
    print(f"{path.name}: fixed {np.max(fixed):.1e}, run-time {np.max(named):.1e}", flush=True)
    return bool(np.max(fixed + named) <= TOLERANCE)


if __name__ == "__main__":
    onnxruntime.set_default_logger_severity(3)
    results = [compare(sys.argv[1], Path(name)) for name in sys.argv[2:]]
    sys.exit(0 if all(results) else 1)
