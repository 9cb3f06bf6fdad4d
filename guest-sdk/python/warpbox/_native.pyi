"""From `native/`. A `handle` is the number in one of the generated bindings' objects.

To a type checker, every result is an `ndarray`, though one with no axes may be a scalar.
"""

from collections.abc import Buffer, Callable
from typing import Any, ClassVar, SupportsIndex

from ._dtypes import DType
from .numpy._array import ndarray

type _Items[T] = tuple[T, ...] | list[T]

def set_error_maker(make: Callable[[int, str, list[tuple[str, str]]], Exception], /) -> None:
    """`make` turns the code, message and details of the WIT's `error` into what the other functions raise."""

def read_buffer(handle: int, offset: int, count: int, size: int, into: Buffer = ..., /) -> bytes:
    """Returns the `size` bytes of the read, or puts them in `into`."""

def write_buffer(handle: int, offset: int, data: Buffer, /) -> None: ...
def write_stream(handle: int, data: Buffer, /) -> bool: ...
def launch_if_plain(handle: int, shape: tuple[int, ...], args: tuple[object, ...], buffer: type, /) -> bool:
    """Makes a typed launch if each argument is an open `buffer`, a float, or an int of 64 bits."""

class Array:
    """Owns one of the host's arrays. Only the functions below make one."""

    # `numpy._array.Base`, which all subclasses share, gives these three.
    _is_scalar: ClassVar[bool]
    def item(self, *index: Any) -> Any: ...
    def tolist(self) -> Any: ...
    @property
    def _handle(self) -> int: ...
    @property
    def _element(self) -> int: ...
    @property
    def ndim(self) -> int: ...
    @property
    def dtype(self) -> DType: ...
    @property
    def shape(self) -> tuple[int, ...]: ...

def set_array_types(array: type, scalars: tuple[Any, ...], dtypes: tuple[Any, ...], /) -> None:
    """Gives the subclasses of `Array` that results have. The tuples are indexed by the WIT's `element`."""

def apply(operation: str, operands: _Items[Any], options: _Items[Any] = (), /) -> ndarray:
    """Operands are arrays, numbers and texts. A result with no axes is a scalar."""

def make(operation: str, operands: _Items[Any], options: _Items[Any] = (), /) -> ndarray:
    """The same, but the result is never a scalar."""

def apply_many(
    operation: str, operands: _Items[Any], options: _Items[Any] = (), /
) -> tuple[ndarray, ...]: ...
def index_if_plain(array: Array, key: tuple[object, ...], /) -> ndarray | None:
    """Indexes if each item is an `ndarray`, None, `...`, an int of 64 bits, or a slice of such ints."""

def assign_if_plain(array: Array, key: tuple[object, ...], value: object, combine: str | None, /) -> bool: ...
def from_bytes(element: int, shape: _Items[SupportsIndex] | list[int], data: Buffer, /) -> ndarray: ...
def evaluate(arrays: _Items[Any], /) -> None: ...
def call_compiled(handle: int, arrays: _Items[Any], /) -> tuple[ndarray, ...]: ...
def placement(array: Array, /) -> tuple[int, int, tuple[int, ...], bool]: ...
def read_array(handle: int, start: int, count: int, size: int, into: Buffer = ..., /) -> bytes: ...
def adopt(handle: int, may_be_scalar: bool, /) -> ndarray:
    """The array that owns this handle from now on."""
