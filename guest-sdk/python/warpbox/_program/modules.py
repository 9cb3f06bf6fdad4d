"""Gathers a program's modules while its component is built, and imports them when it runs."""

import ast
import gc
import importlib
import importlib.util
import os
import sys
import traceback
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, ModuleType

from . import files

MAIN = "/app.py"
_SDK = os.path.dirname(os.path.dirname(__file__))
_PROJECT = os.path.join(os.path.dirname(_SDK), "project")
"""Where `warpbox build` puts the project's files."""
_STANDARD = os.path.dirname(ast.__file__)
_USELESS = {
    *("test", "idlelib", "tkinter", "turtle.py", "turtledemo", "curses", "_pyrepl", "pydoc_data"),
    *("ensurepip", "venv", "site-packages", "config-3.14-wasm32-wasi"),
}
_ACT_WHEN_IMPORTED = {"this", "antigravity", "__hello__", "__phello__", "__main__"}

_compiled: dict[str, CodeType] = {}


class _Loader(SourceFileLoader):
    def get_data(self, path: str) -> bytes:
        return files.read(path)

    def get_code(self, fullname: str) -> CodeType | None:
        return _compiled.get(self.path) or self.source_to_code(files.read(self.path), self.path)


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        stems = [
            os.path.abspath(os.path.join(folder, name.rpartition(".")[2])) for folder in path or sys.path
        ]
        for file in (stem + end for stem in stems for end in ("/__init__.py", ".py")):
            if files.is_file(file):
                return importlib.util.spec_from_file_location(name, file, loader=_Loader(name, file))
        if folders := [stem for stem in stems if files.is_folder(stem)]:
            spec = ModuleSpec(name, None, is_package=True)
            spec.submodule_search_locations = folders
            return spec
        return None


def _sources(folder: str) -> Iterator[str]:
    for path in (os.path.join(folder, name) for name in files.under(folder)):
        yield from [path] if path.endswith(".py") and files.is_file(path) else _sources(path)


def _imports(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level == 0:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def _top(name: str) -> str:
    return name.partition(".")[0]


def _is_own(name: str) -> bool:
    return files.is_file(f"/{_top(name)}.py") or files.is_file(f"/{_top(name)}/__init__.py")


def _preload(name: str) -> bool:
    """Spares every run an import. Says whether the module may work, which native extensions do not."""
    try:
        importlib.import_module(name)
    except (Exception, SystemExit) as error:  # noqa: BLE001
        # It may need the variables or the files of a run, and will be tried again in one.
        return not isinstance(error, ImportError)
    return True


def _add_packages(names: set[str]) -> None:
    """Adds installed packages whole, since they may import more of themselves later."""
    for folder in sys.path:
        if folder.startswith(_STANDARD) or not os.path.isdir(folder):
            continue
        for entry in os.listdir(folder):
            stem = entry.removesuffix(".py").partition("-")[0]
            if stem in names or (entry.endswith(".dist-info") and stem.lower() in names):
                files.add_tree(os.path.join(folder, entry), os.path.join(folder, entry))


def gather() -> None:
    """Runs when the component is built. It runs none of the project's own code."""
    sys.dont_write_bytecode = True
    files.add_tree(_PROJECT, "/")
    wanted = {"traceback", "atexit", "unicodedata", "encodings.utf_8_sig", "encodings.latin_1"}
    for path in list(_sources("/")):
        try:
            source = files.read(path)
            _compiled[path] = compile(source, path, "exec", dont_inherit=True)
        except (SyntaxError, ValueError) as error:
            # The build prints this, and stops.
            traceback.print_exception(error.with_traceback(None))
            raise ImportError(f"{path[1:]} is not valid Python") from None
        wanted.update(_imports(ast.parse(source)))
    wanted = {name for name in wanted if not _is_own(name) and _top(name) not in _ACT_WHEN_IMPORTED}
    working = list(filter(_preload, sorted(wanted)))
    loaded = {_top(name) for name in (*sys.modules, *working)}
    # As under `python app.py`, a project's module hides a library's.
    for name in [name for name in sys.modules if _is_own(name) and _top(name) != "warpbox"]:
        del sys.modules[name]
    _add_packages(loaded - {"project", "wit_world"})
    files.add_tree(_STANDARD, _STANDARD, _USELESS)


def seal() -> None:
    """The last step of the build."""
    files.mount(sys.path)
    sys.path.insert(0, "/")
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _Finder)
    sys.path_importer_cache.clear()
    # Collections then leave this memory alone, so that instances go on sharing it.
    gc.collect()
    gc.freeze()


def run_main(name: str) -> ModuleType:
    module = sys.modules[name] = ModuleType(name)
    module.__file__, module.__loader__ = MAIN, _Loader(name, MAIN)
    exec(_compiled[MAIN], vars(module))  # noqa: S102
    return module


def report(error: BaseException) -> None:
    """Prints a traceback that starts in the program."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename.startswith(f"{_SDK}/"):
        frames = frames.tb_next
    if isinstance(error, ImportError) and any(word in str(error) for word in ("numpy", "cupy", "torch")):
        error.add_note("Native extensions do not run in a guest. For arrays: import warpbox.numpy as np")
    if sys.excepthook is sys.__excepthook__:
        traceback.print_exception(error.with_traceback(frames))
    else:
        sys.excepthook(type(error), error.with_traceback(frames), frames)
