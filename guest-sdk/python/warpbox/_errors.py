"""An exception for each of the interface's error codes."""

from collections.abc import Callable, Iterable

from componentize_py_types import Err
from wit_world.imports.compute import ErrorCode

from . import _native


class Error(Exception):
    """Why a call, or the work that it waited for, failed."""

    code = "other"
    """As the WIT spells it, such as `kernel-fault`."""

    def __init__(self, message: str, details: Iterable[tuple[str, str]] = ()) -> None:
        super().__init__(message)
        self.message = message
        self.details = dict(details)
        """Facts for programs, such as `kernel`, `argument` and `offset`."""


class InvalidArgument(Error, ValueError):
    """The call is wrong in itself: a range, a launch shape, arrays that do not fit together."""

    code = "invalid-argument"


class NotFound(Error, LookupError):
    """No kernel, variable or file has that name."""

    code = "not-found"


class CompileFailed(Error):
    """The CUDA C++ or PTX does not compile. The message holds the compiler's log."""

    code = "compile-failed"


class KernelRejected(Error):
    """The kernel uses something that needs dedicated isolation."""

    code = "kernel-rejected"


class KernelFault(Error):
    """A kernel left its memory, broke an assertion or trapped."""

    code = "kernel-fault"


class TimedOut(Error):
    """A kernel ran past its time limit."""

    code = "timed-out"


class QuotaExceeded(Error):
    """The tenant is at one of its limits."""

    code = "quota-exceeded"


class OutOfMemory(Error):
    """No device has room, even after eviction."""

    code = "out-of-memory"


class DeviceLost(Error):
    """The device failed, and the data that only it held is gone."""

    code = "device-lost"


class Unsupported(Error):
    """This host lacks something that the call needs, such as the CUDA C++ compiler."""

    code = "unsupported"


class AccessDenied(Error):
    """The view is read-only, or the program was not granted this file or feature."""

    code = "access-denied"


class Cancelled(Error):
    """The host stopped the work."""

    code = "cancelled"


class Mismatch(Error):
    """In check mode, a function and its twin gave different results."""


_BY_CODE = {kind.code: kind for kind in Error.__subclasses__()} | {"other": Error}
for _public in (*_BY_CODE.values(), Mismatch):
    _public.__module__ = "warpbox"  # As tracebacks name it.


class BadIndex(InvalidArgument, IndexError):
    pass


class BadType(InvalidArgument, TypeError):
    pass


class Overflow(InvalidArgument, OverflowError):
    pass


class AxisError(BadIndex):
    """The array has no such axis."""


class LinAlgError(InvalidArgument):
    """A matrix is singular, not square, or otherwise unfit for the operation."""


class Traced(InvalidArgument):
    """A function that `compile` is tracing did something that cannot be replayed."""


class Lacking(Unsupported, NotImplementedError):
    """NumPy has this, and `warpbox.numpy` does not."""


class LackingType(Lacking, TypeError):
    pass


_BY_KIND = {
    "index": BadIndex,
    "type": BadType,
    "fraction": BadType,
    "untyped": BadType,
    "element-type": BadType,
    "overflow": Overflow,
    "axis": AxisError,
    "linalg": LinAlgError,
    "traced": Traced,
    "mismatch": Mismatch,
}
"""By an error's detail `kind`, a narrower class. Most are also what Python or NumPy would raise."""


def _exception(code: ErrorCode, message: str, details: list[tuple[str, str]]) -> Error:
    usual = _BY_CODE[code.name.lower().replace("_", "-")]
    special = _BY_KIND.get(dict(details).get("kind", ""), usual)
    exception = special if special.code == usual.code else usual
    return exception(message, details)


_native.set_error_maker(lambda number, message, details: _exception(ErrorCode(number), message, details))


def call[*Args, Result](function: Callable[[*Args], Result], *args: *Args) -> Result:
    """Calls one of the generated bindings, and raises its error as one of ours."""
    try:
        return function(*args)
    except Err as failure:
        # Its traceback leads back to it, and that cycle would keep the arguments' memory.
        error = failure.with_traceback(None).value
    raise _exception(error.code, error.message, error.details)
