"""Three functions of float64 arrays, written once for NumPy, CuPy and `warpbox.numpy`."""

import math
from collections.abc import Callable
from typing import Any


def black_scholes(np: Any, erf: Any, S: Any, K: Any, T: Any, r: Any, v: Any) -> tuple[Any, ...]:
    def N(x: Any) -> Any:
        return (1 + erf(x / math.sqrt(2))) / 2

    spread = v * np.sqrt(T)
    d = (np.log(S / K) + (r + v * v / 2) * T) / spread
    D = K * np.exp(-r * T)
    call = S * N(d) - D * N(d - spread)
    return call, call - S + D


def haversine(np: Any, erf: Any, p: Any, q: Any) -> tuple[Any, ...]:
    a, b = 0.7098, 1.2389
    h = np.sin((p - a) / 2) ** 2 + math.cos(a) * np.cos(p) * np.sin((q - b) / 2) ** 2
    return (2 * 3959 * np.arcsin(np.sqrt(h)),)


def crime_index(np: Any, erf: Any, P: Any, A: Any, R: Any) -> tuple[Any, ...]:
    c = (np.where(P > 500_000, 0, P) + 2 * A - 2000 * R) / 1e5
    return (np.where(c > 0.02, 0.032, np.where(c < 0.01, 0.005, c)).sum(),)


FORMULAS: dict[str, Callable[..., tuple[Any, ...]]] = {
    "black_scholes": black_scholes,
    "haversine": haversine,
    "crime_index": crime_index,
}
