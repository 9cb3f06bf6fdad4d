"""Arrays from Python's numbers, sequences and buffers."""

import array
import collections.abc
import itertools
from typing import Any

from wit_world.imports import arrays

from .. import _dtypes
from .._buffer import Buffer
from .._dtypes import DType
from .._errors import InvalidArgument, call
from . import _host
from ._value import Value

_SEQUENCES = (list, tuple, range, array.array, memoryview)


class Wrapper:
    """Stands for an array, or for a sequence."""

    def _unwrap(self) -> Any:
        raise NotImplementedError


KINDS = (Value, float, int, Wrapper, Buffer, *_SEQUENCES)
"""What an operator takes."""


def convert(source: Any, dtype: DType | None) -> arrays.Array:
    """A handle that nothing else has."""
    if isinstance(source, Wrapper):
        source = source._unwrap()
    if isinstance(source, Value):
        return call(source.raw.cast, _host.ELEMENTS[dtype or source.dtype])
    if isinstance(source, int | float):
        dtype = dtype or _dtypes.infer([source], _dtypes.FLOAT64)
        number = {"b": bool, "i": int, "f": float}[dtype.kind](source)
        return call(arrays.Array.full, _host.ELEMENTS[dtype], [], _host.number(number))
    if isinstance(source, Buffer) and source.dtype in _host.ELEMENTS:
        made = call(arrays.Array.from_buffer, _host.ELEMENTS[source.dtype], [source.size], source.raw)
    elif isinstance(source, Buffer):
        return _from_numbers(source.tolist(), [source.size], dtype or _nearest(source.dtype))
    elif isinstance(source, collections.abc.Buffer):
        shape = list(memoryview(source).shape or ())
        data, own = _dtypes.encode(source, None)
        if own not in _host.ELEMENTS:
            return _from_numbers(_dtypes.decode(data, own), shape, dtype or _nearest(own))
        made = _host.upload(data, own, shape)
    elif isinstance(source, _SEQUENCES):
        return _from_nested(source, dtype)
    else:
        raise TypeError(f"cannot make an array from a {type(source).__name__}")
    return made if dtype is None else call(made.cast, _host.ELEMENTS[dtype])


def _nearest(dtype: DType) -> DType:
    return _dtypes.FLOAT32 if dtype.kind == "f" else _dtypes.INT32


def _from_nested(source: Any, dtype: DType | None) -> arrays.Array:
    shape = [len(source)]
    items = source
    while True:
        kinds = set(map(type, items))
        if all(issubclass(kind, int | float) for kind in kinds):
            return _from_numbers(items, shape, dtype or _dtypes.infer_from(kinds, _dtypes.FLOAT64))
        if not all(issubclass(kind, KINDS) for kind in kinds):
            raise TypeError(f"an array holds numbers, and not {', '.join(sorted(k.__name__ for k in kinds))}")
        if any(issubclass(kind, Value | Wrapper | Buffer) for kind in kinds):
            return _from_parts([convert(item, dtype) for item in items], shape)
        is_even = all(issubclass(kind, _SEQUENCES) for kind in kinds) and len(set(map(len, items))) == 1
        if not is_even or len(shape) == _host.MAX_AXES:
            raise InvalidArgument(f"the sequences do not make an array: after {tuple(shape)} they are uneven")
        shape.append(len(items[0]))
        items = list(itertools.chain.from_iterable(items))


def _from_numbers(numbers: Any, shape: list[int], dtype: DType) -> arrays.Array:
    try:
        data, _ = _dtypes.encode(numbers, dtype)
    except TypeError:
        # Floats are cut to integers.
        data, _ = _dtypes.encode(map(int, numbers), dtype)
    return _host.upload(data, dtype, shape)


def _from_parts(parts: list[arrays.Array], shape: list[int]) -> arrays.Array:
    rows = [call(part.index, [_host.subscript(None)]) for part in parts]
    return call(call(arrays.concatenate, rows, 0).reshape, shape + parts[0].shape())
