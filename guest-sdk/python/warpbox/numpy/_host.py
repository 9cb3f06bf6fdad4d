"""Shapes, axes and handles as the interface `tensors` takes them."""

import operator
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, SupportsIndex

from wit_world.imports import tensors

from .. import _native
from .._errors import AxisError, InvalidArgument

if TYPE_CHECKING:
    from ._array import ndarray

type Lengths = SupportsIndex | Sequence[SupportsIndex]
type Axes = Lengths | None

MAX_AXES = 16
MAX_PARTS = 4096
"""The most that the host concatenates at once."""
LARGEST = (1 << 63) - 1


def integers(values: Any) -> list[int]:
    """One integer, or several."""
    if type(values) is int:
        return [values]
    if isinstance(values, Iterable) and getattr(values, "ndim", None) != 0:
        return [operator.index(item) for item in values]
    return [operator.index(values)]


def lengths(shape: Lengths, least: int = 0) -> list[int]:
    found = integers(shape)
    for length in found:
        if not least <= length <= LARGEST:
            raise InvalidArgument(f"{tuple(found)} is not a shape: a length is negative, or too large")
    return found


def place(axis: SupportsIndex, ndim: int) -> int:
    """An axis, counted from the first."""
    axis = operator.index(axis)
    if not -ndim <= axis < ndim:
        raise AxisError(f"axis {axis} is out of bounds for an array of {ndim} dimensions")
    return axis % ndim


def places(axes: Axes, ndim: int) -> list[int]:
    """Several different axes. None is all of them."""
    if axes is None:
        return list(range(ndim))
    found = [place(axis, ndim) for axis in integers(axes)]
    if len(set(found)) < len(found):
        raise InvalidArgument(f"an axis is repeated in {axes}")
    return found


def along(axis: int, item: Any) -> tuple[Any, ...]:
    """The key that applies one subscript to this axis, which is not negative."""
    return (slice(None),) * axis + (item,)


class Placement(NamedTuple):
    """As in the WIT."""

    memory: int
    offset: int
    strides: tuple[int, ...]
    writable: bool


def placement(a: _native.Array) -> Placement:
    return Placement(*_native.placement(a))


def adopt(raw: Any, may_be_scalar: bool = False) -> ndarray:
    """Takes over an array of the generated bindings."""
    raw.finalizer.detach()
    return _native.adopt(raw.handle, may_be_scalar)


class Lent(tensors.Array):
    """An array as the generated bindings borrow it."""

    def __init__(self, owner: _native.Array) -> None:
        self.owner = owner
        self.handle = owner._handle
