"""Arrays from Python's numbers, sequences and buffers."""

import array
import collections.abc
import itertools
import numbers
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from wit_world.imports import tensors

from .. import _dtypes, _native
from .._buffer import Buffer
from .._dtypes import BOOL, FLOAT64, INT64, UINT64, DType
from .._errors import InvalidArgument, LackingType, Overflow, call
from .._native import Array, make
from . import _host, _promotion

if TYPE_CHECKING:
    from ._array import ndarray

_SEQUENCES = (list, tuple, range, array.array, memoryview, bytearray, collections.deque)
_MOST_SENT_AT_ONCE = 1 << 20
"""More bytes go through a buffer, which is filled in pieces."""

PLAIN = frozenset((bool, int, float))


class Wrapper:
    """Stands for an array, or for a sequence."""

    def _unwrap(self) -> Any:
        raise NotImplementedError


KINDS = (Array, float, int, Wrapper, Buffer, *_SEQUENCES)
"""What an operator takes."""


def is_number(value: object) -> bool:
    """Whether it is one of Python's own. A float64 scalar passes for a `float`, and is not one."""
    return issubclass(type(value), int | float)


def operand(value: Any) -> Any:
    """An array, a scalar or a plain number as it is, and anything else as an array."""
    if type(value) in PLAIN or isinstance(value, Array) or is_number(value):
        return value
    return convert(value)


def held(value: Any) -> ndarray:
    """An array or a scalar, for an operation that makes no view of it."""
    return value if isinstance(value, Array) else convert(value)  # type: ignore[return-value]


def convert(source: Any, dtype: Any = None) -> ndarray:
    """`source` itself if it is an array of that type, and otherwise a snapshot of it."""
    if dtype is not None:
        dtype = DType(dtype)
    if isinstance(source, Array):
        if dtype is None or dtype is source.dtype:
            # A scalar never changes, so no array may share its memory.
            return make("copy", (source,)) if source._is_scalar else held(source)
        return make("astype", (source,), (dtype.code,))
    if isinstance(source, Wrapper):
        return make("copy", (convert(source._unwrap(), dtype),))
    if isinstance(source, int | float):
        if dtype is None:
            return make("full", (source,), (0,))
        return make("full", (number_for(source, dtype),), (dtype.code,))
    if isinstance(source, Buffer):
        return convert(of_buffer(source, source.dtype, [source.size]), dtype)
    if isinstance(source, collections.abc.Buffer):
        shape = memoryview(source).shape or ()
        data, own = _dtypes.encode(source, None)
        return convert(upload(data, own, shape), dtype)
    if isinstance(source, _SEQUENCES):
        return _from_nested(source, dtype)
    if isinstance(source, numbers.Real) and dtype is not None:
        return convert(float(source), dtype)
    raise _refusal({type(source)})


def _refusal(kinds: set[type]) -> Exception:
    if complex in kinds:
        return LackingType("Warpbox has no complex numbers; keep the real and imaginary parts in two arrays")
    names = ", ".join(sorted(kind.__name__ for kind in kinds if not issubclass(kind, KINDS)))
    return LackingType(f"an array holds numbers or sequences of them, and not {names}")


def number_for(number: float, dtype: DType) -> float:
    """A plain number that is to be stored in this type. As in NumPy, a float is cut, and must then fit."""
    if dtype.kind == "f":
        return float(number)
    if dtype.kind == "b":
        return bool(number)
    whole = int(number)
    least, most = _promotion.integer_range(dtype)
    if not least <= whole <= most:
        raise Overflow(f"the integer {whole} is out of bounds for {dtype}")
    return whole


def of_buffer(buffer: Buffer, dtype: DType, shape: Sequence[int]) -> ndarray:
    return _host.adopt(call(tensors.Array.from_buffer, dtype.code, list(shape), buffer.raw))


def taken_from(buffer: Buffer, dtype: DType, shape: Sequence[int]) -> ndarray:
    """This closes the buffer, and so need not copy it."""
    return _host.adopt(call(tensors.Array.take_buffer, dtype.code, list(shape), buffer.raw))


def upload(data: memoryview | bytes, dtype: DType, shape: Sequence[int]) -> ndarray:
    if len(data) <= _MOST_SENT_AT_ONCE:
        return _native.from_bytes(dtype.code, list(shape), data)
    return taken_from(Buffer(data, dtype), dtype, shape)


def _from_nested(source: Any, dtype: DType | None) -> ndarray:
    shape = [len(source)]
    items = source
    while True:
        kinds = set(map(type, items))
        if all(issubclass(kind, int | float) for kind in kinds):
            return _from_numbers(items, shape, dtype or _type_of(kinds))
        if not all(issubclass(kind, KINDS) for kind in kinds):
            raise _refusal(kinds)
        if not all(issubclass(kind, (list, tuple, range, int, float)) for kind in kinds):
            return _from_parts(items, shape, dtype)
        is_even = all(issubclass(kind, _SEQUENCES) for kind in kinds) and len(set(map(len, items))) == 1
        if not is_even or len(shape) == _host.MAX_AXES:
            raise _uneven(shape)
        shape.append(len(items[0]))
        items = list(itertools.chain.from_iterable(items))


def _uneven(shape: list[int]) -> Exception:
    return InvalidArgument(f"the sequences do not make an array: after {tuple(shape)} they are uneven")


def _type_of(kinds: set[type]) -> DType | None:
    """None is int64, unless some integer is too large for it."""
    if not kinds or not all(issubclass(kind, int) for kind in kinds):
        return FLOAT64
    return BOOL if kinds == {bool} else None


def _from_numbers(items: Any, shape: list[int], dtype: DType | None) -> ndarray:
    if dtype is None:
        try:
            return _from_numbers(items, shape, INT64)
        except OverflowError:
            if min(items) < ~_host.LARGEST or max(items) >> 64:
                raise
        # NumPy takes each integer for an int64 if it can, and that with a uint64 gives float64.
        dtype = UINT64 if min(items) > _host.LARGEST else FLOAT64
    try:
        data, _ = _dtypes.encode(items, dtype)
    except TypeError:
        # Floats are cut to integers.
        data, _ = _dtypes.encode(map(int, items), dtype)
    return upload(data, dtype, shape)


def _from_parts(items: Any, shape: list[int], dtype: DType | None) -> ndarray:
    """The items, of which some are arrays or have types of their own, fill `shape`."""
    rows = []
    inner = None
    for item in items:
        part = convert(item, dtype)
        if inner is not None and part.shape != inner:
            raise _uneven(shape)
        inner = part.shape
        rows.append(make("reshape", (part,), (1, *inner)))
    return make("reshape", (join(rows, 0),), (*shape, *(inner or ())))


def join(parts: list[ndarray], axis: int) -> ndarray:
    """Concatenates any number of parts."""
    while len(parts) > _host.MAX_PARTS:
        parts = [make("concatenate", some, (axis,)) for some in itertools.batched(parts, _host.MAX_PARTS)]
        _native.evaluate(parts)
    return make("concatenate", parts, (axis,))
