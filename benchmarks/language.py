"""The language model's memory and perplexity beside llama.cpp's, and what its cache costs."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import builds
import language_model
import numpy as np
from cases import LANGUAGE
from contest import median_microseconds
from entrants import Stage, built, llama, tenon
from first_result import mebibytes
from problem import Entry, Problem

WINDOW, WINDOWS = 512, 8
CAPACITIES = (256, 8192)


def entry(problem: Problem, is_tenon: bool) -> Entry:
    stage = Stage(1, builds.for_tenon(), ())
    if is_tenon:
        return tenon.plan("Tenon", LANGUAGE[0], problem, stage)
    return next(llama.decode(problem, stage))


def peak(bits: int, is_tenon: bool) -> float:
    """Mebibytes from the files to the first token after a prompt, in a new process."""
    problem = language_model.problem(bits, 128, 1)
    built(builds.for_tenon(), "language")
    Path("/proc/self/clear_refs").write_text("5")  # the peak starts afresh
    before = mebibytes("VmRSS")
    entry(problem, is_tenon).run(1)
    return mebibytes("VmHWM") - before


def perplexity(bits: int, is_tenon: bool) -> float:
    """Over windows that are spread through the text, each read from an empty cache."""
    text = language_model.tokens()
    problem = language_model.problem(bits, 0, WINDOW, all_logits=True)
    losses = []
    for first in np.linspace(0, len(text) - WINDOW - 1, WINDOWS, dtype=int):
        problem.inputs[0][:] = text[first : first + WINDOW]
        model = entry(problem, is_tenon)
        model.run(1)
        logits = np.reshape(model.result(), (WINDOW, -1)).astype(np.float64)
        chosen = logits[np.arange(WINDOW), text[first + 1 : first + WINDOW + 1]]
        losses.append(np.log(np.exp(logits).sum(axis=1)) - chosen)
    return float(np.exp(np.mean(losses)))


def decoding_by_capacity() -> list[float]:
    """Microseconds for a token after 128 others, in 16 bits."""
    problem = language_model.problem(16, 128, 1)
    assert problem.language
    tasks = [replace(problem.language, context=capacity) for capacity in CAPACITIES]
    return median_microseconds([entry(replace(problem, language=task), True) for task in tasks], 1)


def report() -> None:
    builds.for_tenon().make(["language"])
    print(f"{'bits':<6}{'weights, MiB':>13}{'Tenon, MiB':>12}{'perplexity':>12}", end="")
    print(f"{'llama.cpp, MiB':>16}{'perplexity':>12}")
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as worker:
        for bits in (16, 8, 4):
            (weights,) = language_model.for_tenon(bits).glob("*.safetensors")
            line = f"{bits:<6}{weights.stat().st_size / 2**20:>13.0f}"
            for is_tenon, width in ((True, 12), (False, 16)):
                quality = worker.submit(perplexity, bits, is_tenon).result()
                line += (
                    f"{worker.submit(peak, bits, is_tenon).result():>{width}.0f}{quality:>12.3f}"
                )
            print(line, flush=True)
        for capacity, us in zip(
            CAPACITIES, worker.submit(decoding_by_capacity).result(), strict=True
        ):
            print(f"A token takes {us / 1000:.1f} ms with a cache for {capacity:,}")
