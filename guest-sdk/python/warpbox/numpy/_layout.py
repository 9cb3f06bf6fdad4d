"""What an array's place in its memory means in NumPy's terms."""

import math
from dataclasses import dataclass

from .._errors import InvalidArgument, Lacking
from .._native import Array
from . import _host


def _is_dense(lengths: tuple[int, ...], strides: tuple[int, ...]) -> bool:
    """Whether there are no gaps, with the first axis as the fastest."""
    expected = 1
    for length, stride in zip(lengths, strides):
        if length != 1 and stride != expected:
            return 0 in lengths
        expected *= length
    return True


@dataclass(frozen=True)
class Flags:
    c_contiguous: bool
    f_contiguous: bool
    writeable: bool

    def __getitem__(self, name: str) -> bool:
        full = {"C": "c_contiguous", "F": "f_contiguous", "W": "writeable"}.get(name, name.lower())
        found: bool = vars(self)[full]
        return found


def flags(a: Array) -> Flags:
    found = _host.placement(a)
    by_rows = _is_dense(a.shape[::-1], found.strides[::-1])
    return Flags(by_rows, _is_dense(a.shape, found.strides), found.writable)


def is_by_columns(order: str | None, a: Array) -> bool:
    """Whether an `order` in which to go through the elements is Fortran's."""
    if order is None or order == "C":
        return False
    if order == "F":
        return True
    if order not in ("A", "K"):
        raise InvalidArgument(f"the order is `C` or `F`, not {order!r}")
    if a.ndim > 1 and math.prod(a.shape) > 1:
        raise Lacking(f"the order {order!r} depends on NumPy's layout in memory; ask for `C` or `F`")
    return False


def extent(a: Array) -> range:
    """The stretch of its memory that an array's elements lie in."""
    if 0 in a.shape:
        return range(0)
    found = _host.placement(a)
    reaches = [(length - 1) * stride for length, stride in zip(a.shape, found.strides)]
    first = found.offset + sum(reach for reach in reaches if reach < 0)
    last = found.offset + sum(reach for reach in reaches if reach > 0)
    return range(first, last + 1)
