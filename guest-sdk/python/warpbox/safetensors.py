"""Arrays in the safetensors format: the length of a JSON header, that header, and then the elements."""

import json
import math
import os
from collections.abc import Mapping
from typing import IO, Any, NamedTuple

from . import _dtypes
from ._dtypes import DType
from ._errors import InvalidArgument, LackingType
from .numpy import _storage, ndarray
from .numpy._sources import held

__all__ = ["load_file", "metadata", "save_file"]

_TYPES = dict(zip("BOOL I8 U8 I16 U16 I32 U32 I64 U64 F16 BF16 F32 F64".split(), _dtypes.ALL))  # noqa: SIM905
_METADATA = "__metadata__"
_MAX_HEADER_BYTES = 100_000_000
"""The format's own limit."""


class _Entry(NamedTuple):
    dtype: DType
    shape: list[int]
    start: int
    """From the start of the elements."""


def _read_header(file: IO[bytes]) -> tuple[dict[str, Any], int]:
    """The header, and how many bytes follow it."""
    total = file.seek(0, os.SEEK_END)
    file.seek(0)
    start = file.read(8)
    size = int.from_bytes(start, "little")
    if start == b"version ":
        raise InvalidArgument(
            "this is a pointer of Git LFS, and not the file itself; fetch that with `git lfs pull`"
        )
    if size > min(total - 8, _MAX_HEADER_BYTES):
        raise InvalidArgument(
            f"this is not a whole safetensors file: it has {total} bytes, and starts with {start!r}"
        )
    try:
        header = json.loads(file.read(size))
    except ValueError as error:
        raise InvalidArgument(f"the header of this safetensors file is not JSON: {error}") from None
    if not isinstance(header, dict):
        raise InvalidArgument("the header of this safetensors file is not a JSON object")
    return header, total - 8 - size


def _entry(name: str, fields: Any, room: int) -> _Entry:
    match fields:
        case {"dtype": str(code), "shape": list(shape), "data_offsets": [int(start), int(end)]}:
            pass
        case _:
            raise InvalidArgument(f"the tensor {name!r} lacks its `dtype`, `shape` or `data_offsets`")
    if code not in _TYPES:
        raise LackingType(f"the tensor {name!r} has {code} elements, and arrays have {', '.join(_TYPES)}")
    is_shape = all(type(length) is int and 0 <= length < 1 << 63 for length in shape)
    if not is_shape or end - start != math.prod(shape) * _TYPES[code].itemsize:
        raise InvalidArgument(
            f"the tensor {name!r} has {end - start} bytes, which is not {code} of shape {shape}"
        )
    if start < 0 or end > room:
        raise InvalidArgument(f"the tensor {name!r} lies at bytes {start} to {end}, and the file has {room}")
    return _Entry(_TYPES[code], shape, start)


def load_file(path: str | os.PathLike[str]) -> dict[str, ndarray]:
    """The arrays by their names.

    Those of a granted or deployed file do not pass through the guest. Each is the buffer of `store.load_file`,
    which requests share, until it is assigned to.
    """
    arrays = {}
    with open(path, "rb") as file:
        header, room = _read_header(file)
        base = file.tell()
        entries = {name: _entry(name, fields, room) for name, fields in header.items() if name != _METADATA}
        for name, entry in entries.items():
            found = _storage.shared(file, base + entry.start, entry.dtype, entry.shape)
            if found is None:
                file.seek(base + entry.start)
                found = _storage.read(file, entry.dtype, entry.shape)
            arrays[name] = found
    return arrays


def metadata(path: str | os.PathLike[str]) -> dict[str, str]:
    with open(path, "rb") as file:
        header, _ = _read_header(file)
    return dict(header.get(_METADATA) or {})


def save_file(
    tensors: Mapping[str, Any], path: str | os.PathLike[str], metadata: Mapping[str, str] | None = None
) -> None:
    # With the widest first, each starts at a multiple of its elements' size.
    arrays = sorted(((name, held(one)) for name, one in tensors.items()), key=lambda pair: -pair[1].itemsize)
    codes = {dtype: code for code, dtype in _TYPES.items()}
    header: dict[str, Any] = {_METADATA: dict(metadata)} if metadata else {}
    end = 0
    for name, array in arrays:
        header[name] = {
            "dtype": codes[array.dtype],
            "shape": array.shape,
            "data_offsets": [end, end + array.nbytes],
        }
        end += array.nbytes
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with open(path, "wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for _, array in arrays:
            _storage.write(file, array)
