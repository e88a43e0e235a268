"""Derives the constants and polynomials of the math functions.

    python3 tools/make_math_tables.py | clang-format-22 > lib/lower/math_tables.c

lib/lower/math_tables.h says what each table stands for. Standard error gets the
error of each fit, in units of the type's epsilon.
"""

import dataclasses
import itertools
import sys
from collections.abc import Callable
from typing import Any

import mpmath as mp

Real = Any
Function = Callable[[Real], Real]

mp.mp.prec = 256
GRID_POINTS = 300
MAX_EXCHANGES = 100
GELU_LIMIT = 6


@dataclasses.dataclass(frozen=True)
class Format:
    name: str
    fraction_bits: int
    bias: int
    erf_limit: float
    erfc_limit: float

    def round(self, value: Real) -> Real:
        with mp.workprec(self.fraction_bits + 1):
            return +value


F32 = Format("f32", 23, 127, erf_limit=4, erfc_limit=10.25)
F64 = Format("f64", 52, 1023, erf_limit=6, erfc_limit=27.5)


@dataclasses.dataclass(frozen=True)
class Fit:
    """P approximates `target`. An error e in P is a relative error of e * weight
    in the function that P is part of."""

    terms: int
    low: Real
    high: Real
    target: Function
    weight: Function


def alternating_peaks(errors: list[Real], level: Real, count: int) -> list[int]:
    large = (i for i, error in enumerate(errors) if abs(error) > 0.999 * abs(level))
    runs = itertools.groupby(large, lambda i: errors[i] > 0)
    peaks = [max(run, key=lambda i: abs(errors[i])) for _, run in runs]
    while len(peaks) > count:
        peaks.pop(0 if abs(errors[peaks[0]]) < abs(errors[peaks[-1]]) else -1)
    return peaks


def remez(
    xs: list[Real], ys: list[Real], weights: list[Real], peaks: list[int]
) -> tuple[list[Real], list[int]]:
    """The polynomial of least weighted error on a grid, and where that peaks.

    Starts from a guess at the peaks, of which there is one more than terms.
    """
    terms = len(peaks) - 1
    for _ in range(MAX_EXCHANGES):
        rows = [
            [weights[i] * xs[i] ** power for power in range(terms)] + [(-1) ** row]
            for row, i in enumerate(peaks)
        ]
        *coefficients, level = mp.lu_solve(rows, [weights[i] * ys[i] for i in peaks])
        errors = [
            (evaluate(coefficients, x) - y) * weight
            for x, y, weight in zip(xs, ys, weights, strict=True)
        ]
        if max(map(abs, errors)) < 1.05 * abs(level):
            return coefficients, peaks
        peaks = alternating_peaks(errors, level, terms + 1)
    raise ArithmeticError("the exchange does not converge")


def evaluate(coefficients: list[Real], x: Real) -> Real:
    total = mp.mpf(0)
    for coefficient in reversed(coefficients):
        total = total * x + coefficient
    return total


def fit_polynomial(name: str, fit: Fit, form: Format) -> list[Real]:
    """Rounds one coefficient at a time, and lets the rest make up for it."""
    middle, radius = (fit.high + fit.low) / 2, (fit.high - fit.low) / 2
    xs = [
        middle - radius * mp.cospi((i + 0.5) / GRID_POINTS) for i in range(GRID_POINTS)
    ]
    ys = [fit.target(x) for x in xs]
    weights = [abs(fit.weight(x)) for x in xs]
    count = fit.terms + 1
    peaks = [(2 * i + 1) * GRID_POINTS // (2 * count) for i in range(count)]
    coefficients = []
    for _ in range(fit.terms):
        rest, peaks = remez(xs, ys, weights, peaks)
        coefficients.append(form.round(rest[0]))
        peaks.remove(min(peaks, key=lambda i: abs(xs[i])))
        ys = [(y - coefficients[-1]) / x for x, y in zip(xs, ys, strict=True)]
        weights = [abs(w * x) for x, w in zip(xs, weights, strict=True)]
    error = max(abs(y * w) for y, w in zip(ys, weights, strict=True))
    epsilons = float(mp.ldexp(error, form.fraction_bits))
    print(f"{form.name} {name}: {epsilons:.2g}", file=sys.stderr)
    return coefficients


def odd_fit(terms: int, high: Real, function: Function) -> Fit:
    """function(x) = x + x^3 P(x^2), up to `high`."""
    return Fit(
        terms,
        0,
        mp.mpf(high) ** 2,
        lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z * mp.sqrt(z) / function(mp.sqrt(z)),
    )


def gelu_fit(terms: int, tail: Function) -> Fit:
    """tail(a) = 2^(a P(a)) / 2, with the least absolute error."""
    return Fit(
        terms,
        0,
        mp.mpf(GELU_LIMIT),
        lambda a: mp.log(2 * tail(a), 2) / a,
        lambda a: a * tail(a) * mp.log(2),
    )


def gelu_fits() -> dict[str, Fit]:
    def tanh_tail(a: Real) -> Real:
        return (1 - mp.tanh(mp.sqrt(2 / mp.pi) * (a + 0.044715 * a**3))) / 2

    return {
        # Where f > 0, the tail has been halved at least once more.
        "exp2": Fit(
            5, -0.5, 0.5, lambda f: (2**f - 1) / f, lambda f: f / (2 if f < 0 else 4)
        ),
        "erf_tail": gelu_fit(8, lambda a: mp.ncdf(-a)),
        "tanh_tail": gelu_fit(9, tanh_tail),
    }


def fits(form: Format) -> dict[str, Fit]:
    def terms(in_f32: int, in_f64: int) -> int:
        return in_f32 if form is F32 else in_f64

    def exp_tail(r: Real) -> Real:
        return (mp.expm1(r) - r) / r**2

    def atanh_tail(z: Real) -> Real:
        return (2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 2 - 2 * z / 3) / z**2

    def scaled_erfc(u: Real) -> Real:
        x = 3 * u / (1 - u)
        return mp.erfc(x) * mp.exp(x * x) * (1 + 2 * x)

    # Reduced arguments overshoot a little, as the quotient is rounded.
    exp_end = mp.log(2) / 2 * 1.001
    trig_end = mp.pi / 4 * 1.02
    root2 = mp.sqrt(2)
    return {
        "exp": Fit(
            terms(5, 10), -exp_end, exp_end, exp_tail, lambda r: r * r / mp.exp(r)
        ),
        "expm1": Fit(
            terms(5, 10), -exp_end, exp_end, exp_tail, lambda r: r * r / mp.expm1(r)
        ),
        "sinh": odd_fit(terms(3, 7), 1, mp.sinh),
        "log": Fit(
            terms(8, 20),
            1 / root2 - 1,
            root2 - 1,
            lambda f: (mp.log1p(f) - f) / f**2,
            lambda f: f * f / mp.log1p(f),
        ),
        "precise_log": Fit(
            terms(3, 7), 0, (3 - 2 * root2) ** 2, atanh_tail, lambda z: z * z / 2
        ),
        "sin": odd_fit(terms(3, 6), trig_end, mp.sin),
        "cos": Fit(
            terms(4, 7),
            0,
            trig_end**2,
            lambda z: (mp.cos(mp.sqrt(z)) - 1) / z,
            lambda z: z / mp.cos(mp.sqrt(z)),
        ),
        "atan": odd_fit(terms(8, 20), 1, mp.atan),
        "erf": Fit(
            terms(8, 22),
            0,
            mp.mpf(form.erf_limit),
            lambda x: -mp.log(mp.erfc(x)) / x - 1,
            lambda x: x * mp.erfc(x) / mp.erf(x),
        ),
        "erfc": Fit(
            terms(10, 22),
            -0.5,
            mp.mpf(form.erfc_limit) / (form.erfc_limit + 3) - 0.5,
            lambda v: (scaled_erfc(v + 0.5) - 1) / (v + 0.5),
            lambda v: (v + 0.5) / scaled_erfc(v + 0.5),
        ),
    }


def split(value: Real, parts: int, form: Format) -> list[Real]:
    head = form.round(value)
    return [head] + (split(value - head, parts - 1, form) if parts > 1 else [])


def two_over_pi_digits(form: Format) -> list[Real]:
    """Enough that the largest float, scaled down by all of them, is negligible."""
    width = form.fraction_bits
    count = (form.bias + 1 + 2 * width + 12) // width + 1
    with mp.workprec(width * (count + 2)):
        whole = [int(mp.ldexp(2 / mp.pi, width * (i + 1))) for i in range(count)]
    return [mp.ldexp(digits % 2**width, -width) for digits in whole]


def c_list(values: list[Real]) -> str:
    halves = (float(value).hex().split("p") for value in values)
    return ", ".join(f"{digits.rstrip('0')}p{power}" for digits, power in halves)


def c_table(name: str, table: list[Real]) -> str:
    return f".{name} = {{{len(table)}, (const double[]){{{c_list(table)}}}}},"


def c_gelu_definition() -> str:
    lines = [
        "const GeluTables gelu_tables = {",
        f".limit = {GELU_LIMIT},",
        *(c_table(n, fit_polynomial(n, fit, F32)) for n, fit in gelu_fits().items()),
        "};",
    ]
    return "\n".join(lines)


def c_definition(form: Format) -> str:
    constants = {
        "ln2": split(mp.log(2), 2, form),
        "log2_e": split(1 / mp.log(2), 2, form),
        "log10_2": split(mp.log10(2), 2, form),
        "log10_e": split(1 / mp.log(10), 2, form),
        "two_thirds": split(mp.mpf(2) / 3, 2, form),
        "half_pi": split(mp.pi / 2, 3, form),
    }
    tables = {"two_over_pi": two_over_pi_digits(form)} | {
        name: fit_polynomial(name, fit, form) for name, fit in fits(form).items()
    }
    numbers = dataclasses.asdict(form)
    lines = [
        f"const MathTables {numbers.pop('name')}_math_tables = {{",
        *(f".{name} = {number}," for name, number in numbers.items()),
        *(f".{name} = {{{c_list(parts)}}}," for name, parts in constants.items()),
        *(c_table(name, table) for name, table in tables.items()),
        "};",
    ]
    return "\n".join(lines)


if __name__ == "__main__":
    print("// Written by tools/make_math_tables.py.")
    print('#include "lower/math_tables.h"')
    for each in (F32, F64):
        print(f"\n{c_definition(each)}")
    print(f"\n{c_gelu_definition()}")
