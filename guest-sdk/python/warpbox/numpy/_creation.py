"""Making arrays, and rearranging them."""

import collections.abc
import math
import operator
import os
from collections.abc import Iterable
from typing import Any

from wit_world.imports import arrays

from .. import _dtypes
from .._buffer import whole_elements
from .._dtypes import DTypeLike
from .._errors import InvalidArgument, call
from . import _host, _sources
from ._array import asarray, ndarray, where
from ._host import Lengths


def array(values: Any, dtype: DTypeLike | None = None) -> ndarray:
    """From numbers, nested sequences, an `array.array`, a `memoryview`, a `Buffer` or another array."""
    return ndarray(_sources.convert(values, None if dtype is None else _host.dtype_of(dtype)))


def frombuffer(
    data: collections.abc.Buffer, dtype: DTypeLike = float, count: int = -1, offset: int = 0
) -> ndarray:
    dtype = _host.dtype_of(dtype)
    whole = _dtypes.flat_bytes(memoryview(data))
    end = whole.nbytes if count < 0 else offset + count * dtype.itemsize
    if not 0 <= offset <= end <= whole.nbytes:
        raise InvalidArgument(f"bytes {offset} to {end} are not within the {whole.nbytes} given")
    return ndarray(_host.upload(whole[offset:end], dtype, [whole_elements(end - offset, dtype)]))


def fromfile(
    file: str | os.PathLike[str], dtype: DTypeLike = float, count: int = -1, *, offset: int = 0
) -> ndarray:
    with open(file, "rb") as opened:
        opened.seek(offset)
        return frombuffer(opened.read(count * _host.dtype_of(dtype).itemsize if count >= 0 else -1), dtype)


def full(shape: Lengths, fill_value: Any, dtype: DTypeLike | None = None) -> ndarray:
    value = arrays.Operand_Array(asarray(fill_value, dtype).raw)
    return ndarray(call(arrays.Array.full, None, _host.lengths(shape), value))


def zeros(shape: Lengths, dtype: DTypeLike | None = None) -> ndarray:
    return full(shape, 0.0, dtype)


def ones(shape: Lengths, dtype: DTypeLike | None = None) -> ndarray:
    return full(shape, 1.0, dtype)


def full_like(a: Any, fill_value: Any, dtype: DTypeLike | None = None) -> ndarray:
    a = asarray(a)
    return full(a.shape, fill_value, dtype or a.dtype)


def zeros_like(a: Any, dtype: DTypeLike | None = None) -> ndarray:
    return full_like(a, 0, dtype)


def ones_like(a: Any, dtype: DTypeLike | None = None) -> ndarray:
    return full_like(a, 1, dtype)


def _steps(dtype: DTypeLike, start: float, step: float, length: int) -> ndarray:
    [length] = _host.lengths(length)
    return ndarray(call(arrays.Array.arange, _host.element(dtype), float(start), float(step), length))


def arange(start: Any, stop: Any = None, step: Any = 1, dtype: DTypeLike | None = None) -> ndarray:
    given = (0, start, step) if stop is None else (start, stop, step)
    start, stop, step = (one.item() if isinstance(one, ndarray) else one for one in given)
    dtype = _host.dtype_of(dtype or _dtypes.infer([0, start, stop, step], _dtypes.FLOAT64))
    length = max(math.ceil((stop - start) / step), 0)
    # NumPy casts the first two elements, and steps by their difference.
    first, second = map(int if dtype.kind == "i" else float, (start, start + step))
    if dtype.kind == "i" and length:
        array([first, first + (length - 1) * (second - first)], dtype)  # This raises if they do not fit.
    return _steps(dtype, first, second - first, length)


def linspace(
    start: float, stop: float, num: int = 50, endpoint: bool = True, *, dtype: DTypeLike | None = None
) -> ndarray:
    start = float(start)
    stop = float(stop)
    gaps = operator.index(num) - bool(endpoint)
    made = _steps(float, start, (stop - start) / max(gaps, 1), num)
    if endpoint and num > 1:
        made[-1] = stop
    return asarray(made // 1 if dtype and _host.dtype_of(dtype).kind == "i" else made, dtype)


def eye(N: int, M: int | None = None, k: int = 0, dtype: DTypeLike = float) -> ndarray:
    rows = _steps(int, k, 1, N)
    columns = _steps(int, 0, 1, N if M is None else M)
    return asarray(where(rows[:, None] == columns, 1, 0), dtype)


def broadcast_to(a: Any, shape: Lengths) -> ndarray:
    source = asarray(a)
    lengths = _host.lengths(shape)
    if len(lengths) < source.ndim:
        raise InvalidArgument(f"cannot broadcast shape {source.shape} to {tuple(lengths)}")
    return source._view(
        lambda raw: call(arrays.Array.full, None, lengths, arrays.Operand_Array(raw)), None, False
    )


def expand_dims(a: Any, axis: Lengths) -> ndarray:
    source = asarray(a)
    axes = _host.integers(axis)
    ndim = source.ndim + len(axes)
    places = {_host.place(one, ndim) for one in axes}
    if len(places) < len(axes):
        raise InvalidArgument(f"an axis is repeated in {axis}")
    return source[tuple(None if place in places else slice(None) for place in range(ndim))]


def concatenate(parts: Iterable[Any], axis: int | None = 0) -> ndarray:
    if axis is None:
        return concatenate([asarray(part).ravel() for part in parts])
    return ndarray(call(arrays.concatenate, [asarray(part).raw for part in parts], _host.axes([axis])[0]))


def stack(parts: Iterable[Any], axis: int = 0) -> ndarray:
    return concatenate([expand_dims(part, axis) for part in parts], axis)


def _at_least(ndim: int, parts: Iterable[Any]) -> list[ndarray]:
    return [part[(None,) * (ndim - part.ndim) + (...,)] for part in map(asarray, parts)]


def vstack(parts: Iterable[Any]) -> ndarray:
    return concatenate(_at_least(2, parts))


def hstack(parts: Iterable[Any]) -> ndarray:
    found = _at_least(1, parts)
    return concatenate(found, 1 if found and found[0].ndim > 1 else 0)
