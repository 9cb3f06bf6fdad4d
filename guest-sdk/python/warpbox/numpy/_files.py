"""NumPy's binary files: `.npy`, `.npz`, and bare elements."""

import ast
import math
import os
from collections.abc import Iterator, Mapping
from typing import IO, Any, NamedTuple, Self

from .._dtypes import BFLOAT16, UINT8, DType
from .._errors import InvalidArgument, Lacking, LackingType
from . import _host, _storage
from ._array import ndarray
from ._creation import frombuffer
from ._sources import held
from ._storage import File

_MAGIC = b"\x93NUMPY"
_ZIP_MAGIC = b"PK"
_ALIGNMENT = 64
_MAX_HEADER_BYTES = 10_000
"""As NumPy's limit, which bounds what is given to Python's parser."""
_LEAST_SHARED_BYTES = 1 << 20
"""A smaller array is not worth an entry in the host's store."""


class _Header(NamedTuple):
    dtype: DType
    shape: list[int]
    is_by_columns: bool
    is_big_endian: bool


def _read_header(file: IO[bytes]) -> _Header:
    """Reads from after the magic bytes."""
    major, minor = _storage.read_exactly(file, 2)
    if major not in (1, 2, 3):
        raise InvalidArgument(f"this .npy file has the unknown version {major}.{minor}")
    size = int.from_bytes(_storage.read_exactly(file, 2 if major == 1 else 4), "little")
    if size > _MAX_HEADER_BYTES:
        raise InvalidArgument(f"the header of this .npy file has {size} bytes, so the file is damaged")
    text = _storage.read_exactly(file, size)
    try:
        fields = ast.literal_eval(text.decode())
        code = fields["descr"]
        shape = _host.lengths(fields["shape"])
        is_by_columns = bool(fields["fortran_order"])
    except SyntaxError, ValueError, TypeError, KeyError, MemoryError, RecursionError:
        raise InvalidArgument(f"the header of this .npy file is damaged: {text[:80]!r}") from None
    if not isinstance(code, str):
        raise LackingType("this .npy file has records; save each field as an array of its own")
    return _Header(DType(code.removeprefix(">")), shape, is_by_columns, code.startswith(">"))


def _read_array(file: IO[bytes], may_share: bool) -> ndarray:
    header = _read_header(file)
    shape = header.shape[::-1] if header.is_by_columns else header.shape
    size = math.prod(shape) * header.dtype.itemsize
    if header.is_big_endian:
        swapped = _storage.read(file, UINT8, [math.prod(shape), header.dtype.itemsize])[:, ::-1]
        made = frombuffer(swapped.tobuffer(), header.dtype).reshape(shape)
    elif may_share and size >= _LEAST_SHARED_BYTES:
        found = _storage.shared(file, file.tell(), header.dtype, shape)
        made = _storage.read(file, header.dtype, shape) if found is None else found
    else:
        made = _storage.read(file, header.dtype, shape)
    return made.T if header.is_by_columns else made


def _write_array(file: IO[bytes], a: ndarray) -> None:
    if a.dtype is BFLOAT16:
        raise LackingType(
            "a .npy file has no bfloat16; save `a.astype(float32)`, or use `warpbox.safetensors`"
        )
    code = f"{'|' if a.itemsize == 1 else '<'}{a.dtype.kind}{a.itemsize}"
    text = repr({"descr": code, "fortran_order": False, "shape": a.shape})
    # The version and the header's length take four bytes, and a line break ends it.
    text += " " * (-(len(_MAGIC) + 4 + len(text) + 1) % _ALIGNMENT) + "\n"
    file.write(_MAGIC + b"\x01\x00" + len(text).to_bytes(2, "little") + text.encode())
    _storage.write(file, a)


class NpzFile(Mapping[str, ndarray]):
    """The arrays of a `.npz` file. Each is read when it is asked for."""

    def __init__(self, file: File) -> None:
        # Importing this when the component is built would enlarge every component.
        import zipfile

        try:
            self._archive = zipfile.ZipFile(file)
        except zipfile.BadZipFile as error:
            raise InvalidArgument(f"this .npz file is damaged: {error}") from None
        self.files = [name.removesuffix(".npy") for name in self._archive.namelist()]

    def __getitem__(self, name: str) -> ndarray:
        if name not in self.files:
            raise KeyError(f"the archive has {', '.join(self.files)}, and no {name!r}")
        with self._archive.open(self._archive.namelist()[self.files.index(name)]) as member:
            if member.read(len(_MAGIC)) != _MAGIC:
                raise InvalidArgument(f"{name!r} in this archive is not an array")
            return _read_array(member, may_share=False)

    def __contains__(self, name: object) -> bool:
        return name in self.files

    def __iter__(self) -> Iterator[str]:
        return iter(self.files)

    def __len__(self) -> int:
        return len(self.files)

    def close(self) -> None:
        self._archive.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def load(file: File, mmap_mode: str | None = None, allow_pickle: bool = False) -> Any:
    """A large array in a granted or deployed `.npy` file does not pass through the guest, and requests share it."""
    if mmap_mode not in (None, "r", "c"):
        raise Lacking(f"an array cannot write through to its file, as {mmap_mode!r} asks; use `save`")
    with _storage.opened(file, "rb") as source:
        start = source.read(len(_MAGIC))
        if start == _MAGIC:
            return _read_array(source, may_share=source is not file)
        if not start:
            raise EOFError("the file has no more arrays")
    if start.startswith(_ZIP_MAGIC):
        return NpzFile(file)
    raise InvalidArgument(f"this is not a .npy or .npz file: it starts with {start!r}")


def _with_extension(file: File, extension: str) -> File:
    if isinstance(file, str | os.PathLike):
        return os.fspath(file).removesuffix(extension) + extension
    return file


def save(file: File, arr: Any, allow_pickle: bool = True) -> None:
    a = held(arr)
    with _storage.opened(_with_extension(file, ".npy"), "wb") as target:
        _write_array(target, a)


def _save_all(file: File, unnamed: tuple[Any, ...], named: dict[str, Any], is_compressed: bool) -> None:
    import zipfile

    numbered = {f"arr_{place}": one for place, one in enumerate(unnamed)}
    if repeated := numbered.keys() & named.keys():
        raise InvalidArgument(f"two arrays would have the name {repeated.pop()!r}")
    method = zipfile.ZIP_DEFLATED if is_compressed else zipfile.ZIP_STORED
    with zipfile.ZipFile(_with_extension(file, ".npz"), "w", method) as archive:
        for name, one in (named | numbered).items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                _write_array(member, held(one))


def savez(file: File, *args: Any, allow_pickle: bool = True, **kwds: Any) -> None:
    _save_all(file, args, kwds, is_compressed=False)


def savez_compressed(file: File, *args: Any, allow_pickle: bool = True, **kwds: Any) -> None:
    _save_all(file, args, kwds, is_compressed=True)


def fromfile(file: File, dtype: Any = float, count: int = -1, *, offset: int = 0) -> ndarray:
    dtype = DType(dtype)
    with _storage.opened(file, "rb") as source:
        start = source.seek(offset, os.SEEK_CUR)
        left = max(source.seek(0, os.SEEK_END) - start, 0) // dtype.itemsize
        source.seek(start)
        return _storage.read(source, dtype, [left if count < 0 else min(count, left)])


def tofile(a: ndarray, file: File) -> None:
    with _storage.opened(file, "wb") as target:
        _storage.write(target, a)
