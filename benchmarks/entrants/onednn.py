"""oneDNN, through its C API. Tensors are put into the layouts it prefers before any timing."""

import ctypes
from collections.abc import Iterator, Sequence
from ctypes import byref, c_float, c_int, c_int64, c_size_t, c_void_p
from typing import Any

import numpy as np
from problem import Array, Entry, Problem, empty

from entrants import Stage, factors, installed, native, native_loop, pointer

# From dnnl_types.h.
CPU, IN_ORDER, F32, ANY_LAYOUT, INFERENCE, QUERY_ARGUMENT = 1, 1, 3, 1, 96, 255
CONVOLUTION_AUTO, RELU, ADD, SOFTMAX, SCALE_AND_SHIFT = 0x3, 0x20, 0x1FFF0, 0x30000, 0x6
SOURCE, SECOND_SOURCE, DESTINATION, WEIGHTS, SCALE, SHIFT = 1, 2, 17, 33, 51, 52

DNNL = installed("libdnnl.so.3")
DNNL.dnnl_primitive_desc_query_md.restype = c_void_p
DNNL.dnnl_memory_desc_get_size.restype = c_size_t


class Argument(ctypes.Structure):
    _fields_ = (("role", c_int), ("memory", c_void_p))


def call(function: str, *arguments: Any) -> None:
    if status := DNNL[f"dnnl_{function}"](*arguments):
        raise RuntimeError(f"dnnl_{function} failed with status {status}")


def create(function: str, *arguments: Any) -> c_void_p:
    handle = c_void_p()
    call(function, byref(handle), *arguments)
    return handle


ENGINE = create("engine_create", CPU, c_size_t(0))
STREAM = create("stream_create", ENGINE, IN_ORDER)


def dims(sizes: Sequence[int]) -> Any:
    return (c_int64 * 12)(*sizes)


def dense(array: Array) -> c_void_p:
    return create("memory_desc_create_with_strides", array.ndim, dims(array.shape), F32, None)


def any_layout(array: Array) -> c_void_p:
    return create("memory_desc_create_with_tag", array.ndim, dims(array.shape), F32, ANY_LAYOUT)


class Tensor:
    def __init__(self, layout: c_void_p, storage: Array) -> None:
        self.layout, self.storage = layout, storage
        self.memory = create("memory_create", layout, ENGINE, pointer(storage))

    def copy_to(self, other: "Tensor") -> None:
        layouts = self.layout, ENGINE, other.layout, ENGINE
        reorder = create("reorder_primitive_desc_create", *layouts, None)
        call("primitive_execute", *execution(reorder, {SOURCE: self, DESTINATION: other}))


def execution(description: c_void_p, tensors: dict[int, Tensor]) -> tuple[Any, ...]:
    """The arguments of dnnl_primitive_execute."""
    listed = [Argument(role, tensor.memory) for role, tensor in tensors.items()]
    arguments = (Argument * len(listed))(*listed)
    return create("primitive_create", description), STREAM, len(tensors), arguments


def entry(
    name: str, problem: Problem, stage: Stage, description: c_void_p, operands: dict[int, Array]
) -> Entry:
    given, used = {}, {}
    for role, array in {**operands, DESTINATION: problem.output}.items():
        given[role] = used[role] = Tensor(dense(array), array)
        layout = c_void_p(DNNL.dnnl_primitive_desc_query_md(description, QUERY_ARGUMENT, role))
        if not DNNL.dnnl_memory_desc_equal(layout, given[role].layout):
            used[role] = Tensor(layout, empty((DNNL.dnnl_memory_desc_get_size(layout),), np.uint8))
            given[role].copy_to(used[role])

    def result() -> Array:
        if used[DESTINATION] is not given[DESTINATION]:
            used[DESTINATION].copy_to(given[DESTINATION])
        return problem.output

    arguments = DNNL.dnnl_primitive_execute, *execution(description, used)
    return Entry(name, native_loop(stage.loops.repeat_dnnl, *arguments), result)


def describe(primitive: str, *arguments: Any) -> c_void_p:
    return create(f"{primitive}_primitive_desc_create", ENGINE, *arguments)


def gemm(problem: Problem, stage: Stage) -> Iterator[Entry]:
    m, k, n, a, b = factors(problem)
    loop = stage.loops.repeat_dnnl_sgemm
    yield native("oneDNN, sgemm", problem, loop, DNNL.dnnl_sgemm, m, k, n, a, b)
    layouts = {"oneDNN": dense(b)} | ({"oneDNN, packed": any_layout(b)} if problem.weights else {})
    for name, layout in layouts.items():
        matmul = describe("matmul", dense(a), layout, None, dense(problem.output), None)
        yield entry(name, problem, stage, matmul, {SOURCE: a, WEIGHTS: b})


def convolution(problem: Problem, stage: Stage) -> Iterator[Entry]:
    (x,), weight = problem.inputs, problem.weights["weight"]
    if (groups := x.shape[1] // weight.shape[1]) > 1:
        weight = weight.reshape(groups, -1, *weight.shape[1:])
    layouts = any_layout(x), any_layout(weight), None, any_layout(problem.output)
    padding = dims([weight.shape[-1] // 2] * 2)
    sliding = dims([problem.stride] * 2), dims([0, 0]), padding, padding
    forward = describe("convolution_forward", INFERENCE, CONVOLUTION_AUTO, *layouts, *sliding, None)
    yield entry("oneDNN", problem, stage, forward, {SOURCE: x, WEIGHTS: weight})


def softmax(problem: Problem, stage: Stage) -> Iterator[Entry]:
    (x,) = problem.inputs
    forward = describe("softmax_forward", INFERENCE, SOFTMAX, dense(x), dense(x), 1, None)
    yield entry("oneDNN", problem, stage, forward, {SOURCE: x})


def layer_norm(problem: Problem, stage: Stage) -> Iterator[Entry]:
    (x,), (weight, bias) = problem.inputs, problem.weights.values()
    settings = dense(x), dense(x), None, c_float(1e-5), SCALE_AND_SHIFT, None
    forward = describe("layer_normalization_forward", INFERENCE, *settings)
    yield entry("oneDNN", problem, stage, forward, {SOURCE: x, SCALE: weight, SHIFT: bias})


def bias_relu(problem: Problem, stage: Stage) -> Iterator[Entry]:
    (x,), bias = problem.inputs, problem.weights["bias"][None]
    then, attributes = create("post_ops_create"), create("primitive_attr_create")
    call("post_ops_append_eltwise", then, RELU, c_float(0), c_float(0))
    call("primitive_attr_set_post_ops", attributes, then)
    add = describe("binary", ADD, dense(x), dense(bias), dense(x), attributes)
    yield entry("oneDNN", problem, stage, add, {SOURCE: x, SECOND_SOURCE: bias})
