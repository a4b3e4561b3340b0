"""OpenBLAS, through CBLAS."""

from collections.abc import Iterator

import numpy as np
from problem import Array, Entry, Problem, placed

from entrants import Stage, factors, installed, native

BLAS = installed("libopenblas.so.0")


def gemv(problem: Problem, stage: Stage, matrix: Array, vector: Array, transpose: bool) -> Entry:
    arguments = BLAS.cblas_sgemv, transpose, *matrix.shape, matrix, vector
    return native("OpenBLAS, gemv", problem, stage.loops.repeat_sgemv, *arguments)


def gemm(problem: Problem, stage: Stage) -> Iterator[Entry]:
    m, k, n, a, b = factors(problem)
    name = "sgemm" if a.itemsize == 4 else "dgemm"
    loop, routine = stage.loops[f"repeat_{name}"], BLAS[f"cblas_{name}"]
    yield native("OpenBLAS", problem, loop, routine, m, k, n, a, b)
    if name == "sgemm" and m == 1:
        yield gemv(problem, stage, b, a, transpose=True)
    elif name == "sgemm" and n == 1:
        yield gemv(problem, stage, a, b, transpose=False)


def column_sum(problem: Problem, stage: Stage) -> Iterator[Entry]:
    (x,) = problem.inputs
    yield gemv(problem, stage, x, placed(np.ones(len(x), np.float32)), transpose=True)
