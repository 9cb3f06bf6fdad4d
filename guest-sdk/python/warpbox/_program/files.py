"""Files that are built into the component. They can be read like any others, and hide those of the host."""

import builtins
import errno
import io
import os
import stat
import tokenize
import zlib
from collections.abc import Callable, Container
from typing import Any

_compressed: dict[str, tuple[bytes, int]] = {}
_folders: dict[str, list[str]] = {}


def add(path: str, data: bytes) -> None:
    _compressed[path] = zlib.compress(data, 1), len(data)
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
            if name not in left_out and name != "__pycache__" and not name.endswith((".so", ".pyi")):
                add_tree(os.path.join(source, name), os.path.join(path, name), left_out)
    elif path not in _compressed:
        with open(source, "rb") as file:
            add(path, file.read())


def under(folder: str) -> list[str]:
    return _folders.get(folder, [])


def is_file(path: str) -> bool:
    return path in _compressed


def is_folder(path: str) -> bool:
    return path in _folders


def read(path: str) -> bytes:
    if path not in _compressed:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)
    return zlib.decompress(_compressed[path][0])


def _absolute(path: object) -> str:
    return os.path.abspath(os.fsdecode(path)) if isinstance(path, str | bytes | os.PathLike) else ""


def _open(file: Any, mode: str = "r", buffering: int = -1, *args: Any, **kwargs: Any) -> Any:
    path = _absolute(file)
    if not set(mode) <= set("rbt"):
        # What is written takes the place of what was built in.
        opened = _host_open(file, mode, buffering, *args, **kwargs)
        _compressed.pop(path, None)
        return opened
    if path not in _compressed:
        try:
            return _host_open(file, mode, buffering, *args, **kwargs)
        except FileNotFoundError as error:
            error.add_note(
                "A component has its project's kernels and `assets` folder. Grant others with --dir."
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
        if whole in _compressed:
            mode, size = stat.S_IFREG | 0o444, _compressed[whole][1]
        else:
            try:
                return host_stat(path, **options)
            except OSError:
                if whole not in _folders:
                    raise
            mode, size = stat.S_IFDIR | 0o555, 0
        return os.stat_result((mode, hash(whole), 0, 1, 0, 0, size, 0, 0, 0))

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


_host_open, _host_listdir = io.open, os.listdir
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
    ):
        setattr(module, name, replacement)
