"""Fit the approximations of the formula library, and write tensorweb/formula/coefficients.py.

Run it from the repository's root, and then `ruff format`. It prints the error of each fit.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import mpmath as mp
import numpy as np

Real = Callable[[Any], Any]

mp.mp.dps = 60


def of_root(function: Real) -> Real:
    return lambda square: function(mp.sqrt(square))


def erfc_remainder(t: Any) -> Any:
    x = 4 * (1 + t) / max(1 - t, 1e-20)
    return (1 + 2 * x) * mp.exp(x * x) * mp.erfc(x)


def erfinv_ratio(s: Any) -> Any:
    x = mp.sqrt(-mp.expm1(-s * s))
    return mp.erfinv(x) / x


# What is fitted, in words and as a function; its interval; its terms for float32 and float64.
POLYNOMIALS: dict[str, tuple[str, Real, tuple[float, float], tuple[int, int]]] = {
    "EXP": (
        "(exp(r) - 1 - r) / r², in r",
        lambda r: (mp.expm1(r) - r) / r**2,
        (-0.347, 0.348),
        (5, 11),
    ),
    "ATANH": (
        "2 (atanh(s) - s) / s³, in s²",
        of_root(lambda s: 2 * (mp.atanh(s) - s) / s**3),
        (0, 0.0295),
        (4, 8),
    ),
    "SIN": ("(sin(r) - r) / r³, in r²", of_root(lambda r: (mp.sin(r) - r) / r**3), (0, 1), (4, 7)),
    "COS": ("(cos(r) - 1) / r², in r²", of_root(lambda r: (mp.cos(r) - 1) / r**2), (0, 1), (4, 8)),
    "ATAN": (
        "(atan(r) - r) / r³, in r²",
        of_root(lambda r: (mp.atan(r) - r) / r**3),
        (0, 1),
        (9, 21),
    ),
    "ERF": ("erf(x) / x, in x²", of_root(lambda x: mp.erf(x) / x), (0, 1), (7, 12)),
    "ERFC": ("(1 + 2x) exp(x²) erfc(x), in (x - 4) / (x + 4)", erfc_remainder, (-1, 1), (11, 24)),
    "LGAMMA": ("lgamma(2 + t) / t, in t", lambda t: mp.loggamma(2 + t) / t, (-0.5, 0.5), (8, 18)),
}

# The same for ratios of polynomials, to float32's precision: the terms above and below the line.
RATIOS: dict[str, tuple[str, Real, tuple[float, float], tuple[int, int]]] = {
    "ERF_RATIO": ("erf(x) / x, in x²", of_root(lambda x: mp.erf(x) / x), (0, 15.4), (6, 6)),
    "ERFINV_RATIO": ("erfinv(x) / x, in sqrt(-log(1 - x²))", erfinv_ratio, (0, 6.1), (8, 7)),
}


def fit_polynomial(function: Real, interval: tuple[float, float], terms: int) -> tuple[float, ...]:
    coefficients = mp.chebyfit(function, interval, terms)
    inside = mp.linspace(*interval, 202)[1:-1]
    error = max(abs(mp.polyval(coefficients, x) - function(x)) for x in inside)
    print(f"  {terms} terms: absolute error {float(error):.1e}")
    return tuple(float(value) for value in reversed(coefficients))


def fit_ratio(
    function: Real, interval: tuple[float, float], above: int, below: int
) -> tuple[tuple[float, ...], ...]:
    """Linear least squares, reweighted towards the smallest greatest relative error."""
    low, high = interval
    x = low + (high - low) * (1 + np.polynomial.chebyshev.chebpts1(400)) / 2
    y = np.array([float(function(mp.mpf(point))) for point in x])
    powers = np.vander(x, max(above, below), increasing=True)
    system = np.hstack([powers[:, :above], -y[:, None] * powers[:, 1:below]])
    weights, divisor = np.ones_like(x), np.ones_like(x)
    for _ in range(200):
        rows = np.sqrt(weights) / (y * divisor)
        weighted = system * rows[:, None]
        columns = np.linalg.norm(weighted, axis=0)
        solution = np.linalg.lstsq(weighted / columns, y * rows)[0] / columns
        top, bottom = solution[:above], np.array([1, *solution[above:]])
        divisor = powers[:, :below] @ bottom
        error = abs(powers[:, :above] @ top / divisor / y - 1)
        weights *= np.sqrt(error / error.max())
        weights /= weights.max()
    print(f"  {above} over {below} terms: relative error {error.max():.1e}")
    return tuple(top.tolist()), tuple(bottom.tolist())


def main() -> None:
    lines = [
        '"""Fitted coefficients, lowest power first. Written by tools/fit_coefficients.py."""',
        "",
        "from tensorweb.core.dtypes import float32, float64",
    ]
    for name, (words, function, interval, counts) in POLYNOMIALS.items():
        print(name)
        single, double = (fit_polynomial(function, interval, terms) for terms in counts)
        single = tuple(float(str(np.float32(value))) for value in single)
        lines += ["", f"# {words} on {list(interval)}"]
        lines.append(f"{name} = {{float32: {single}, float64: {double}}}")
    for name, (words, function, interval, counts) in RATIOS.items():
        print(name)
        lines += ["", f"# {words} on {list(interval)}: a numerator and a denominator"]
        lines.append(f"{name} = {fit_ratio(function, interval, *counts)}")
    with mp.workprec(1400):
        lines += ["", "# The first 1280 bits after the point of 2 / π"]
        digits = f"{int(mp.floor(mp.ldexp(2 / mp.pi, 1280))):x}"
        rows = " ".join(f'"{digits[start : start + 80]}"' for start in range(0, len(digits), 80))
        lines.append(f"TWO_OVER_PI = int({rows}, 16)")
    Path("tensorweb/formula/coefficients.py").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
