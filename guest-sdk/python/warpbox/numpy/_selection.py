"""Indexing by a mask or a list of rows. All but `a[mask] = number` passes through the guest's memory."""

import itertools
import math
from typing import Any, NamedTuple

from wit_world.imports import arrays

from .. import _dtypes
from .._errors import BadIndex, call
from . import _host
from ._value import Value


def is_selector(key: object) -> bool:
    if isinstance(key, Value):
        return key.ndim > 0 or key.dtype is _dtypes.BOOL
    return isinstance(key, list | range | bool)


def is_one_element(subscripts: list[arrays.Subscript], a: Value) -> bool:
    return all(isinstance(one, arrays.Subscript_At) for one in subscripts) and len(subscripts) == a.ndim


def is_one_run(items: tuple[Any, ...]) -> bool:
    """Whether a plain index takes neighbours: single places, then one range, and then whole axes."""
    kept = (item for item in items if item is not None)
    rest = list(itertools.dropwhile(lambda item: not isinstance(item, slice) and item is not ..., kept))
    is_run = not rest or rest[0] is ... or rest[0].step in (None, 1)
    return is_run and all(
        item is ... or (isinstance(item, slice) and item == slice(None)) for item in rest[1:]
    )


def _check_mask(a: Value, mask: Value) -> None:
    if a.shape[: mask.ndim] != mask.shape:
        raise BadIndex(f"a mask of shape {mask.shape} does not fit an array of shape {a.shape}")


class _Rows(NamedTuple):
    """The rows that a key picks, and the shape that they make."""

    indices: list[int]
    shape: list[int]
    row_bytes: int


def _rows(a: Value, key: Value) -> _Rows:
    if key.dtype is _dtypes.BOOL:
        _check_mask(a, key)
        rows = list(itertools.compress(itertools.count(), key.tobytes()))
        outer = [len(rows)]
        inner = a.shape[key.ndim :]
    elif a.ndim and (key.dtype is _dtypes.INT32 or key.size == 0):
        rows = _dtypes.decode(key.tobytes(), key.dtype)
        length = a.shape[0]
        extremes = [min(rows), max(rows)] if rows else []
        for row in extremes:
            if not -length <= row < length:
                raise BadIndex(f"index {row} is out of bounds for axis 0, of length {length}")
        rows = [row % length for row in rows]
        outer = list(key.shape)
        inner = a.shape[1:]
    else:
        raise BadIndex(f"an array of {key.dtype} cannot index one of shape {a.shape}")
    return _Rows(rows, [*outer, *inner], math.prod(inner) * a.itemsize)


def gather(a: Value, key: Value) -> arrays.Array:
    rows, shape, width = _rows(a, key)
    data = a.tobytes()
    picked = bytearray()
    for row in rows:
        picked += data[row * width : (row + 1) * width]
    return _host.upload(memoryview(picked), a.dtype, shape)


def scatter(a: Value, key: Value, value: Value) -> arrays.Array:
    """`value` has the type of `a`."""
    given = arrays.Operand_Array(value.raw)
    if key.dtype is _dtypes.BOOL and value.ndim <= a.ndim - key.ndim:
        _check_mask(a, key)
        return call(a.raw.with_mask, key.raw, given)
    rows, shape, width = _rows(a, key)
    data = bytearray(a.tobytes())
    new = Value(call(arrays.Array.full, None, shape, given)).tobytes()
    for place, row in enumerate(rows):
        data[row * width : (row + 1) * width] = new[place * width : (place + 1) * width]
    return _host.upload(memoryview(data), a.dtype, a.shape)
