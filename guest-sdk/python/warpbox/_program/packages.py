"""Installed packages, while a component is built: which of them go into it, and which cannot run in it."""

import ast
import os
import re
import sys
import traceback
from collections.abc import Iterator
from typing import NamedTuple

from . import files

STANDARD = os.path.dirname(ast.__file__)
KNOWN_NATIVE = ("numpy", "cupy", "torch")
"""These are recognized even where they are not installed."""
_EXTENSIONS = (".so", ".pyd", ".dylib")


class _Distribution(NamedTuple):
    folder: str
    entries: set[str]
    """What it installed in `folder`, its own `.dist-info` included."""
    requirements: list[str]


def _folders() -> list[str]:
    return [folder for folder in sys.path if not folder.startswith(STANDARD) and os.path.isdir(folder)]


def _normalized(name: str) -> str:
    return re.sub(r"[-_.]+", "_", name).lower()


def _lines(path: str) -> list[str]:
    if not os.path.isfile(path):
        return []
    with open(path, encoding="utf-8", errors="replace") as file:
        return file.read().splitlines()


def _read_distribution(folder: str, info: str) -> _Distribution:
    """`importlib.metadata` does this too, but importing it would enlarge every component."""
    record = _lines(os.path.join(folder, info, "RECORD"))
    installed = {line.partition(",")[0].partition("/")[0] for line in record}
    requirements = []
    for line in _lines(os.path.join(folder, info, "METADATA")):
        required = re.match(r"Requires-Dist: *([\w.-]+)", line)
        if required and not re.search(r";.*\bextra\b", line):
            requirements.append(_normalized(required[1]))
    return _Distribution(folder, installed - {"", "..", "__pycache__"} | {info}, requirements)


def add(imported: set[str]) -> None:
    """Packs the packages with these names whole, and all that they require, since they may import it later."""
    # `zoneinfo` loads this by name, and a guest has no other time zones.
    imported = imported | {"tzdata"}
    distributions: dict[str, _Distribution] = {}
    for folder in _folders():
        for entry in os.listdir(folder):
            if entry.removesuffix(".py") in imported:
                files.add_tree(os.path.join(folder, entry), os.path.join(folder, entry))
            elif entry.endswith(".dist-info"):
                name = _normalized(entry.partition("-")[0])
                distributions.setdefault(name, _read_distribution(folder, entry))
    # The SDK's own requirement is the tool that builds it.
    distributions.pop("warpbox", None)
    waiting = [
        name
        for name, distribution in distributions.items()
        if name in imported or any(entry.removesuffix(".py") in imported for entry in distribution.entries)
    ]
    while waiting:
        distribution = distributions.pop(waiting.pop(), None)
        if distribution is None:
            continue
        waiting += distribution.requirements
        for entry in sorted(distribution.entries):
            path = os.path.join(distribution.folder, entry)
            if os.path.exists(path) and not entry.endswith(".libs"):
                files.add_tree(path, path)


def _has_extensions(package: str) -> bool:
    for folder in _folders():
        for _, _, names in os.walk(os.path.join(folder, package)):
            if any(name.endswith(_EXTENSIONS) for name in names):
                return True
    return False


def _is_extension(module: str) -> bool:
    *packages, stem = module.split(".")
    for folder in (os.path.join(top, *packages) for top in _folders()):
        names = os.listdir(folder) if os.path.isdir(folder) else []
        if any(name.startswith(f"{stem}.") and name.endswith(_EXTENSIONS) for name in names):
            return True
    return False


def _running(error: BaseException) -> Iterator[str]:
    """The installed packages whose code was running, the innermost first."""
    for frame, _ in reversed(list(traceback.walk_tb(error.__traceback__))):
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package != "warpbox":
            yield package


def native_cause(error: ImportError) -> str | None:
    """The native package that made an import fail, if one did. One that has a fallback does not fail."""
    missing = error.name or ""
    is_absent = isinstance(error, ModuleNotFoundError)
    if is_absent and (missing in KNOWN_NATIVE or _is_extension(missing)):
        return missing.partition(".")[0]
    if not is_absent and _is_extension(f"{missing}.{getattr(error, 'name_from', '')}"):
        return missing.partition(".")[0]
    return next(filter(_has_extensions, _running(error)), None)
