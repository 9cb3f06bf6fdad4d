"""Fits the polynomials of src/emit/maths/tables.rs. It needs mpmath, and takes about a minute.

python3 fit.py > src/emit/maths/tables.rs && rustfmt src/emit/maths/tables.rs
"""

from collections.abc import Callable
from typing import Any

import mpmath as mp

Real = Any
Function = Callable[[Real], Real]
mp.mp.dps = 90


def fit(target: Function, weight: Function, span: tuple[Real, Real], terms: int, bits: int) -> list[Real]:
    """Least squares at Chebyshev nodes. Each coefficient is rounded before the higher ones are fitted."""
    low, high = span
    count = 2 * (terms + 20)
    nodes = [low + (high - low) * (1 + mp.cospi((i + mp.mpf(0.5)) / count)) / 2 for i in range(count)]
    rows = [[weight(x) * x**power for power in range(terms)] for x in nodes]
    rest = mp.matrix([weight(x) * target(x) for x in nodes])
    found = []
    for power in range(terms):
        basis = mp.matrix([row[power:] for row in rows])
        exact = mp.lu_solve(basis.T * basis, basis.T * rest)[0]
        with mp.workprec(bits):
            found.append(+exact)
        rest -= found[-1] * basis[:, 0]
    return found


def table(name: str, doc: str, target: Function, weight: Function, span: Any, terms: tuple[int, int]) -> None:
    """`span` may be a list of two, for f32 and f64."""
    spans = span if isinstance(span, list) else [span, span]
    fits = [
        fit(target, weight, own, count, bits) for own, count, bits in zip(spans, terms, (24, 53), strict=True)
    ]
    single, double = (", ".join(repr(float(value)) for value in values) for values in fits)
    print(f"\n/// {doc}\npub const {name}: Table = Table {{ single: &[{single}], double: &[{double}] }};")


def atanh_tail(z: Real) -> Real:
    return (2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 2) / z


def odd_tail(function: Function) -> Function:
    return lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z


def scaled_erfc(t: Real) -> Real:
    x = 4 * (1 + t) / (1 - t)
    return (1 + 2 * x) * mp.exp(x * x) * mp.erfc(x) - 1


def main() -> None:
    print("//! Polynomials, from the constant term up, and the bits of 2/π. `fit.py` writes this file.")
    print("\npub struct Table { pub single: &'static [f64], pub double: &'static [f64] }")
    eighth, near_one = (0, (mp.pi / 4 + 0.01) ** 2), (0, 0.0295)
    table("EXP", "(e^r - 1 - r) / r².", lambda r: (mp.expm1(r) - r) / r**2, abs, (-0.347, 0.347), (5, 11))
    table("LOG", "(2 atanh(s) / s - 2) / z, where z = s².", atanh_tail, abs, near_one, (3, 7))
    table(
        "LOG_TAIL", "(`LOG` - 2/3) / z.", lambda z: (atanh_tail(z) - mp.mpf(2) / 3) / z, abs, near_one, (0, 8)
    )
    table("SIN", "(sin(r) / r - 1) / z, where z = r².", odd_tail(mp.sin), abs, eighth, (3, 6))
    table("COS", "(cos(r) - 1) / z.", lambda z: (mp.cos(mp.sqrt(z)) - 1) / z, abs, eighth, (4, 7))
    table("ASIN", "(asin(r) / r - 1) / z.", odd_tail(mp.asin), abs, (0, 0.25), (5, 12))
    table("ATAN", "(atan(r) / r - 1) / z.", odd_tail(mp.atan), abs, (0, 1), (8, 20))
    table(
        "ERF",
        "-ln(erfc(x)) / x - 1.",
        lambda x: -mp.log(mp.erfc(x)) / x - 1,
        lambda x: x * mp.erfc(x) / mp.erf(x),
        [(0, 4), (0, 6)],
        (9, 23),
    )
    doc = "(1 + 2x) e^(x²) erfc(x) - 1, in t = (x - 4) / (x + 4)."
    table("ERFC", doc, scaled_erfc, lambda _: 1, (-1, 0.75), (0, 23))
    with mp.workprec(1400):
        bits = int(mp.ldexp(2 / mp.pi, 19 * 64))
    words = ", ".join(hex(bits >> 64 * (19 - index) & (2**64 - 1)) for index in range(20))
    print(f"\n/// The first word is its whole part.\npub const TWO_OVER_PI: [u64; 20] = [{words}];")


if __name__ == "__main__":
    main()
