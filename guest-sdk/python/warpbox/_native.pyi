"""From `native/native.c`. A `handle` is the number in one of the generated bindings' objects."""

from collections.abc import Buffer

class Failure(Exception):
    """The WIT's `error`."""

    args: tuple[int, str, list[tuple[str, str]]]

def read_buffer(handle: int, offset: int, count: int, size: int, into: Buffer = ..., /) -> bytes:
    """Returns the `size` bytes of the read, or puts them in `into`."""

def read_array(handle: int, start: int, count: int, size: int, into: Buffer = ..., /) -> bytes: ...
def write_buffer(handle: int, offset: int, data: Buffer, /) -> None: ...
def write_stream(handle: int, data: Buffer, /) -> bool: ...
def operate(operation: int, /, *operands: object) -> int:
    """`unary`, `binary` or `select`, by the count of the arrays and numbers. Returns a handle."""

def drop_array(handle: int, /) -> None: ...
def launch_if_plain(handle: int, shape: tuple[int, ...], args: tuple[object, ...], buffer: type, /) -> bool:
    """Makes a typed launch if each argument is an open `buffer`, a float, or an int of 64 bits."""
