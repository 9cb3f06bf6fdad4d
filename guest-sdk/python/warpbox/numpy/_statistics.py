"""Averages, quantiles and correlations."""

import math
from typing import Any

from .._dtypes import FLOAT64
from .._errors import InvalidArgument, Lacking
from .._native import apply
from . import _host, _promotion, _reductions, _shapes, _sources, _state
from ._array import ndarray
from ._creation import full
from ._elements import clip, divide, isnan, sqrt
from ._host import Axes
from ._indexing import single, store
from ._joining import concatenate
from ._sorting import sort
from ._sources import convert, held

_METHODS = ("linear", "lower", "higher", "nearest", "midpoint")


def average(
    a: Any, axis: Axes = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False
) -> Any:
    a = held(a)
    if weights is None:
        result = a.mean(axis, keepdims=keepdims)
        total = result.dtype.type(_reductions.count_of(a, axis))
    else:
        weights = _weights_for(a, held(weights), axis)
        dtype = _promotion.promote(_promotion.mean_for(a.dtype), weights.dtype)
        total = weights.sum(axis, dtype, keepdims=keepdims)
        if not _state.is_tracing and (total == 0).any():
            raise ZeroDivisionError("the weights add up to 0")
        result = (convert(a, dtype) * weights).sum(axis, keepdims=keepdims) / total
    return (result, single(full(result.shape, total))) if returned else result


def _weights_for(a: ndarray, weights: ndarray, axis: Axes) -> ndarray:
    """The weights with as many axes as the array."""
    if weights.shape == a.shape:
        return weights
    if axis is None:
        raise TypeError("weights of another shape than the array's need an `axis`")
    axes = _host.places(axis, a.ndim)
    if weights.shape != tuple(a.shape[one] for one in axes):
        raise InvalidArgument(f"weights of shape {weights.shape} do not fit axis {axis} of shape {a.shape}")
    return _shapes.moveaxis(_shapes.with_axes(weights, a.ndim), range(-len(axes), 0), axes)


def with_kept_axes(
    result: ndarray, a: ndarray, axis: Axes, keepdims: bool, leading: tuple[int, ...] = ()
) -> ndarray:
    return (
        single(result.reshape(*leading, *_reductions.reduced_shape(a, axis, True)))
        if keepdims and a.ndim
        else result
    )


def median(
    a: Any, axis: Axes = None, out: Any = None, overwrite_input: bool = False, keepdims: bool = False
) -> ndarray:
    a = held(a)
    rows = sort(_reductions.as_rows(a, axis))
    count = rows.shape[-1]
    result = rows[..., (count - 1) // 2 : count // 2 + 1].mean(-1)
    if count and a.dtype.kind == "f":
        result = apply("where", (isnan(rows[..., -1]), math.nan, result))
    return store(with_kept_axes(result, a, axis, keepdims), out)


def fractions(q: Any, method: str) -> Any:
    """Checks the arguments of a quantile. A plain number stays one, and so takes the array's type."""
    if method not in _METHODS:
        raise Lacking(f"the methods of a quantile are {', '.join(_METHODS)}, and not {method!r}")
    q = _sources.operand(q)
    if _sources.is_number(q):
        is_valid = 0 <= q <= 1
    else:
        is_valid = _state.is_tracing or ((q >= 0) & (q <= 1)).all()
    if not is_valid:
        raise InvalidArgument("a quantile is from 0 to 1, and a percentile from 0 to 100")
    return q


def of_hundred(q: Any) -> Any:
    return q / 100 if _sources.is_number(q) else divide(q, 100)


def quantile(
    a: Any,
    q: Any,
    axis: Axes = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
) -> ndarray:
    a = held(a)
    q = fractions(q, method)
    rows = _reductions.as_rows(a, axis)
    result = apply("quantile", (rows, q, method), (rows.ndim - 1,))
    return store(with_kept_axes(result, a, axis, keepdims, getattr(q, "shape", ())), out)


def percentile(a: Any, q: Any, *args: Any, **options: Any) -> ndarray:
    return quantile(a, of_hundred(q), *args, **options)


def _variables(m: Any, rowvar: bool, dtype: Any) -> ndarray:
    """A row for each variable."""
    data = convert(m, dtype)
    if data.ndim > 2:
        raise InvalidArgument(f"the data is a vector or a matrix, not an array of shape {data.shape}")
    return data.T if data.ndim == 2 and not rowvar else _shapes.with_axes(data, 2)


def cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    *,
    dtype: Any = None,
) -> ndarray:
    dtype = FLOAT64 if dtype is None else dtype
    data = _variables(m, rowvar, dtype)
    if y is not None:
        data = concatenate([data, _variables(y, rowvar or _shapes.shape(y)[:1] == (1,), dtype)])
    if ddof is None:
        ddof = 0 if bias else 1
    centred = data - data.mean(1, keepdims=True)
    return (centred @ centred.T / float(max(data.shape[1] - ddof, 0))).squeeze()


def corrcoef(x: Any, y: Any = None, rowvar: bool = True, *, dtype: Any = None) -> ndarray:
    covariance = cov(x, y, rowvar, dtype=dtype)
    if covariance.ndim == 0:
        return covariance / covariance
    spread = sqrt(covariance.diagonal())
    return clip(covariance / spread[:, None] / spread, -1, 1)
