"""Making arrays."""

import collections.abc
import itertools
import math
import operator
from collections.abc import Callable, Iterable
from typing import Any, SupportsIndex

from .. import _dtypes
from .._buffer import Buffer, whole_elements
from .._dtypes import FLOAT64, INT64, DType
from .._errors import InvalidArgument
from .._native import Array, apply, make
from . import _host, _indexing, _promotion, _shapes, _sources
from ._array import check_device, ndarray
from ._host import Lengths
from ._sources import convert, held
from ._types import result_type


def asarray(
    a: Any, dtype: Any = None, order: str | None = None, *, device: object = None, copy: bool | None = None
) -> ndarray:
    """`a` itself if it is an array of that type, and otherwise a snapshot of it."""
    check_device(device)
    made = convert(a, dtype)
    if order in ("C", "F") and not made.flags[order] or (copy and made is a):
        made = _shapes.copy(made, order)
    if copy is False and made is not a:
        raise InvalidArgument("this array cannot be made without a copy")
    return made


def array(
    object: Any, dtype: Any = None, *, copy: bool | None = True, order: str = "K", ndmin: int = 0
) -> ndarray:
    """From numbers, nested sequences, an `array.array`, a `memoryview`, a `Buffer` or another array."""
    return _shapes.with_axes(asarray(object, dtype, order, copy=copy), ndmin)


def ascontiguousarray(a: Any, dtype: Any = None) -> ndarray:
    return array(a, dtype, copy=None, order="C", ndmin=1)


def asfortranarray(a: Any, dtype: Any = None) -> ndarray:
    return array(a, dtype, copy=None, order="F", ndmin=1)


def from_dlpack(x: Any, /, *, device: object = None, copy: bool | None = None) -> ndarray:
    if not isinstance(x, ndarray):
        raise BufferError("no other library's memory is on the device; use `asarray`")  # noqa: TRY004
    return asarray(x, device=device, copy=copy)


def frombuffer(
    buffer: collections.abc.Buffer, dtype: Any = float, count: int = -1, offset: int = 0
) -> ndarray:
    """A snapshot. The bytes of a `warpbox.Buffer` stay on the device."""
    dtype = DType(dtype)
    whole = buffer.cast("uint8") if isinstance(buffer, Buffer) else _dtypes.flat_bytes(memoryview(buffer))
    end = whole.nbytes if count < 0 else offset + count * dtype.itemsize
    if not 0 <= offset <= end <= whole.nbytes:
        raise InvalidArgument(f"bytes {offset} to {end} are not within the {whole.nbytes} given")
    shape = [whole_elements(end - offset, dtype)]
    if not isinstance(whole, Buffer):
        return _sources.upload(whole[offset:end], dtype, shape)
    part = whole[offset:end]
    # A device loads an element only from a multiple of its size.
    return _sources.taken_from(part.copy() if offset % dtype.itemsize else part, dtype, shape)


def fromiter(iter: Iterable[Any], dtype: Any, count: int = -1) -> ndarray:
    items = list(iter if count < 0 else itertools.islice(iter, count))
    if len(items) < count:
        raise InvalidArgument(f"the iterator has {len(items)} items, and not {count}")
    return convert(items, dtype)


def full(
    shape: Lengths, fill_value: Any, dtype: Any = None, order: str = "C", *, device: object = None
) -> ndarray:
    check_device(device)
    lengths = _host.lengths(shape)
    if order == "F":
        return _shapes.copy(full(lengths, fill_value, dtype), "F")
    if order != "C":
        raise InvalidArgument(f"the order is `C` or `F`, not {order!r}")
    if _sources.is_number(fill_value):
        if dtype is None:
            return make("full", (fill_value,), (0, *lengths))
        dtype = DType(dtype)
        if not isinstance(fill_value, float):
            fill_value = _sources.number_for(fill_value, dtype)
        if dtype.kind == "f" or not isinstance(fill_value, float):
            return make("full", (fill_value,), (dtype.code, *lengths))
    value = held(fill_value)
    code = value._element if dtype is None else DType(dtype).code
    return make("astype", (_shapes.broadcast_to(value, lengths),), (code,))


def zeros(shape: Lengths, dtype: Any = None, order: str = "C", *, device: object = None) -> ndarray:
    return full(shape, 0, DType(dtype), order, device=device)


def ones(shape: Lengths, dtype: Any = None, order: str = "C", *, device: object = None) -> ndarray:
    return full(shape, 1, DType(dtype), order, device=device)


def full_like(
    a: Any,
    fill_value: Any,
    dtype: Any = None,
    order: str = "K",
    *,
    shape: Lengths | None = None,
    device: object = None,
) -> ndarray:
    a = held(a)
    lengths = a.shape if shape is None else shape
    return full(lengths, fill_value, dtype or a.dtype, "C" if order in ("K", "A") else order, device=device)


def zeros_like(a: Any, dtype: Any = None, order: str = "K", **options: Any) -> ndarray:
    return full_like(a, 0, dtype, order, **options)


def ones_like(a: Any, dtype: Any = None, order: str = "K", **options: Any) -> ndarray:
    return full_like(a, 1, dtype, order, **options)


def counting(length: SupportsIndex, start: int = 0) -> ndarray:
    """So many int64 that count up."""
    return make("arange", (start, 1), (INT64.code, *_host.lengths(operator.index(length))))


def arange(
    start: Any = None, stop: Any = None, step: Any = None, dtype: Any = None, *, device: object = None
) -> ndarray:
    check_device(device)
    if stop is None:
        start, stop = None, start
    given = (0 if start is None else start, stop, 1 if step is None else step)
    dtype = result_type(INT64, *map(_sources.operand, given)) if dtype is None else DType(dtype)
    start, stop, step = (one.item() if isinstance(one, Array) else one for one in given)
    if all(isinstance(one, int) for one in (start, stop, step)):
        length = max(-((start - stop) // step), 0)
    elif math.isfinite(steps := (stop - start) / step):
        length = max(math.ceil(steps), 0)
    else:
        raise InvalidArgument(f"there is no range from {start} to {stop} by {step}")
    [length] = _host.lengths(length)
    if length < 2:
        return convert([start] * length, dtype)
    # NumPy converts the first two elements, and steps by their difference in that type.
    first = dtype.type(start).item()
    second = dtype.type(start + step).item()
    if dtype.kind == "f" and dtype is not FLOAT64:
        places = make("arange", (0, 1), (_dtypes.FLOAT32.code, length))
        return convert(places * (second - first) + first, dtype)
    if dtype.kind == "b" and length > 2:
        raise TypeError("a range of bools has at most two elements")
    if dtype is _dtypes.UINT64:
        return convert(convert(counting(length), dtype) * ((second - first) % (1 << 64)) + first)
    return make("arange", (+first, second - first), (dtype.code, length))


def linspace(
    start: Any,
    stop: Any,
    num: SupportsIndex = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
    *,
    device: object = None,
) -> Any:
    check_device(device)
    [count] = _host.lengths(operator.index(num))
    start = _sources.operand(start)
    stop = _sources.operand(stop)
    real = result_type(start, stop, 1.0)
    if isinstance(start, Array) or isinstance(stop, Array):
        start, stop = _shapes.broadcast_arrays(convert(start, real), convert(stop, real))
    else:
        start = float(start)
        stop = float(stop)
    gaps = count - 1 if endpoint else count
    step = (stop - start) / gaps if gaps > 0 else math.nan
    places = counting(count).reshape(count, *[1] * getattr(start, "ndim", 0))
    made = convert(places, real) * (step if gaps > 0 else stop - start) + start
    if endpoint and count > 1:
        made = apply("where", (places == gaps, stop, made))
    made = _shapes.moveaxis(made, 0, axis)
    if dtype is not None:
        made = convert(apply("floor", (made,)) if DType(dtype).kind in "iu" else made, dtype)
    return (made, real.type(step) if gaps > 0 else step) if retstep else made


def logspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, base: Any = 10.0, dtype: Any = None
) -> ndarray:
    if _shapes.ndim(base):
        raise InvalidArgument("the base is one number")
    return convert(base ** linspace(start, stop, num, endpoint), dtype)


def geomspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True, dtype: Any = None) -> ndarray:
    start, stop = _shapes.broadcast_arrays(convert(start, float), convert(stop, float))
    if ((start == 0) | (stop == 0)).any():
        raise InvalidArgument("a geometric sequence cannot include 0")
    sign = apply("sign", (start,))
    made = sign * logspace(apply("log10", (start * sign,)), apply("log10", (stop * sign,)), num, endpoint)
    if num > 0:
        made[0] = start
    if endpoint and num > 1:
        made[-1] = stop
    return convert(made, dtype)


def eye(N: int, M: int | None = None, k: int = 0, dtype: Any = float, *, device: object = None) -> ndarray:
    check_device(device)
    return convert(counting(N, k)[:, None] == counting(N if M is None else M), DType(dtype))


def identity(n: int, dtype: Any = None) -> ndarray:
    return eye(n, dtype=dtype)


def tri(N: int, M: int | None = None, k: int = 0, dtype: Any = float) -> ndarray:
    return convert(counting(N, k)[:, None] >= counting(N if M is None else M), DType(dtype))


def _below(m: ndarray, k: int) -> ndarray:
    """The mask of a matrix's elements on and below a diagonal. A vector stands for a square of such rows."""
    if m.ndim == 0:
        raise TypeError("a single number has no triangles")
    return tri(m.shape[-2:][0], m.shape[-1], k, bool)


def tril(m: Any, k: int = 0) -> ndarray:
    m = held(m)
    return apply("where", (_below(m, k), m, False))


def triu(m: Any, k: int = 0) -> ndarray:
    m = held(m)
    return apply("where", (_below(m, k - 1), False, m))


def diag(v: Any, k: int = 0) -> ndarray:
    v = held(v)
    if v.ndim == 2:
        return _shapes.diagonal(v, k)
    if v.ndim != 1:
        raise InvalidArgument(f"`diag` takes a vector or a matrix, not an array of shape {v.shape}")
    side = len(v) + abs(k)
    padded = make("pad", (v, "constant", False), (max(k, 0), max(-k, 0)))
    return apply("where", (eye(side, side, k, bool), padded, False))


def diagflat(v: Any, k: int = 0) -> ndarray:
    return diag(_indexing.flat(v), k)


def vander(x: Any, N: int | None = None, increasing: bool = False) -> ndarray:
    x = held(x)
    if x.ndim != 1:
        raise InvalidArgument(f"`vander` takes a vector, not an array of shape {x.shape}")
    dtype = _promotion.promote(x.dtype, INT64)
    factors = apply("where", (counting(len(x) if N is None else N) == 0, True, convert(x, dtype)[:, None]))
    powers = apply("cumprod", (factors,), (1,))
    return powers if increasing else _shapes.copy(powers[:, ::-1])


def meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> tuple[ndarray, ...]:
    if indexing not in ("xy", "ij"):
        raise InvalidArgument(f"the indexing is `xy` or `ij`, not {indexing!r}")
    axes = list(range(len(xi)))
    if indexing == "xy" and len(xi) > 1:
        axes[:2] = 1, 0
    lines = [
        _shapes.reshape(x, [-1 if other == axis else 1 for other in range(len(xi))])
        for x, axis in zip(xi, axes)
    ]
    grids = tuple(lines) if sparse else _shapes.broadcast_arrays(*lines)
    return tuple(map(_shapes.copy, grids)) if copy else grids


def indices(dimensions: Lengths, dtype: Any = int, sparse: bool = False) -> Any:
    lines = [convert(counting(length), dtype) for length in _host.lengths(dimensions)]
    grids = meshgrid(*lines, sparse=sparse, indexing="ij")
    return grids if sparse else convert(grids, dtype)


def fromfunction(function: Callable[..., Any], shape: Lengths, *, dtype: Any = float, **kwargs: Any) -> Any:
    return function(*indices(shape, dtype), **kwargs)
