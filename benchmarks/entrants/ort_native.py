"""ONNX Runtime on a model's file, through its C API."""

import ctypes
from collections.abc import Iterator
from ctypes import byref, c_char_p, c_int64, c_size_t, c_void_p
from enum import IntEnum
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from problem import Array, Entry, OnnxFile, Problem

from entrants import Stage, native_loop, pointer


class Api(IntEnum):
    """Places in the struct OrtApi, which only ever grows at its end."""

    GET_ERROR_MESSAGE = 2
    CREATE_ENV = 3
    CREATE_SESSION = 7
    CREATE_SESSION_FROM_ARRAY = 8
    RUN = 9
    CREATE_SESSION_OPTIONS = 10
    SET_INTRA_OP_NUM_THREADS = 24
    SESSION_GET_OUTPUT_COUNT = 31
    SESSION_GET_OUTPUT_NAME = 37
    CREATE_TENSOR_WITH_DATA = 49
    CREATE_CPU_MEMORY_INFO = 69
    GET_ALLOCATOR_WITH_DEFAULT_OPTIONS = 78


API_VERSION = 1
LOG_ERRORS = 3
ELEMENT_TYPES = {"float32": 1, "int64": 7}


@cache
def functions() -> Any:
    package = find_spec("onnxruntime")
    assert package is not None and package.origin is not None
    library = ctypes.CDLL(str(next(Path(package.origin).parent.glob("capi/libonnxruntime.so*"))))
    library.OrtGetApiBase.restype = ctypes.POINTER(c_void_p)
    return ctypes.CFUNCTYPE(ctypes.POINTER(c_void_p))(library.OrtGetApiBase()[0])(API_VERSION)


def require(status: int | None) -> None:
    if status:
        message = ctypes.CFUNCTYPE(c_char_p, c_void_p)(functions()[Api.GET_ERROR_MESSAGE])
        raise RuntimeError(message(status).decode())


def call(function: Api, *arguments: Any) -> None:
    require(ctypes.CFUNCTYPE(c_void_p)(functions()[function])(*arguments))


def made(function: Api, *arguments: Any) -> c_void_p:
    """What the function writes through its last argument."""
    call(function, *arguments, byref(result := c_void_p()))
    return result


@cache
def environment() -> c_void_p:
    return made(Api.CREATE_ENV, LOG_ERRORS, b"benchmarks")


def value_of(array: Array) -> c_void_p:
    memory = made(Api.CREATE_CPU_MEMORY_INFO, 0, 0)
    data = pointer(array), c_size_t(array.nbytes)
    shape = (c_int64 * array.ndim)(*array.shape), c_size_t(array.ndim)
    return made(Api.CREATE_TENSOR_WITH_DATA, memory, *data, *shape, ELEMENT_TYPES[array.dtype.name])


def output_names(session: c_void_p) -> list[c_void_p]:
    allocator = made(Api.GET_ALLOCATOR_WITH_DEFAULT_OPTIONS)
    count = made(Api.SESSION_GET_OUTPUT_COUNT, session).value or 0
    return [
        made(Api.SESSION_GET_OUTPUT_NAME, session, c_size_t(i), allocator) for i in range(count)
    ]


def options_for(stage: Stage) -> c_void_p:
    options = made(Api.CREATE_SESSION_OPTIONS)
    call(Api.SET_INTRA_OP_NUM_THREADS, options, stage.threads)
    return options


def entry(
    name: str, session: c_void_p, inputs: dict[str, Array], problem: Problem, stage: Stage
) -> Entry:
    names = output_names(session)
    # The first call allocates the other outputs, and later calls write into those.
    loop = native_loop(
        stage.loops.repeat_ort,
        c_void_p(functions()[Api.RUN]),
        session,
        (c_char_p * len(inputs))(*(key.encode() for key in inputs)),
        (c_void_p * len(inputs))(*map(value_of, inputs.values())),
        c_size_t(len(inputs)),
        (c_void_p * len(names))(*names),
        (c_void_p * len(names))(value_of(problem.output)),
        c_size_t(len(names)),
    )
    stage.loops.repeat_ort.restype = c_void_p

    def run(calls: int, _alive: object = inputs) -> None:
        status: Any = loop(calls)
        require(status)

    return Entry(name, run, lambda: problem.output)


def specialised(file: OnnxFile, inputs: dict[str, Array]) -> bytes:
    """The model with its shapes and constants written in, which is all that Tenon is told."""
    import onnx

    model = onnx.load(file.path)
    for declared in list(model.graph.input):
        if declared.name in file.constants:
            value = np.array(file.constants[declared.name])
            model.graph.initializer.append(onnx.numpy_helper.from_array(value, declared.name))
            model.graph.input.remove(declared)
            continue
        axes = declared.type.tensor_type.shape.dim
        for axis, length in zip(axes, inputs[declared.name].shape, strict=True):
            axis.dim_value = length
    return bytes(model.SerializeToString())


def as_saved(problem: Problem, stage: Stage) -> Iterator[Entry]:
    file = problem.onnx
    assert file is not None
    inputs = dict(zip(file.input_names, problem.inputs, strict=True))
    inputs |= {key: np.array(value) for key, value in file.constants.items()}
    session = made(Api.CREATE_SESSION, environment(), bytes(file.path), options_for(stage))
    yield entry("ONNX Runtime", session, inputs, problem, stage)


def with_fixed_sizes(problem: Problem, stage: Stage) -> Iterator[Entry]:
    file = problem.onnx
    assert file is not None
    inputs = dict(zip(file.input_names, problem.inputs, strict=True))
    model = specialised(file, inputs)
    arguments = environment(), model, c_size_t(len(model)), options_for(stage)
    session = made(Api.CREATE_SESSION_FROM_ARRAY, *arguments)
    yield entry("ONNX Runtime, fixed", session, inputs, problem, stage)
