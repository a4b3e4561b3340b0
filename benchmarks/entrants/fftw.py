"""FFTW, with the plan that it measures to be fastest. conda-forge builds it for SSE2 and AVX."""

import os
import sys
from collections.abc import Iterator
from ctypes import CDLL, c_void_p

from problem import Entry, Problem

from entrants import Stage, native_loop, pointer

FFTW_MEASURE = 0


def rfft(problem: Problem, stage: Stage) -> Iterator[Entry]:
    (x,) = problem.inputs
    # NumPy brings MKL, whose functions of the same names FFTW would otherwise call.
    library = CDLL(f"{sys.prefix}/lib/libfftw3f.so", os.RTLD_DEEPBIND)
    make_plan = library.fftwf_plan_dft_r2c_1d
    make_plan.restype = c_void_p
    signal = x.copy()
    plan = c_void_p(make_plan(x.size, pointer(x), pointer(problem.output), FFTW_MEASURE))
    x[...] = signal  # measuring overwrites it
    loop = native_loop(stage.loops.repeat_fftw, library.fftwf_execute, plan)
    yield Entry("FFTW", loop, lambda: problem.output)
