"""Files that are built into the component. They can be read like any others, and hide those of the host.

The build adds them, compressed, to this module's tables, which the component's memory then keeps. Its last step
is `mount`, which replaces `open`, `os.stat` and their like with functions that look in the tables too.
"""

import builtins
import errno
import io
import os
import stat
import time
import tokenize
import zlib
from collections.abc import Callable, Container, Iterable
from importlib.machinery import SourceFileLoader
from typing import Any, NamedTuple, Self


class _File(NamedTuple):
    compressed: bytes
    size: int


_files: dict[str, _File] = {}
_folders: dict[str, list[str]] = {}
_BUILT_AT = int(time.time())
"""Every file's time. Web frameworks make validators of it, so it must change when a file may have."""


def add(path: str, data: bytes) -> None:
    _files[path] = _File(zlib.compress(data, 1), len(data))
    while path != "/":
        path, name = os.path.split(path)
        is_known = path in _folders
        _folders.setdefault(path, []).append(name)
        if is_known:
            break


def add_tree(source: str, path: str, left_out: Container[str] = ()) -> None:
    """Adds a file, or a folder less the given names and compiled code."""
    if os.path.isdir(source):
        for name in sorted(os.listdir(source)):
            if (
                name not in left_out
                and name != "__pycache__"
                and not name.endswith((".so", ".pyd", ".dylib", ".pyi"))
            ):
                add_tree(os.path.join(source, name), os.path.join(path, name), left_out)
    elif path not in _files:
        with open(source, "rb") as file:
            add(path, file.read())


def under(folder: str) -> list[str]:
    return _folders.get(folder, [])


def is_file(path: str) -> bool:
    return path in _files


def is_folder(path: str) -> bool:
    return path in _folders


def read(path: str) -> bytes:
    if path not in _files:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)
    return zlib.decompress(_files[path].compressed)


def _absolute(path: object) -> str:
    return os.path.abspath(os.fsdecode(path)) if isinstance(path, str | bytes | os.PathLike) else ""


def _open(file: Any, mode: str = "r", buffering: int = -1, *args: Any, **kwargs: Any) -> Any:
    path = _absolute(file)
    if not set(mode) <= set("rbt"):
        # What is written takes the place of what was built in.
        opened = _host_open(file, mode, buffering, *args, **kwargs)
        _files.pop(path, None)
        return opened
    if path not in _files:
        try:
            return _host_open(file, mode, buffering, *args, **kwargs)
        except FileNotFoundError as error:
            error.add_note(
                "A component has its project's kernels, its packages' data, and the folders `assets`, `static` "
                "and `templates`. Grant other files with --dir."
            )
            raise
    data = io.BytesIO(read(path))
    data.name = os.fspath(file)
    options = dict(zip(("encoding", "errors", "newline"), args)) | kwargs
    if "b" in mode:
        return io.BufferedReader(data)
    return io.TextIOWrapper(data, options.get("encoding"), options.get("errors"), options.get("newline"))


def _stat_like(host_stat: Callable[..., os.stat_result]) -> Callable[..., os.stat_result]:
    def describe(path: Any, **options: Any) -> os.stat_result:
        whole = _absolute(path) if options.get("dir_fd") is None else ""
        if whole in _files:
            mode = stat.S_IFREG | 0o444
            size = _files[whole].size
        else:
            try:
                return host_stat(path, **options)
            except OSError:
                if whole not in _folders:
                    raise
            mode = stat.S_IFDIR | 0o555
            size = 0
        times = {f"st_{kind}time_ns": _BUILT_AT * 10**9 for kind in "amc"}
        return os.stat_result((mode, hash(whole), 0, 1, 0, 0, size, *[_BUILT_AT] * 3), times)

    return describe


def _listdir(path: Any = ".") -> list[Any]:
    own = under(_absolute(path))
    if _absolute(path) == "/":
        own = [name for name in own if f"/{name}" not in _libraries]
    if not own or isinstance(path, bytes):
        return _host_listdir(path)
    try:
        return sorted({*own, *_host_listdir(path)})
    except OSError:
        return list(own)


class _Entry:
    """Stands in for `os.DirEntry`, which Python code cannot make."""

    def __init__(self, folder: str, name: str) -> None:
        self.name = name
        self.path = os.path.join(folder, name)

    def __fspath__(self) -> str:
        return self.path

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return os.stat(self.path, follow_symlinks=follow_symlinks)

    def inode(self) -> int:
        return os.lstat(self.path).st_ino

    def is_symlink(self) -> bool:
        return os.path.islink(self.path)

    def is_junction(self) -> bool:
        return False

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return os.path.isdir(self.path) and (follow_symlinks or not self.is_symlink())

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return os.path.isfile(self.path) and (follow_symlinks or not self.is_symlink())


class _Scan:
    """What `os.scandir` returns."""

    def __init__(self, entries: Iterable[_Entry]) -> None:
        self._entries = iter(entries)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> _Entry:
        return next(self._entries)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._entries = iter(())


def _scandir(path: Any = ".") -> Any:
    if isinstance(path, bytes) or _absolute(path) not in _folders:
        return _host_scandir(path)
    return _Scan([_Entry(os.fspath(path), name) for name in _listdir(path)])


def _access(path: Any, mode: int, **options: Any) -> bool:
    whole = _absolute(path) if options.get("dir_fd") is None else ""
    is_built_in = whole in _files or whole in _folders
    return (is_built_in and not mode & os.W_OK) or _host_access(path, mode, **options)


def _open_code(path: str) -> Any:
    return _open(path, "rb")


def _get_data(loader: SourceFileLoader, path: str) -> bytes:
    """For `pkgutil.get_data`, and for sources. A module's loader goes past `open`."""
    with _open_code(path) as file:
        data: bytes = file.read()
    return data


_host_open = io.open
_host_listdir = os.listdir
_host_scandir = os.scandir
_host_access = os.access
_libraries: set[str] = set()


def mount(libraries: list[str]) -> None:
    """`libraries` are folders that a listing of the root leaves out."""
    _libraries.update(libraries)
    for module, name, replacement in (
        (builtins, "open", _open),
        (io, "open", _open),
        (tokenize, "_builtin_open", _open),
        (os, "stat", _stat_like(os.stat)),
        (os, "lstat", _stat_like(os.lstat)),
        (os, "listdir", _listdir),
        (os, "scandir", _scandir),
        (os, "access", _access),
        (io, "open_code", _open_code),
        (SourceFileLoader, "get_data", _get_data),
    ):
        setattr(module, name, replacement)
