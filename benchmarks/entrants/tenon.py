"""Tenon's plans, through native/entry.hpp."""

import ctypes
import json
import weakref
from ctypes import c_bool, c_char_p, c_int, c_long, c_size_t, c_void_p

import numpy as np
from problem import Array, Case, Entry, Problem

from entrants import Stage, built, pointer


class Setup(ctypes.Structure):
    _fields_ = (
        ("inputs", ctypes.POINTER(c_void_p)),
        ("output", c_void_p),
        ("threads", c_int),
        ("trains", c_bool),
        ("description", c_char_p),
    )


def description(problem: Problem) -> bytes | None:
    """Of an ONNX model and its inputs."""
    if not (file := problem.onnx):
        return None
    inputs = [
        {"name": name, "type": x.dtype.name, "shape": x.shape, "count": x.size}
        for name, x in zip(file.input_names, problem.inputs, strict=True)
    ]
    model = {"path": str(file.path), "inputs": inputs, "constants": file.constants}
    return json.dumps(model).encode()


def view(address: int, like: Array) -> Array:
    return np.frombuffer((ctypes.c_byte * like.nbytes).from_address(address), like.dtype)


def plan(name: str, case: Case, problem: Problem, stage: Stage) -> Entry:
    library = built(stage.build, case.library)
    make = library[case.maker or f"make_{case.name}"]
    make.restype = library.entry_run.restype = library.entry_value.restype = c_void_p
    inputs = (c_void_p * len(problem.inputs))(*map(pointer, problem.inputs))
    trains = problem.loss is not None
    setup = Setup(inputs, pointer(problem.output), stage.threads, trains, description(problem))
    handle = c_void_p(make(ctypes.byref(setup), *map(c_long, case.sizes)))
    for key, values in problem.weights.items():
        library.entry_set(handle, key.encode(), pointer(values), c_size_t(values.size))
    address = 0

    def run(calls: int) -> None:
        nonlocal address
        address = library.entry_run(handle, c_long(calls))

    def result() -> Array:
        if key := problem.updates:
            return view(library.entry_value(handle, key.encode()), problem.weights[key])
        return view(address, problem.output)

    # The plan points into the setup's inputs.
    weakref.finalize(run, lambda _: library.entry_free(handle), setup)
    return Entry(name, run, result)
