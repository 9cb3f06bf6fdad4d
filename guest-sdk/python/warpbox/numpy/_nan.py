"""Reductions that pass over NaN."""

import math
from typing import Any

from .._errors import InvalidArgument
from .._native import apply
from . import _reductions, _shapes, _state, _statistics
from ._array import ndarray
from ._creation import full
from ._elements import ceil, floor, isnan, maximum, rint
from ._host import Axes
from ._indexing import single, store
from ._selection import take_along_axis
from ._sorting import sort
from ._sources import convert, held
from ._types import result_type


def _replaced(a: Any, value: float) -> ndarray:
    found = held(a)
    return apply("where", (isnan(found), value, found)) if found.dtype.kind == "f" else found


def nansum(a: Any, *args: Any, **options: Any) -> ndarray:
    return _reductions.sum(_replaced(a, 0), *args, **options)


def nanprod(a: Any, *args: Any, **options: Any) -> ndarray:
    return _reductions.prod(_replaced(a, 1), *args, **options)


def nancumsum(a: Any, *args: Any, **options: Any) -> ndarray:
    return _reductions.cumsum(_replaced(a, 0), *args, **options)


def nancumprod(a: Any, *args: Any, **options: Any) -> ndarray:
    return _reductions.cumprod(_replaced(a, 1), *args, **options)


def _extreme(name: str, a: ndarray, axis: Axes, keepdims: bool) -> ndarray:
    result = _reductions.reduce(name, _replaced(a, math.inf if name == "min" else -math.inf), axis, keepdims)
    if a.dtype.kind != "f":
        return result
    return apply("where", (isnan(a).all(axis, keepdims=keepdims), math.nan, result))


def nanmin(a: Any, axis: Axes = None, out: Any = None, keepdims: bool = False) -> ndarray:
    return store(_extreme("min", held(a), axis, keepdims), out)


def nanmax(a: Any, axis: Axes = None, out: Any = None, keepdims: bool = False) -> ndarray:
    return store(_extreme("max", held(a), axis, keepdims), out)


def _with_numbers(a: Any, axis: int | None, value: float) -> ndarray:
    a = held(a)
    if a.dtype.kind == "f" and a.size:
        _state.refuse_in_trace("check that each row has a number", "replace NaN with `where`")
        if isnan(a).all(axis).any():
            raise InvalidArgument("a row has nothing but NaN")
    return _replaced(a, value)


def nanargmin(a: Any, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> ndarray:
    return _reductions.argmin(_with_numbers(a, axis, math.inf), axis, out, keepdims=keepdims)


def nanargmax(a: Any, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> ndarray:
    return _reductions.argmax(_with_numbers(a, axis, -math.inf), axis, out, keepdims=keepdims)


def nanmean(
    a: Any,
    axis: Axes = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> ndarray:
    a = held(a)
    return _reductions.mean(a, axis, dtype, out, keepdims, where=~isnan(a) & where)


def nanvar(
    a: Any,
    axis: Axes = None,
    dtype: Any = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> ndarray:
    a = held(a)
    is_counted = ~isnan(a) & where
    result = _reductions.var(a, axis, dtype, None, ddof, keepdims, where=is_counted)
    if a.dtype.kind == "f":
        result = apply("where", (is_counted.sum(axis, keepdims=keepdims) > ddof, result, math.nan))
    return store(result, out)


def nanstd(
    a: Any,
    axis: Axes = None,
    dtype: Any = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> ndarray:
    return store(apply("sqrt", (nanvar(a, axis, dtype, None, ddof, keepdims, where=where),)), out)


def _sorted_rows(a: ndarray, axis: Axes) -> tuple[ndarray, ndarray]:
    """The rows, in which NaN comes last, and the place of each one's last number."""
    rows = sort(_reductions.as_rows(a, axis))
    if rows.shape[-1] == 0:
        rows = full((*rows.shape[:-1], 1), math.nan, rows.dtype)
    return rows, maximum((~isnan(rows)).sum(-1, keepdims=True) - 1, 0)


def nanmedian(
    a: Any, axis: Axes = None, out: Any = None, overwrite_input: bool = False, keepdims: bool = False
) -> ndarray:
    a = held(a)
    if a.dtype.kind != "f":
        return _statistics.median(a, axis, out, keepdims=keepdims)
    rows, last = _sorted_rows(a, axis)
    middle = take_along_axis(rows, (last + convert([0, 1])) // 2).mean(-1)
    return store(_statistics.with_kept_axes(middle, a, axis, keepdims), out)


def nanquantile(
    a: Any,
    q: Any,
    axis: Axes = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
) -> ndarray:
    a = held(a)
    if a.dtype.kind != "f":
        return _statistics.quantile(a, q, axis, out, method=method, keepdims=keepdims)
    q = _statistics.fractions(q, method)
    rows, last = _sorted_rows(a, axis)
    places = last * convert(q, float).ravel()
    if method in ("linear", "midpoint"):
        below = convert(take_along_axis(rows, floor(places).astype(int)), float)
        above = take_along_axis(rows, ceil(places).astype(int))
        share = places % 1 if method == "linear" else 0.5
        found = (below + (above - below) * share).astype(result_type(a, q))
    else:
        rounding = {"lower": floor, "higher": ceil, "nearest": rint}[method]
        found = take_along_axis(rows, rounding(places).astype(int))
    leading = _shapes.shape(q)
    result = single(_shapes.copy(_shapes.moveaxis(found, -1, 0)).reshape((*leading, *rows.shape[:-1])))
    return store(_statistics.with_kept_axes(result, a, axis, keepdims, leading), out)


def nanpercentile(a: Any, q: Any, *args: Any, **options: Any) -> ndarray:
    return nanquantile(a, _statistics.of_hundred(q), *args, **options)
