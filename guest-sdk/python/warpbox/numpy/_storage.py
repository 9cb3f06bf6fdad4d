"""The elements of arrays in files."""

import contextlib
import io
import math
import os
from collections.abc import Iterator, Sequence
from typing import IO, Any

from wit_world.imports import store

from .._buffer import Buffer
from .._dtypes import DType
from .._errors import AccessDenied, InvalidArgument, NotFound, call
from . import _sources
from ._array import Base, ndarray

type File = str | os.PathLike[str] | IO[Any]

_PIECE_BYTES = 8 << 20
"""So much passes through the guest's memory at a time."""


@contextlib.contextmanager
def opened(file: File, mode: str, encoding: str | None = None) -> Iterator[IO[Any]]:
    """Opens a path, and leaves a file that is open as it is."""
    if isinstance(file, str | os.PathLike):
        with open(file, mode, encoding=encoding) as made:
            yield made
    else:
        yield file


def shared(file: IO[bytes], offset: int, dtype: DType, shape: Sequence[int]) -> ndarray | None:
    """An array of the host's own copy of part of a file, which requests share. None if it cannot reach the file."""
    try:
        file.fileno()
    except io.UnsupportedOperation:
        return None  # It is built into the component.
    try:
        raw = call(store.load_file, os.path.abspath(file.name), offset, math.prod(shape) * dtype.itemsize)
    except AccessDenied, NotFound:
        return None  # It is a temporary file.
    return _sources.of_buffer(Buffer.from_raw(raw), dtype, shape)


def read_exactly(file: IO[bytes], size: int) -> bytes:
    data = file.read(size)
    if len(data) != size:
        raise InvalidArgument(f"the file ends {size - len(data)} bytes early")
    return data


def read(file: IO[bytes], dtype: DType, shape: Sequence[int]) -> ndarray:
    """The next elements of a file."""
    size = math.prod(shape) * dtype.itemsize
    if size <= _PIECE_BYTES:
        return _sources.upload(read_exactly(file, size), dtype, shape)
    buffer = Buffer.zeros(size, "uint8")
    for start in range(0, size, _PIECE_BYTES):
        buffer.write(read_exactly(file, min(size - start, _PIECE_BYTES)), start)
    return _sources.taken_from(buffer, dtype, shape)


def write(file: IO[bytes], a: Base) -> None:
    count = _PIECE_BYTES // a.itemsize
    for start in range(0, a.size, count):
        file.write(a._read(start, min(a.size - start, count)))
