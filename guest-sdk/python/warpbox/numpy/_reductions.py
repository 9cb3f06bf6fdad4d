"""Reductions and scans."""

import math
from typing import Any

from .._dtypes import BOOL, DType
from .._errors import BadType, InvalidArgument
from .._native import apply
from . import _host, _promotion, _shapes
from ._array import ndarray
from ._creation import full
from ._host import Axes
from ._indexing import single, store
from ._joining import concatenate, on_axis
from ._sources import convert, held


def axes_of(a: ndarray, axis: Axes) -> list[int]:
    """NumPy lets a single number be reduced along a first or last axis."""
    if a.ndim == 0 and isinstance(axis, int) and axis in (0, -1):
        return []
    return _host.places(axis, a.ndim)


def count_of(a: ndarray, axis: Axes) -> int:
    """How many elements go into each result."""
    return math.prod(a.shape[one] for one in axes_of(a, axis))


def reduce(name: str, a: ndarray, axis: Axes, keepdims: bool = False) -> ndarray:
    return apply(name, (a,), (bool(keepdims), *axes_of(a, axis)))


def mask_for(where: Any, shape: tuple[int, ...]) -> ndarray:
    mask = held(where)
    if mask.dtype is not BOOL:
        raise BadType(f"`where` is a mask of bools, not of {mask.dtype}")
    return _shapes.broadcast_to(mask, shape)


def masked(a: ndarray, where: Any, otherwise: Any) -> ndarray:
    """`otherwise` in the place of the elements that NumPy's `where=` leaves out."""
    return a if where is True else apply("where", (mask_for(where, a.shape), a, otherwise))


def _in_type(a: Any, dtype: Any) -> ndarray:
    return held(a) if dtype is None else _shapes.astype(a, dtype, copy=False)


def _total(
    name: str, a: Any, axis: Axes, dtype: Any, out: Any, keepdims: bool, initial: Any, where: Any
) -> ndarray:
    is_product = name == "prod"
    terms = masked(_in_type(a, dtype), where, is_product)
    result = _in_type(reduce(name, terms, axis, keepdims), dtype)
    if initial is not None:
        result = apply("multiply" if is_product else "add", (result, result.dtype.type(initial)))
    return store(result, out, "unsafe")


def sum(
    a: Any,
    axis: Axes = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> ndarray:
    return _total("sum", a, axis, dtype, out, keepdims, initial, where)


def prod(
    a: Any,
    axis: Axes = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> ndarray:
    return _total("prod", a, axis, dtype, out, keepdims, initial, where)


def reduced_shape(a: ndarray, axis: Axes, keepdims: bool) -> list[int]:
    axes = axes_of(a, axis)
    if keepdims:
        return [1 if place in axes else length for place, length in enumerate(a.shape)]
    return [length for place, length in enumerate(a.shape) if place not in axes]


def _extreme(name: str, a: ndarray, axis: Axes, keepdims: bool, initial: Any, where: Any) -> ndarray:
    if initial is None:
        if where is not True:
            raise InvalidArgument(f"`{name}` with `where` needs an `initial` value")
        return reduce(name, a, axis, keepdims)
    first = a.dtype.type(initial)
    if count_of(a, axis) == 0:
        return single(full(reduced_shape(a, axis, keepdims), first))
    return apply(f"{name}imum", (reduce(name, masked(a, where, first), axis, keepdims), first))


def min(
    a: Any, axis: Axes = None, out: Any = None, keepdims: bool = False, initial: Any = None, where: Any = True
) -> ndarray:
    return store(_extreme("min", held(a), axis, keepdims, initial, where), out, "unsafe")


def max(
    a: Any, axis: Axes = None, out: Any = None, keepdims: bool = False, initial: Any = None, where: Any = True
) -> ndarray:
    return store(_extreme("max", held(a), axis, keepdims, initial, where), out, "unsafe")


def ptp(a: Any, axis: Axes = None, out: Any = None, keepdims: bool = False) -> ndarray:
    a = held(a)
    return store(max(a, axis, keepdims=keepdims) - min(a, axis, keepdims=keepdims), out)


def any(a: Any, axis: Axes = None, out: Any = None, keepdims: bool = False, *, where: Any = True) -> ndarray:
    return store(reduce("any", masked(held(a), where, False), axis, keepdims), out)


def all(a: Any, axis: Axes = None, out: Any = None, keepdims: bool = False, *, where: Any = True) -> ndarray:
    return store(reduce("all", masked(held(a), where, True), axis, keepdims), out)


def _one_axis(axis: Any) -> Any:
    if isinstance(axis, tuple | list):
        raise TypeError("this takes one axis, or None")
    return axis


def argmin(a: Any, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> ndarray:
    return store(reduce("argmin", held(a), _one_axis(axis), keepdims), out)


def argmax(a: Any, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> ndarray:
    return store(reduce("argmax", held(a), _one_axis(axis), keepdims), out)


def count_nonzero(a: Any, axis: Axes = None, *, keepdims: bool = False) -> ndarray:
    return reduce("sum", _in_type(a, BOOL), axis, keepdims)


def mean(
    a: Any,
    axis: Axes = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> ndarray:
    terms = _in_type(a, dtype)
    if where is True:
        result = reduce("mean", terms, axis, keepdims)
    else:
        total = sum(terms, axis, float, keepdims=keepdims, where=where)
        count = reduce("sum", mask_for(where, terms.shape), axis, keepdims)
        result = _in_type(total / count, _promotion.mean_for(terms.dtype))
    return store(_in_type(result, dtype), out, "unsafe")


def var(
    a: Any,
    axis: Axes = None,
    dtype: Any = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    correction: float | None = None,
) -> ndarray:
    if dtype is not None and DType(dtype).kind != "f":
        raise BadType(f"a variance is a real number, and not {DType(dtype)}")
    if correction is not None and ddof:
        raise InvalidArgument("give `ddof` or `correction`, and not both")
    ddof = float(ddof if correction is None else correction)
    terms = _in_type(a, dtype)
    if where is True:
        return store(apply("var", (terms, ddof), (bool(keepdims), *axes_of(terms, axis))), out)
    wide = convert(terms, float)
    gaps = wide - mean(wide, axis, keepdims=True, where=where)
    count = reduce("sum", mask_for(where, terms.shape), axis, keepdims)
    result = sum(gaps * gaps, axis, keepdims=keepdims, where=where) / apply("maximum", (count - ddof, 0))
    return store(_in_type(result, _promotion.mean_for(terms.dtype)), out)


def std(
    a: Any,
    axis: Axes = None,
    dtype: Any = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    **options: Any,
) -> ndarray:
    return store(apply("sqrt", (var(a, axis, dtype, None, ddof, keepdims, **options),)), out)


def scan(name: str, a: Any, axis: int | None, dtype: Any = None, out: Any = None) -> ndarray:
    terms, axis = on_axis(_in_type(a, dtype), axis)
    return store(_in_type(apply(name, (terms,), (axis,)), dtype), out, "unsafe")


def cumsum(a: Any, axis: int | None = None, dtype: Any = None, out: Any = None) -> ndarray:
    return scan("cumsum", a, axis, dtype, out)


def cumprod(a: Any, axis: int | None = None, dtype: Any = None, out: Any = None) -> ndarray:
    return scan("cumprod", a, axis, dtype, out)


def _cumulative(name: str, x: ndarray, axis: int | None, dtype: Any, include_initial: bool) -> ndarray:
    if axis is None and x.ndim > 1:
        raise InvalidArgument(f"an array of shape {x.shape} needs an `axis`")
    result, axis = on_axis(scan(name, x, axis, dtype), axis)
    if not include_initial:
        return result
    first = full(reduced_shape(result, axis, True), name == "cumprod", result.dtype)
    return concatenate([first, result], axis)


def cumulative_sum(
    x: Any, /, *, axis: int | None = None, dtype: Any = None, out: Any = None, include_initial: bool = False
) -> ndarray:
    return store(_cumulative("cumsum", held(x), axis, dtype, include_initial), out)


def cumulative_prod(
    x: Any, /, *, axis: int | None = None, dtype: Any = None, out: Any = None, include_initial: bool = False
) -> ndarray:
    return store(_cumulative("cumprod", held(x), axis, dtype, include_initial), out)


def as_rows(a: ndarray, axis: Axes) -> ndarray:
    """The axes to reduce, as one last axis."""
    axes = axes_of(a, axis)
    kept = [place for place in range(a.ndim) if place not in axes]
    return _shapes.reshape(
        _shapes.transpose(a, kept + axes), [*reduced_shape(a, axis, False), count_of(a, axis)]
    )
