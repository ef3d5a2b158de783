"""Derives the polynomials of runtime/choreo/vector_maths.h: run it to print them.

Each is a weighted minimax fit, found by Lawson's reweighted least squares on Chebyshev points.
Coefficients are rounded to f32 one at a time from the lowest, and the rest refitted each time.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

Function = Callable[[float], float]


class Fit(NamedTuple):
    name: str
    low: float
    high: float
    terms: int
    target: Function
    weight: Function  # turns an error of the polynomial into a relative error of the result


def coefficients(fit: Fit) -> tuple[list[float], float]:
    """Returns the coefficients, lowest first, and the largest weighted error."""
    nodes = np.cos(np.pi * (np.arange(600) + 0.5) / 600)
    points = (fit.low + fit.high) / 2 + (fit.high - fit.low) / 2 * nodes
    weights = np.array([fit.weight(x) for x in points])
    basis = np.vander(points, fit.terms, increasing=True) * weights[:, None]
    rest = np.array([fit.target(x) for x in points]) * weights
    found: list[float] = []
    for fixed in range(fit.terms):
        free, emphasis, solution = basis[:, fixed:], np.ones(len(points)), np.zeros(1)
        for _ in range(200):
            scale = np.sqrt(emphasis / emphasis.sum())
            solution = np.linalg.lstsq(free * scale[:, None], rest * scale)[0]
            emphasis = scale**2 * np.abs(free @ solution - rest) + 1e-300
        found.append(float(np.float32(solution[0])))
        rest = rest - found[-1] * basis[:, fixed]
    return found, float(np.abs(rest).max())


def exp_tail(r: float) -> float:
    return (math.expm1(r) - r) / r**2


def gelu_factor(z: float) -> float:
    """(a + 2) Q(a) exp(a^2 / 2), where z = a / (a + 2) - 1/2 and Q is the normal tail."""
    a = 2 * (0.5 + z) / (0.5 - z)
    return (a + 2) * math.erfc(a / math.sqrt(2)) / 2 * math.exp(a * a / 2)


def series(first_power: int, sign: int) -> Function:
    """The tail of the series of sin, cos, sinh or cosh, as a function of the square."""
    return lambda s: sum(
        sign ** (k + 1) * s**k / math.factorial(first_power + 2 * k) for k in range(12)
    )


REDUCED = 0.3467  # ln(2) / 2, and a little for rounding in the reduction
FITS = [
    Fit("exp", -REDUCED, REDUCED, 4, exp_tail, lambda r: r * r / math.exp(r)),
    Fit("expm1", -REDUCED, REDUCED, 5, exp_tail, lambda r: abs(r * r / math.expm1(r))),
    Fit("exp2", -0.5, 0.5, 5, lambda r: (2**r - 1) / r, lambda r: abs(r) / 2**r),
    Fit(
        "log",
        math.sqrt(0.5) - 1,
        math.sqrt(2) - 1,
        8,
        lambda f: (math.log1p(f) - f) / f**2,
        lambda f: abs(f * f / math.log1p(f)),
    ),
    Fit("softplus", 0, 1, 9, lambda e: (math.log1p(e) - e) / e**2, lambda e: e * e / math.log1p(e)),
    Fit(
        "gelu",
        -0.5,
        14.6 / 16.6 - 0.5,
        10,
        lambda z: (gelu_factor(z) - 1) / (z + 0.5),
        lambda z: (z + 0.5) / gelu_factor(z),
    ),
    Fit("erf below 1", 0, 1, 7, lambda s: math.erf(s**0.5) / s**0.5 - 1, lambda s: 1.0),
    Fit("erf above 1", 0, 3, 8, lambda d: math.log(math.erfc(1 + d)), lambda d: math.erfc(1 + d)),
    Fit("sinh", 0, REDUCED**2, 2, series(3, 1), lambda s: s),
    Fit("cosh", 0, REDUCED**2, 3, series(2, 1), lambda s: s),
    Fit("sin", 0, (math.pi / 2) ** 2, 4, series(3, -1), lambda s: s**1.5 / math.sin(s**0.5)),
]


def inverse_pi_pieces(skipped: int) -> list[float]:
    """1/pi without its first `skipped` groups of 26 bits: two such groups, then the rest."""
    one = 1 << 400

    def arctan_of_inverse(n: int) -> int:
        return sum((-1) ** k * (one // n ** (2 * k + 1) // (2 * k + 1)) for k in range(100))

    inverse = one * one // (16 * arctan_of_inverse(5) - 4 * arctan_of_inverse(239))  # Machin
    tails = [inverse % (one >> 26 * (skipped + k)) for k in range(3)]
    return [(tails[0] - tails[1]) / one, (tails[1] - tails[2]) / one, tails[2] / one]


def literals(values: list[float]) -> str:
    return ", ".join(f"{np.float32(value)!s}f" for value in values)


if __name__ == "__main__":
    for each in FITS:
        values, error = coefficients(each)
        print(f"{each.name}: {literals(values)}  // relative error {error:.1e}")
    for skipped in range(4):
        print("1/pi:", ", ".join(piece.hex() for piece in inverse_pi_pieces(skipped)))
