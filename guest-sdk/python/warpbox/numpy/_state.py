"""What the arrays must know of the program around them: its assignments, its traces and its running twins."""

from .. import _native
from .._errors import Traced

writes = 0
"""Counts assignments and launches, so that elements which were fetched early can be seen to be still current."""

is_tracing = False
"""Whether `compile` is tracing a function."""


def refuse_in_trace(what: str, advice: str) -> None:
    if is_tracing:
        raise Traced(f"a compiled function cannot {what}; {advice}", [("kind", "traced")])


class NeedsOwnTypes(BaseException):
    """A twin whose arguments were widened has turned to a kernel, which expects them as they were passed.

    It is not an `Exception`, so that it passes the twin's own handlers.
    """


class Twin:
    """The running twin of an offloaded function. It learns which of its arguments are written."""

    def __init__(self, arguments: list[_native.Array], is_widened: bool) -> None:
        self.arguments = arguments
        self.is_widened = is_widened
        self.written: set[int] = set()
        """Places in `arguments`."""


twins: list[Twin] = []


def note_write(target: _native.Array) -> None:
    global writes
    writes += 1
    for twin in twins:
        memory = _native.placement(target)[0]
        for place, argument in enumerate(twin.arguments):
            if _native.placement(argument)[0] == memory:
                twin.written.add(place)


def note_buffer_use() -> None:
    """Comes before an array is given to a kernel, or turned into a buffer."""
    if twins and twins[-1].is_widened:
        raise NeedsOwnTypes
