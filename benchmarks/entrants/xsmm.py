"""libxsmm, which generates a kernel for the sizes of a product."""

from collections.abc import Iterator
from ctypes import byref, c_double, c_float, c_int, c_void_p

from problem import Entry, Problem

from entrants import Stage, factors, installed, native


def gemm(problem: Problem, stage: Stage) -> Iterator[Entry]:
    m, k, n, a, b = factors(problem)
    letter, number = ("s", c_float) if a.itemsize == 4 else ("d", c_double)
    dispatch = installed("libxsmm.so")[f"libxsmm_{letter}mmdispatch"]
    dispatch.restype = c_void_p
    alpha, beta, no_prefetch = byref(number(1)), byref(number(0)), byref(c_int(0))
    # Its matrices are column-major, so it computes the transpose with the operands swapped.
    kernel = dispatch(n, m, k, None, None, None, alpha, beta, None, no_prefetch)
    if kernel is not None:
        yield native("libxsmm", problem, stage.loops.repeat_xsmm, c_void_p(kernel), b, a)
