"""Runs `app.py` as `python app.py` would."""

import atexit
import contextlib
import gc
import io
import sys
import weakref

from componentize_py_types import Err
from wit_world import exports

from .._errors import Error
from . import modules

try:
    from wit_world.imports.exit import exit_with_code
except ImportError:
    # A project's own world may lack `wasi:cli/exit`.
    def exit_with_code(status_code: int) -> None:
        raise Err(None)


def _run() -> int:
    try:
        modules.run_main("__main__")
    except SystemExit as end:
        if end.code is None or isinstance(end.code, int):
            return (end.code or 0) & 0xFF
        print(end.code, file=sys.stderr)
        return 1
    except BaseException as error:  # noqa: BLE001
        modules.report(error)
        if isinstance(error, Error):
            print(f"error[{error.code}]: {error.message.partition('\n')[0]}", file=sys.stderr)
        return 1
    return 0


def _flush() -> None:
    """The interpreter is never shut down, so files that were left open would lose their last writes."""
    for file in (*gc.get_objects(), sys.stdout, sys.stderr):
        if issubclass(type(file), io.TextIOWrapper | io.BufferedWriter | io.BufferedRandom):
            with contextlib.suppress(OSError, ValueError):
                file.flush()


class Run(exports.Run):
    def run(self) -> None:
        code = _run()
        atexit._run_exitfuncs()
        _flush()
        if code:
            exit_with_code(code)


# The first finalizer has all handles dropped at exit. That must follow whatever the program registers.
weakref.finalize(Run, bool)
modules.gather()
modules.seal()
