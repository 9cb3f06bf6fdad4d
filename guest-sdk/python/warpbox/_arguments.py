"""The shape of a launch, and Python's values as its arguments."""

import collections.abc
import operator
import struct
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self, SupportsIndex

from wit_world.imports import compute
from wit_world.imports.compute import ParameterKind

from ._buffer import Buffer, Pointer, checked
from ._errors import BadType, InvalidArgument, Overflow
from ._handles import unsigned
from .numpy import ndarray
from .tensor_map import TensorMap

type Extent = SupportsIndex | Sequence[SupportsIndex]
type Argument = int | float | bytes | Buffer | Pointer | Packed | TensorMap | ndarray | None


def _extent(extent: Extent, what: str) -> tuple[int, int, int]:
    if isinstance(extent, int):
        return unsigned(extent, 32, what), 1, 1
    sizes = extent if isinstance(extent, Sequence) else (extent,)
    if not 1 <= len(sizes) <= 3:
        raise InvalidArgument(f"{what} has one to three sizes, not {len(sizes)}")
    x, y, z = [unsigned(size, 32, what) for size in sizes] + [1] * (3 - len(sizes))
    return x, y, z


class Shape:
    """As in CUDA's `<<<grid, block, shared_bytes>>>`. A size is `8`, `(8, 4)` or `(8, 4, 2)`."""

    __slots__ = ("_sizes",)

    def __init__(self, grid: Extent, block: Extent, shared_bytes: SupportsIndex = 0) -> None:
        shared_bytes = unsigned(shared_bytes, 32, "shared_bytes")
        self._sizes = (*_extent(grid, "the grid"), *_extent(block, "a block"), shared_bytes)

    @classmethod
    def covering(cls, size: Extent, shared_bytes: SupportsIndex = 0) -> Self:
        """Enough blocks of 256 threads to give each of `size` elements a thread, and maybe some more.

        The blocks are 256, 16 by 16, or 8 by 8 by 4, by the last dimension that is above 1.
        """
        sizes = _extent(size, "the size")
        block = (8, 8, 4) if sizes[2] > 1 else (16, 16, 1) if sizes[1] > 1 else (256, 1, 1)
        return cls([-(-length // side) for length, side in zip(sizes, block)], block, shared_bytes)

    def __repr__(self) -> str:
        return f"Shape({self._sizes[:3]}, {self._sizes[3:6]}, {self._sizes[6]})"

    def _lower(self) -> compute.LaunchShape:
        sizes = self._sizes
        return compute.LaunchShape(compute.Dim3(*sizes[:3]), compute.Dim3(*sizes[3:6]), sizes[6])


class Packed:
    """A structure passed by value, with pointers that the host fills in at the given bytes.

    Packed(struct.pack("<Qif", 0, 3, 0.5), {0: x})
    """

    __slots__ = ("_data", "_pointers")

    def __init__(self, data: collections.abc.Buffer, pointers: Mapping[int, Buffer | Pointer]) -> None:
        self._data = memoryview(data).tobytes()
        self._pointers = {unsigned(position, 32, "a position"): to for position, to in pointers.items()}


def _pointer(to: Buffer | Pointer) -> compute.Pointer:
    buffer, index = (to.buffer, to.index) if isinstance(to, Pointer) else (to, 0)
    raw = checked(buffer, "a pointer's target").raw
    return compute.Pointer(raw, unsigned(index, 60, "the index") * buffer.dtype.itemsize)


def _packed(data: bytes, pointers: Mapping[int, Buffer | Pointer]) -> compute.Arg:
    fields = [compute.PointerField(position, _pointer(to)) for position, to in pointers.items()]
    return compute.Arg_Packed(compute.PackedStruct(data, fields))


_INTEGERS: dict[int, Callable[[int], compute.Arg]] = {
    1: compute.Arg_Uint8,
    2: compute.Arg_Uint16,
    4: compute.Arg_Uint32,
    8: compute.Arg_Uint64,
}
_REALS: dict[int, Callable[[float], compute.Arg]] = {
    2: lambda value: _packed(struct.pack("e", value), {}),
    4: compute.Arg_Real32,
    8: compute.Arg_Real64,
}
_TOO_LARGE = {2: 65520.0, 4: 2.0**128 - 2.0**103}
"""The least values that round to infinity."""


_PLAIN_CASES = {("integer", 4): 8, ("integer", 8): 10, ("floating", 4): 11, ("floating", 8): 12}


def plain_case(parameter: tuple[str, int]) -> int:
    """The number of the case of `arg` that `_native` makes of a number, or 0 to leave it to `converter`."""
    return _PLAIN_CASES.get(parameter, 0)


def converter(parameter: compute.Parameter, what: str) -> Callable[[Any], compute.Arg]:
    """Makes the function that turns a value into an argument for this parameter."""
    kind, size = parameter.kind, parameter.size
    is_untyped = kind is ParameterKind.BYTES
    integer = _INTEGERS.get(size) if is_untyped or kind is ParameterKind.INTEGER else None
    real = _REALS.get(size) if is_untyped or kind is ParameterKind.FLOATING else None
    # PTX does not say whether an integer has a sign, so either range will do.
    mask, too_large = (1 << 8 * min(size, 8)) - 1, _TOO_LARGE.get(size, float("inf"))

    def convert(value: Any) -> compute.Arg:
        if isinstance(value, Buffer):
            return compute.Arg_Buffer(value.raw)
        if integer and isinstance(value, int):
            if not ~mask // 2 <= value <= mask:
                raise Overflow(f"{what} is an integer of {8 * size} bits, which cannot hold {value}")
            return integer(value & mask)
        if real and isinstance(value, int | float):
            if too_large <= abs(value) < float("inf"):
                raise Overflow(f"{what} is a float of {8 * size} bits, which cannot hold {value}")
            return real(float(value))
        if isinstance(value, ndarray):
            is_number = value.ndim == 0 and kind is not ParameterKind.POINTER
            return convert(value.item() if is_number else value.tobuffer())
        return other(value)

    def other(value: Any) -> compute.Arg:
        match value:
            case None:
                return compute.Arg_NullPointer()
            case Pointer():
                return compute.Arg_Pointer(_pointer(value))
            case Packed():
                return _packed(value._data, value._pointers)
            case TensorMap():
                return compute.Arg_Descriptor(value.raw)
            case bytes() | bytearray() if kind is not ParameterKind.POINTER:
                return _packed(bytes(value), {})
            case SupportsIndex() if integer:
                return convert(operator.index(value))
        wanted = {
            ParameterKind.POINTER: "a pointer: a Buffer, an array or None",
            ParameterKind.INTEGER: "an int",
            ParameterKind.FLOATING: "a float",
            ParameterKind.BYTES: f"a structure of {size} bytes: bytes or a Packed",
        }
        raise BadType(f"{what} must be {wanted[kind]}, not {type(value).__name__}")

    return convert
