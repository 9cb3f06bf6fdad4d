"""Functions given by samples or by coefficients: interpolating, differentiating, integrating and fitting."""

import math
from typing import Any

from .._dtypes import FLOAT64
from .._errors import InvalidArgument, Lacking
from .._native import apply
from . import _host, _promotion, _shapes, _sources, linalg
from ._array import ndarray
from ._creation import counting, ones, vander, zeros, zeros_like
from ._elements import cos, isnan
from ._host import Axes, along
from ._joining import concatenate, diff
from ._selection import take
from ._sorting import searchsorted
from ._sources import convert, held


def interp(x: Any, xp: Any, fp: Any, left: float | None = None, right: float | None = None) -> ndarray:
    x = convert(x, FLOAT64)
    knots = convert(xp, FLOAT64)
    values = convert(fp, FLOAT64)
    if knots.ndim != 1 or knots.shape != values.shape or knots.size == 0:
        raise InvalidArgument("`xp` and `fp` must be vectors of one length, and not empty")
    after = searchsorted(knots, x, "right")
    x0, x1 = (take(knots, places, mode="clip") for places in (after - 1, after))
    y0, y1 = (take(values, places, mode="clip") for places in (after - 1, after))
    slope = (y1 - y0) / (x1 - x0)
    result = slope * (x - x0) + y0
    # From an infinite value the line has no finite form, but it may have one from the other end.
    result = apply("where", (isnan(result), slope * (x - x1) + y1, result))
    for is_special, value in (
        ((x == x0) | (y0 == y1), y0),
        (x < knots[0], values[0] if left is None else left),
        (x > knots[-1], values[-1] if right is None else right),
    ):
        result = apply("where", (is_special, value, result))
    return apply("where", (isnan(x), math.nan, result)) if knots.size > 1 else result


def _slopes(f: ndarray, spacing: Any, axis: int) -> ndarray:
    """Central differences of the second order, and one-sided ones of the first at both ends."""
    if f.shape[axis] < 2:
        raise InvalidArgument("a gradient needs at least two elements along each axis")
    rows = _shapes.moveaxis(f, axis, -1)
    spacing = _sources.operand(spacing)
    if _shapes.ndim(spacing) == 0:
        first = last = spacing
        middle = (rows[..., 2:] - rows[..., :-2]) / (2.0 * spacing)
    elif spacing.shape == rows.shape[-1:]:
        gaps = diff(convert(spacing, _promotion.mean_for(spacing.dtype)))
        first = gaps[0]
        last = gaps[-1]
        sides = diff(rows) / gaps
        # Each side's slope counts by the length of the other.
        middle = (sides[..., :-1] * gaps[1:] + sides[..., 1:] * gaps[:-1]) / (gaps[:-1] + gaps[1:])
    else:
        raise InvalidArgument(f"coordinates of shape {spacing.shape} do not fit an axis of {f.shape[axis]}")
    parts = [diff(rows[..., :2]) / first, middle, diff(rows[..., -2:]) / last]
    return _shapes.moveaxis(concatenate(parts, -1), -1, axis).astype(f.dtype)


def gradient(f: Any, *varargs: Any, axis: Axes = None) -> Any:
    f = held(f)
    if f.dtype.kind == "b":
        raise TypeError("bools have no gradient")
    f = convert(f, _promotion.mean_for(f.dtype))
    axes = _host.places(axis, f.ndim)
    spacings = list(varargs) or [1.0]
    if len(spacings) == 1 and _shapes.ndim(spacings[0]) == 0:
        spacings *= len(axes)
    if len(spacings) != len(axes):
        raise TypeError(f"{len(spacings)} spacings do not fit {len(axes)} axes")
    results = tuple(_slopes(f, spacing, one) for spacing, one in zip(spacings, axes))
    return results[0] if len(results) == 1 else results


def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> ndarray:
    y = held(y)
    axis = _host.place(axis, y.ndim)
    if x is not None:
        x = held(x)
        dx = diff(x).reshape(-1, *[1] * (y.ndim - axis - 1)) if x.ndim == 1 else diff(x, axis=axis)
    heights = y[along(axis, slice(1, None))] + y[along(axis, slice(-1))]
    return held(heights * dx / 2.0).sum(axis)


def unwrap(p: Any, *, axis: int = -1, period: float = 2 * math.pi) -> ndarray:
    """Takes whole periods out of each step of more than half a period."""
    p = held(p)
    if p.dtype.kind != "f" and isinstance(period, int):
        raise Lacking("`unwrap` works on real numbers; give the period as a float")
    result: ndarray = p.astype(_promotion.mean_for(p.dtype))
    steps = diff(p, axis=axis)
    half = period / 2
    wrapped = (steps + half) % period - half
    wrapped = apply("where", ((wrapped == -half) & (steps > 0), half, wrapped))
    corrections = apply("where", (abs(steps) < half, 0, wrapped - steps))
    result[along(_host.place(axis, p.ndim), slice(1, None))] += corrections.cumsum(axis)
    return result


def polyval(p: Any, x: Any) -> ndarray:
    x = held(x)
    coefficients = convert(p)
    result = zeros_like(x)
    for place in range(len(coefficients)):
        result = result * x + coefficients[place]
    return result


def polyder(p: Any, m: int = 1) -> ndarray:
    coefficients = convert(p)
    for _ in range(_host.lengths(m)[0]):
        coefficients = (coefficients * counting(len(coefficients))[::-1])[:-1]
    return coefficients


def polyfit(x: Any, y: Any, deg: int, rcond: float | None = None, *, w: Any = None) -> ndarray:
    x = convert(x, FLOAT64)
    y = convert(y, FLOAT64)
    if x.ndim != 1 or x.size == 0 or y.ndim not in (1, 2) or len(y) != len(x):
        raise TypeError("`x` must be a vector that is not empty, and `y` must have its length")
    weights = ones(len(x)) if w is None else convert(w, FLOAT64)
    powers = vander(x, _host.lengths(deg)[0] + 1) * weights[:, None]
    # Columns of one size make the system far better conditioned.
    sizes = linalg.vector_norm(powers, axis=0)
    share = len(x) * math.ulp(1.0) if rcond is None else rcond
    solution = linalg.lstsq(powers / sizes, (y.T * weights).T, share)[0]
    return (solution.T / sizes).T


def _cosine_window(length: int, weights: tuple[float, ...]) -> ndarray:
    if length < 2:
        return ones(max(length, 0))
    angles = (2 * counting(length) - (length - 1)) * math.pi / (length - 1)
    result = zeros(length)
    for multiple, weight in enumerate(weights):
        result = result + weight * cos(multiple * angles)
    return result


def hanning(M: int) -> ndarray:
    return _cosine_window(M, (0.5, 0.5))


def hamming(M: int) -> ndarray:
    return _cosine_window(M, (0.54, 0.46))


def blackman(M: int) -> ndarray:
    return _cosine_window(M, (0.42, 0.5, 0.08))
