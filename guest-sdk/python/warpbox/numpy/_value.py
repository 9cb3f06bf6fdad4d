"""An array's storage. The host's arrays never change, so an assignment puts a new one in the old one's place.

A view remembers how it comes from its parent, and how to put a new value back. It derives itself again
when the array that it descends from has been assigned to.
"""

import array
import collections.abc
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from wit_world.imports import arrays

from .. import _dtypes, _native
from .._buffer import Buffer, fits_in_guest, writable
from .._dtypes import DType
from .._errors import InvalidArgument, call
from .._handles import number_of
from . import _host


@dataclass(slots=True)
class Origin:
    parent: Value
    root: Value
    derive: Callable[[arrays.Array], arrays.Array]
    restore: Callable[[arrays.Array, arrays.Array], arrays.Array] | None
    """Gives the parent's new value, from its old one and the view's. A read-only view has none."""
    is_dense: bool
    """Whether NumPy would keep its elements in row-major order, with no gaps."""

    def __del__(self) -> None:
        # Python would free a long chain of views by recursion, for which a guest's stack is too small.
        _released.append([self.parent])
        del self.parent
        if len(_released) == 1:
            for holder in _released:
                holder.clear()
            _released.clear()


_released: list[list[Value]] = []


class Value:
    __slots__ = ("__weakref__", "_dtype", "_handle", "_origin", "_shape", "_version")

    def __init__(self, raw: arrays.Array) -> None:
        if not isinstance(raw, arrays.Array):
            raise TypeError("make an array with `array`, `zeros` or the like")
        self._handle = raw
        self._origin: Origin | None = None
        self._version = 0
        self._shape: tuple[int, ...] | None = None
        self._dtype: DType | None = None

    @property
    def raw(self) -> arrays.Array:
        """The present value, to lend to the generated bindings."""
        if self._origin is not None:
            self._refresh(self._origin.root._version)
        return self._handle

    def _refresh(self, version: int) -> None:
        stale: list[tuple[Value, Origin]] = []
        view: Value = self
        while view._version != version and view._origin is not None:
            stale.append((view, view._origin))
            view = view._origin.parent
        for view, origin in reversed(stale):
            view._handle = origin.derive(origin.parent._handle)
            view._version = version

    def _view(
        self,
        derive: Callable[[arrays.Array], arrays.Array],
        restore: Callable[[arrays.Array, arrays.Array], arrays.Array] | None,
        is_dense: bool,
    ) -> Self:
        view = type(self)(derive(self.raw))
        root = self._root
        view._origin = Origin(self, root, derive, restore, is_dense)
        view._version = root._version
        return view

    @property
    def _root(self) -> Value:
        """The array that this is a view of, through any number of views, or else itself."""
        return self._origin.root if self._origin else self

    @property
    def _is_dense(self) -> bool:
        return self._origin is None or self._origin.is_dense

    def _assign(self, raw: arrays.Array) -> None:
        """`raw` has this array's type and shape."""
        target: Value = self
        while (origin := target._origin) is not None:
            if origin.restore is None:
                raise InvalidArgument("this array is a broadcast, and read-only; assign to a `copy` of it")
            raw = origin.restore(origin.parent.raw, raw)
            target = origin.parent
        target._handle = raw
        target._version += 1

    @property
    def dtype(self) -> DType:
        if self._dtype is None:
            self._dtype = _host.DTYPES[self._handle.element()]
        return self._dtype

    @property
    def shape(self) -> tuple[int, ...]:
        if self._shape is None:
            self._shape = tuple(self._handle.shape())
        return self._shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    def tobytes(self) -> bytes:
        """Computes the array, and fetches its elements in row-major order."""
        return call(_native.read_array, number_of(self.raw), 0, self.size, fits_in_guest(self.nbytes))

    def readinto(self, target: collections.abc.Buffer) -> None:
        """The same, into memory of the same size."""
        view = writable(target, self.nbytes)
        call(_native.read_array, number_of(self.raw), 0, self.size, view.nbytes, view)

    def toarray(self) -> array.array[Any]:
        """The same, as a flat `array.array`."""
        made = _dtypes.blank_array(self.dtype, self.size)
        self.readinto(made)
        return made

    def tolist(self) -> Any:
        items = _dtypes.decode(self.tobytes(), self.dtype)
        for axis in reversed(range(self.ndim)):
            length = self.shape[axis]
            items = [items[row * length : (row + 1) * length] for row in range(math.prod(self.shape[:axis]))]
        return items[0]

    def item(self) -> Any:
        if self.size != 1:
            raise InvalidArgument(f"an array of {self.size} elements is not one number")
        return _dtypes.decode(self.tobytes(), self.dtype)[0]

    def tobuffer(self) -> Buffer:
        """A read-only buffer of the elements as they are now, with no copy. Its `wait` waits for them."""
        return Buffer._of(call(self.raw.to_buffer), self.dtype, self.size)

    def __buffer__(self, flags: int) -> memoryview[Any]:
        letter: Any = self.dtype.char
        data = memoryview(self.tobytes())
        return data.cast(letter, self.shape) if self.size else data.cast(letter)
