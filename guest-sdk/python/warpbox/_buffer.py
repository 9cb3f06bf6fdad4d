"""Typed buffers."""

import array
import collections.abc
import gc
import operator
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self, SupportsIndex, overload

from wit_world.imports import compute, poll

from . import _dtypes, _native
from ._dtypes import DType, DTypeLike, Number, Values
from ._errors import BadIndex, InvalidArgument, OutOfMemory, QuotaExceeded, call
from ._handles import Resource, number_of, unsigned

CHUNK_BYTES = 64 << 20
"""The most that one call writes. A host may refuse more."""
_ITERATION_LENGTH = 1 << 16
"""Iteration fetches so many elements at a time, so that a large buffer need not fit in the guest."""


class Buffer(Resource[compute.Buffer]):
    """A flat array that kernels can use. Lengths and indices count elements, and slices are views.

    Elements that a failed launch may have written are *spoiled*: reading them, or anything computed from
    them, raises that launch's error until they are written again.
    """

    __slots__ = ("__weakref__", "_dtype", "_size")

    def __init__(self, values: Values, dtype: DTypeLike | None = None) -> None:
        """Uploads an `array.array`, a `memoryview`, bytes, or any numbers.

        Typed values are converted to `dtype`, and bytes are taken as they are. With no `dtype`, plain
        numbers become `float32`, or `int32` if they are all `int`.
        """
        if isinstance(values, int):
            raise TypeError(f"a Buffer is made from values; for {values} zeros, use Buffer.zeros({values})")
        data, self._dtype = _dtypes.encode(values, None if dtype is None else _dtypes.resolve(dtype))
        self._size = whole_elements(data.nbytes, self._dtype)
        super().__init__(_allocate(data.nbytes))
        self._write(0, data)

    @classmethod
    def zeros(cls, size: SupportsIndex, dtype: DTypeLike = "float32") -> Self:
        dtype = _dtypes.resolve(dtype)
        size = unsigned(size, 60, "a buffer's length")
        return cls._of(_allocate(size * dtype.itemsize), dtype, size)

    @classmethod
    def from_raw(cls, raw: compute.Buffer, dtype: DTypeLike = "uint8") -> Self:
        """Wraps a handle of the generated bindings, such as one from another component."""
        if not isinstance(raw, compute.Buffer):
            raise TypeError(f"a raw buffer is one of the generated bindings', not {type(raw).__name__}")
        dtype = _dtypes.resolve(dtype)
        return cls._of(raw, dtype, whole_elements(Resource(raw).raw.size(), dtype))

    @classmethod
    def _of(cls, raw: compute.Buffer, dtype: DType, size: int) -> Self:
        made = cls.__new__(cls)
        made._raw = raw
        made._dtype = dtype
        made._size = size
        return made

    @property
    def dtype(self) -> DType:
        return self._dtype

    @property
    def size(self) -> int:
        """The same as `len`, which in a guest counts only to 2^31."""
        return self._size

    @property
    def nbytes(self) -> int:
        return self._size * self._dtype.itemsize

    def __len__(self) -> int:
        return self._size

    def __repr__(self) -> str:
        return f"<{'closed ' if self.closed else ''}warpbox.Buffer of {self._size} {self._dtype}>"

    @overload
    def __getitem__(self, key: slice) -> Self: ...
    @overload
    def __getitem__(self, key: SupportsIndex) -> Any: ...
    def __getitem__(self, key: slice | SupportsIndex) -> Any:
        """A kernel that is given a slice reaches only its elements."""
        if isinstance(key, slice):
            return self._view(key)
        index = self._index(key)
        return _dtypes.decode(self._read(index, 1), self._dtype)[0]

    def __setitem__(self, key: slice | SupportsIndex, values: Buffer | Values | Number) -> None:
        if not isinstance(key, slice):
            return self.write([values], self._index(key))
        view = self._view(key)
        if isinstance(values, int | float):
            return view.fill(values)
        if isinstance(values, Buffer):
            return view.copy_from(values)
        data, _ = _dtypes.encode(values, self._dtype)
        if data.nbytes != view.nbytes:
            count = whole_elements(data.nbytes, self._dtype)
            raise InvalidArgument(f"cannot assign {count} values to a slice of {view.size}")
        return view._write(0, data)

    def _index(self, key: SupportsIndex) -> int:
        index = operator.index(key)
        if not -self._size <= index < self._size:
            raise BadIndex(f"index {index} is out of range for a buffer of {self._size} elements")
        return index % self._size

    def _view(self, key: slice) -> Self:
        start, stop, step = key.indices(self._size)
        if step != 1:
            raise InvalidArgument("a buffer's slices have no step; those of `warpbox.numpy` arrays do")
        size = max(stop - start, 0)
        width = self._dtype.itemsize
        return self._of(call(self.raw.slice, start * width, size * width), self._dtype, size)

    def read_only(self) -> Self:
        """A view through which nothing can be written."""
        return self._of(call(self.raw.read_only), self._dtype, self._size)

    def cast(self, dtype: DTypeLike) -> Self:
        """A view of the same bytes as another type. Any kernel takes a view as `uint8`."""
        return self.from_raw(call(self.raw.slice, 0, self.nbytes), dtype)

    def at(self, index: SupportsIndex) -> Pointer:
        """An argument that points at one element. The kernel can reach the whole buffer from it."""
        return Pointer(self, unsigned(index, 60, "the index"))

    def write(self, values: Values, start: SupportsIndex = 0) -> None:
        """Queues a write. `values` may be changed as soon as this returns."""
        data, _ = _dtypes.encode(values, self._dtype)
        start, _ = self._range(start, operator.index(start) + whole_elements(data.nbytes, self._dtype))
        self._write(start * self._dtype.itemsize, data)

    def _write(self, offset: int, data: memoryview) -> None:
        for done in range(0, data.nbytes or 1, CHUNK_BYTES):
            _native.write_buffer(number_of(self.raw), offset + done, data[done : done + CHUNK_BYTES])

    def fill(self, value: Number) -> None:
        call(self.raw.fill, bytes(_dtypes.encode([value], self._dtype)[0]))

    def copy_from(self, source: Buffer) -> None:
        """Queues a copy from a buffer of the same type and length. The two may overlap."""
        if checked(source, "the source").dtype is not self._dtype:
            raise TypeError(f"cannot copy {source.dtype} to {self._dtype}; to copy the bytes, `cast` one")
        call(self.raw.copy_from, source.raw)

    def copy(self) -> Self:
        made = self.zeros(self._size, self._dtype)
        made.copy_from(self)
        return made

    __copy__ = copy

    def __deepcopy__(self, memo: object) -> Self:
        return self.copy()

    def _range(self, start: SupportsIndex, stop: SupportsIndex | None) -> tuple[int, int]:
        """Checks a range of elements, and returns its start and its length."""
        start = operator.index(start)
        stop = self._size if stop is None else operator.index(stop)
        if not 0 <= start <= stop <= self._size:
            raise InvalidArgument(f"elements {start} to {stop} are not within a buffer of {self._size}")
        return start, stop - start

    def _read(self, start: int, count: int) -> bytes:
        offset = start * self._dtype.itemsize
        size = fits_in_guest(count * self._dtype.itemsize)
        return _native.read_buffer(number_of(self.raw), offset, size, size)

    def read(self, start: SupportsIndex = 0, stop: SupportsIndex | None = None) -> memoryview[Any]:
        """Waits for the work that writes these elements, and for no other, and fetches them."""
        return _dtypes.typed(self._read(*self._range(start, stop)), self._dtype)

    def readinto(self, target: collections.abc.Buffer) -> None:
        """Fetches everything into memory of the same size. If that fails, it holds nothing of use."""
        view = writable(target, self.nbytes)
        _native.read_buffer(number_of(self.raw), 0, view.nbytes, view.nbytes, view)

    def tobytes(self) -> bytes:
        return self._read(0, self._size)

    def tolist(self) -> list[Any]:
        return _dtypes.decode(self.tobytes(), self._dtype)

    def toarray(self) -> array.array[Any]:
        made = _dtypes.blank_array(self._dtype, self._size)
        self.readinto(made)
        return made

    def __buffer__(self, flags: int) -> memoryview[Any]:
        if self._dtype is _dtypes.BFLOAT16:
            raise BufferError("a memoryview has no bfloat16; use `tolist` or `tobytes`")
        return self.read()

    def __iter__(self) -> Iterator[Any]:
        for start in range(0, self._size, _ITERATION_LENGTH):
            data = self._read(start, min(_ITERATION_LENGTH, self._size - start))
            yield from _dtypes.decode(data, self._dtype)

    def wait(self) -> None:
        """Waits for the work that writes this buffer, without fetching it."""
        call(self.raw.wait)

    def pending(self) -> Pending:
        """A way to learn, without blocking, when the work queued so far that writes this is over."""
        return Pending(call(self.raw.subscribe))


@dataclass(frozen=True)
class Pointer:
    """From `Buffer.at`."""

    buffer: Buffer
    index: int


class Pending(Resource[poll.Pollable]):
    """From `Buffer.pending`. Once it is over, a read or a wait tells how the work went."""

    def is_over(self) -> bool:
        return self.raw.ready()

    def block(self) -> None:
        self.raw.block()


def _allocate(size: int) -> compute.Buffer:
    try:
        return call(compute.Buffer.zeroed, size)
    except QuotaExceeded, OutOfMemory:
        # Python does not know that small objects in a dead cycle may hold much memory.
        if not gc.collect():
            raise
    return call(compute.Buffer.zeroed, size)


def checked(value: object, what: str) -> Buffer:
    if not isinstance(value, Buffer):
        raise TypeError(f"{what} must be a warpbox.Buffer, not {type(value).__name__}")
    return value


def whole_elements(size: int, dtype: DType) -> int:
    if size % dtype.itemsize:
        raise InvalidArgument(f"{size} bytes are not a whole number of {dtype} elements")
    return size // dtype.itemsize


def fits_in_guest(size: int) -> int:
    if size >= 1 << 31:
        raise InvalidArgument(f"{size} bytes do not fit in a guest's memory; read them in slices")
    return size


def writable(target: collections.abc.Buffer, size: int) -> memoryview:
    view = memoryview(target)
    if view.readonly or not view.c_contiguous:
        raise TypeError("the target must be writable and contiguous, as a bytearray or an array.array is")
    if view.nbytes != size:
        raise InvalidArgument(f"cannot read {size} bytes into a target of {view.nbytes}")
    return view
