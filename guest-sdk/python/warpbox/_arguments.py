"""The shape of a launch, and Python's values as its arguments."""

import collections.abc
import operator
from collections.abc import Mapping, Sequence
from typing import Self, SupportsIndex

from wit_world.imports import compute

from . import _dtypes
from ._buffer import Buffer, Pointer, checked
from ._errors import BadType, InvalidArgument, Overflow
from ._handles import Resource, unsigned
from .numpy import ndarray
from .numpy._array import Base
from .tensor_map import TensorMap

type Extent = SupportsIndex | Sequence[SupportsIndex]
type Argument = int | float | bytes | Buffer | Pointer | Packed | TensorMap | NumberInput | Base | None
type Target = Buffer | Pointer | ndarray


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
        self._sizes: tuple[int, ...] = (*_extent(grid, "the grid"), *_extent(block, "a block"), shared_bytes)
        """The seven numbers of the WIT's `launch-shape`, flat, as `_native.launch_if_plain` takes them."""

    @classmethod
    def covering(cls, size: Extent, shared_bytes: SupportsIndex = 0) -> Self:
        """Enough blocks of 256 threads to give each of `size` elements a thread, and maybe some more.

        The blocks are 256, 16 by 16, or 8 by 8 by 4, by the last dimension that is above 1.
        """
        sizes = _extent(size, "the size")
        if sizes[2] > 1:
            block = (8, 8, 4)
        elif sizes[1] > 1:
            block = (16, 16, 1)
        else:
            block = (256, 1, 1)
        grid = [(length + side - 1) // side for length, side in zip(sizes, block)]
        # The constructor would check these sizes again, which takes longer than a launch.
        shape = cls.__new__(cls)
        shape._sizes = (*grid, *block, unsigned(shared_bytes, 32, "shared_bytes"))
        return shape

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

    def __init__(self, data: collections.abc.Buffer, pointers: Mapping[int, Target]) -> None:
        self._data = memoryview(data).tobytes()
        self._pointers = {unsigned(position, 32, "a position"): to for position, to in pointers.items()}


class NumberInput(Resource[compute.Descriptor]):
    """From `Inputs.number`. It stands for a number that each run of a plan gives. Pass it to kernels."""


def _pointer(to: Target) -> compute.TypedPointer:
    if isinstance(to, ndarray):
        to = to.tobuffer()
    buffer = checked(to.buffer if isinstance(to, Pointer) else to, "a pointer's target")
    index = unsigned(to.index, 60, "the index") if isinstance(to, Pointer) else 0
    return compute.TypedPointer(buffer.raw, buffer.dtype.code, index * buffer.dtype.itemsize)


def _packed(data: bytes, pointers: Mapping[int, Target]) -> compute.TypedArg:
    fields = [compute.TypedField(position, _pointer(to)) for position, to in pointers.items()]
    return compute.TypedArg_Packed(compute.TypedStruct(data, fields))


def _integer(value: int, what: str) -> compute.TypedArg:
    if -(2**63) <= value < 0:
        return compute.TypedArg_Integer(value)
    if 0 <= value < 2**64:
        return compute.TypedArg_Natural(value)
    try:
        return compute.TypedArg_Real(float(value))
    except OverflowError:
        raise Overflow(f"{what} is too large for any parameter") from None


def lower(value: object, is_pointer: bool, what: str) -> compute.TypedArg:
    """Says what a value is. The host converts it to its parameter's type, or refuses it.

    An array with no axes is a number, unless its parameter is a pointer.
    """
    match value:
        case Buffer() | Pointer():
            return compute.TypedArg_Pointer(_pointer(value))
        case Base() if value.ndim == 0 and not is_pointer:
            data, _ = _dtypes.encode([value.item()], value.dtype)
            return compute.TypedArg_Scalar(compute.Scalar(value.dtype.code, int.from_bytes(data, "little")))
        case Base():
            return compute.TypedArg_Pointer(_pointer(value.tobuffer()))
        case int():
            return _integer(int(value), what)
        case float():
            return compute.TypedArg_Real(float(value))
        case None:
            return compute.TypedArg_NullPointer()
        case Packed():
            return _packed(value._data, value._pointers)
        case TensorMap() | NumberInput():
            return compute.TypedArg_Descriptor(value.raw)
        case bytes() | bytearray():
            return _packed(bytes(value), {})
        case SupportsIndex():
            return _integer(operator.index(value), what)
    raise BadType(
        f"{what} must be a number, a Buffer, an array, None, bytes or a Packed, not {type(value).__name__}"
    )
