"""Fits the polynomials of the CPU vector maths and prints their header. Needs mpmath.

    python docs/tools/fit_polynomials.py | clang-format-19 --assume-filename=coefficients.hpp \
        > include/tenon/cpu/math/coefficients.hpp
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import mpmath as mp  # type: ignore[import-untyped]

Real = Any  # mpmath.mpf, which has no type annotations
Function = Callable[[Real], Real]

mp.mp.dps = 60
GRID_POINTS = 1000
EXCHANGES = 12


@dataclass(frozen=True)
class Format:
    """A C++ floating-point type."""

    name: str
    digits: int
    suffix: str

    def literal(self, value: Real) -> str:
        mantissa, exponent = float(rounded(value, self.digits)).hex().split("p")
        return f"{mantissa.rstrip('0').rstrip('.')}p{exponent}{self.suffix}"

    def array(self, name: str, comment: str, values: list[Real]) -> str:
        literals = ", ".join(map(self.literal, values))
        return f"/// {comment}\nstatic constexpr {self.name} {name}[] = {{{literals}}};"


@dataclass(frozen=True)
class Fit:
    """A polynomial P that stands for `target`; `weight` turns its error into a relative one."""

    name: str
    formula: str
    terms: int
    interval: tuple[Real, Real]
    target: Function
    weight: Function


def rounded(value: Real, bits: int) -> Real:
    with mp.workprec(bits):
        return +value


def split(value: Real, bits: int, parts: int) -> list[Real]:
    """Terms that sum to `value`, all but the last of at most `bits` significant bits."""
    if parts == 1:
        return [value]
    head = rounded(value, bits)
    return [head, *split(value - head, bits, parts - 1)]


def alternating_peaks(errors: list[Real], count: int) -> list[int]:
    runs = groupby(range(len(errors)), key=lambda i: errors[i] > 0)
    peaks = [max(run, key=lambda i: abs(errors[i])) for _, run in runs]
    while len(peaks) > count:
        peaks.pop(0 if abs(errors[peaks[0]]) < abs(errors[peaks[-1]]) else -1)
    return peaks


def remez(fit: Fit) -> tuple[list[Real], Real]:
    """The minimax coefficients on a Chebyshev grid, lowest power first, and their error."""
    low, high = fit.interval
    angles = (mp.pi * (i + 0.5) / GRID_POINTS for i in range(GRID_POINTS))
    grid = [low + (high - low) * (1 - mp.cos(angle)) / 2 for angle in angles]
    targets = [fit.target(x) for x in grid]
    weights = [fit.weight(x) for x in grid]
    peaks = [(2 * k + 1) * GRID_POINTS // (2 * fit.terms + 2) + 1 for k in range(fit.terms + 1)]
    for _ in range(EXCHANGES):
        rows = [
            [*(grid[i] ** power for power in range(fit.terms)), (-1) ** k / weights[i]]
            for k, i in enumerate(peaks)
        ]
        *coefficients, _ = mp.lu_solve(rows, [targets[i] for i in peaks])
        errors = [
            weight * (mp.fdot((c, x**power) for power, c in enumerate(coefficients)) - target)
            for x, target, weight in zip(grid, targets, weights, strict=True)
        ]
        peaks = alternating_peaks(errors, fit.terms + 1)
    return coefficients, max(map(abs, errors))


def fits(single: bool) -> list[Fit]:
    # The intervals are a little wide because the range reductions round their quotients.
    exp_interval = (-mp.ln2 / 2 * 1.0001, mp.ln2 / 2 * 1.0001)
    trig_interval = (0, (mp.pi / 4 * 1.002) ** 2)
    erf_limit = 4 if single else 6
    return [
        Fit(
            "exp",
            "exp(r) = 1 + r P(r), |r| <= ln(2) / 2",
            5 if single else 11,
            exp_interval,
            lambda r: mp.expm1(r) / r,
            lambda r: abs(r) / mp.exp(r),
        ),
        Fit(
            "expm1",
            "expm1(r) = r + r^2 P(r), |r| <= ln(2) / 2",
            5 if single else 11,
            exp_interval,
            lambda r: (mp.expm1(r) - r) / r**2,
            lambda r: r**2 / abs(mp.expm1(r)),
        ),
        Fit(
            "coth",
            "r coth(r) = 1 + r^2 P(r^2), |r| <= ln(2) / 4",
            2 if single else 5,
            (0, (exp_interval[1] / 2) ** 2),
            lambda z: (mp.sqrt(z) * mp.coth(mp.sqrt(z)) - 1) / z,
            lambda z: z,
        ),
        Fit(
            "half_coth",
            "r coth(r / 2) = 2 + r^2 P(r^2), |r| <= ln(2) / 2",
            2 if single else 5,
            (0, exp_interval[1] ** 2),
            lambda z: (mp.sqrt(z) * mp.coth(mp.sqrt(z) / 2) - 2) / z,
            lambda z: z / 2,
        ),
        Fit(
            "log",
            "2 atanh(s) = 2 s + s^3 P(s^2), |s| <= 1 / 5",
            3 if single else 8,
            (0, mp.mpf(1) / 25),
            lambda z: 2 * (mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
            lambda z: z / 2,
        ),
        Fit(
            "erf",
            f"log(erfc(a)) = a P(a) - a, 0 <= a <= {erf_limit}",
            9 if single else 24,
            (0, erf_limit),
            lambda a: mp.log(mp.erfc(a)) / a + 1,
            lambda a: a * mp.erfc(a) / mp.erf(a),
        ),
        Fit(
            "sin",
            "sin(r) = r + r^3 P(r^2), |r| <= pi / 4",
            3 if single else 6,
            trig_interval,
            lambda z: (mp.sinc(mp.sqrt(z)) - 1) / z,
            lambda z: z / mp.sinc(mp.sqrt(z)),
        ),
        Fit(
            "cos",
            "cos(r) = 1 + r^2 P(r^2), |r| <= pi / 4",
            4 if single else 7,
            trig_interval,
            lambda z: (mp.cos(mp.sqrt(z)) - 1) / z,
            lambda z: z / mp.cos(mp.sqrt(z)),
        ),
        Fit(
            "asin",
            "asin(s) = s + s^3 P(s^2), |s| <= 1 / 2",
            5 if single else 12,
            (0, mp.mpf(1) / 4),
            lambda z: (mp.asin(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
            lambda z: z,
        ),
        Fit(
            "atan",
            "atan(s) = s + s^3 P(s^2), |s| <= 1",
            8 if single else 20,
            (0, 1),
            lambda z: (mp.atan(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
            lambda z: z * mp.sqrt(z) / mp.atan(mp.sqrt(z)),
        ),
    ]


def specialisation(form: Format) -> str:
    single = form.name == "float"
    members = []
    for fit in fits(single):
        coefficients, error = remez(fit)
        comment = f"{fit.formula}; relative error {float(error):.1e}."
        members.append(form.array(fit.name, comment, coefficients))
    for name, label, value, spare_bits, parts in [
        ("ln2", "ln(2)", mp.ln2, 8 if single else 11, 2),
        ("half_pi", "pi / 2", mp.pi / 2, 14 if single else 23, 6 if single else 4),
    ]:
        comment = (
            f"Terms of {label}; all but the last have {spare_bits} spare bits, for exact products."
        )
        members.append(form.array(name, comment, split(value, form.digits - spare_bits, parts)))
    body = "\n\n".join(members)
    return f"template <>\nstruct Coefficients<{form.name}> {{\n{body}\n}};\n"


def main() -> None:
    print("// Generated by docs/tools/fit_polynomials.py.\n#pragma once\n")
    print("#include <tenon/core/namespace.hpp>\n")
    print("namespace TENON_NAMESPACE::detail::cpu::vector_math {\n")
    print("/// Minimax polynomials P, lowest power first, and constants for range reduction.")
    print("template <class T>\nstruct Coefficients;\n")
    print(specialisation(Format("float", 24, "f")))
    print(specialisation(Format("double", 53, "")))
    print("}  // namespace TENON_NAMESPACE::detail::cpu::vector_math")


if __name__ == "__main__":
    main()
