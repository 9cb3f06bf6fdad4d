"""Python's values as the `arrays` interface takes them."""

import operator
from collections.abc import Iterable, Sequence
from typing import Any, SupportsIndex

from wit_world.imports import arrays
from wit_world.imports.arrays import ElementType

from .. import _dtypes
from .._buffer import Buffer
from .._dtypes import DType, DTypeLike
from .._errors import AxisError, BadIndex, InvalidArgument, Overflow, call

type Lengths = SupportsIndex | Sequence[SupportsIndex]

ELEMENTS = {
    _dtypes.BOOL: ElementType.BOOLEAN,
    _dtypes.INT32: ElementType.INT32,
    _dtypes.FLOAT32: ElementType.REAL32,
    _dtypes.FLOAT64: ElementType.REAL64,
}
DTYPES = {element: dtype for dtype, element in ELEMENTS.items()}
MAX_AXES = 16
LARGEST = (1 << 63) - 1


def dtype_of(dtype: DTypeLike) -> DType:
    found = _dtypes.resolve(dtype)
    if found not in ELEMENTS:
        raise TypeError(f"an array holds bool, int32, float32 or float64, and not {found}")
    return found


def element(dtype: DTypeLike) -> ElementType:
    return ELEMENTS[dtype_of(dtype)]


def integers(values: Lengths) -> list[int]:
    is_one = not isinstance(values, Iterable) or getattr(values, "ndim", 1) == 0
    items: Any = [values] if is_one else values
    return [operator.index(item) for item in items]


def lengths(shape: Lengths, least: int = 0) -> list[int]:
    found = integers(shape)
    if not all(least <= length <= LARGEST for length in found):
        raise InvalidArgument(f"{tuple(found)} is not a shape: a length is negative, or too large")
    return found


def axes(axis: Lengths) -> list[int]:
    found = integers(axis)
    if any(abs(one) >> 31 for one in found):
        raise AxisError(f"axis {axis} is out of bounds")
    return found


def place(axis: SupportsIndex, ndim: int) -> int:
    """An axis, counted from the first."""
    axis = operator.index(axis)
    if not -ndim <= axis < ndim:
        raise AxisError(f"axis {axis} is out of bounds for an array of {ndim} dimensions")
    return axis % ndim


def number(value: float) -> arrays.Operand:
    if isinstance(value, float):
        return arrays.Operand_Real(value)
    if isinstance(value, bool):
        return arrays.Operand_Boolean(value)
    if not ~LARGEST <= value <= LARGEST:
        raise Overflow(f"the integer {value} is too large for an array; write it as a float")
    return arrays.Operand_Integer(value)


def _bound(value: SupportsIndex) -> int:
    return max(-LARGEST, min(operator.index(value), LARGEST))


def subscript(item: object) -> arrays.Subscript:
    if isinstance(item, slice):
        start, stop = (None if end is None else _bound(end) for end in (item.start, item.stop))
        return arrays.Subscript_Span(arrays.Span(start, stop, 1 if item.step is None else _bound(item.step)))
    if item is None:
        return arrays.Subscript_NewAxis()
    if item is Ellipsis:
        return arrays.Subscript_Ellipsis()
    if isinstance(item, SupportsIndex) and not isinstance(item, bool) and getattr(item, "ndim", 0) == 0:
        return arrays.Subscript_At(_bound(item))
    raise BadIndex(
        f"cannot index with this {type(item).__name__}: use integers, slices, `...` and None, "
        "or else one mask or one list of rows, alone"
    )


def upload(data: memoryview | bytes, dtype: DType, shape: Iterable[int]) -> arrays.Array:
    return call(arrays.Array.take_buffer, ELEMENTS[dtype], list(shape), Buffer(data, dtype).raw)
