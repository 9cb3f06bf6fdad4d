"""NumPy's settings for errors of floating point. Nothing ever warns, and asking for an exception is refused."""

import contextlib
from collections.abc import Iterator

from .._errors import Lacking

_settings = {"divide": "warn", "over": "warn", "under": "ignore", "invalid": "warn"}


def geterr() -> dict[str, str]:
    return dict(_settings)


def seterr(all: str | None = None, **kinds: str | None) -> dict[str, str]:
    before = geterr()
    if unknown := kinds.keys() - before.keys():
        raise TypeError(f"{unknown.pop()!r} is not one of {', '.join(before)}")
    after = {kind: kinds.get(kind) or all or action for kind, action in before.items()}
    if not set(after.values()) <= {"ignore", "warn"}:
        raise Lacking("errors of floating point can only be ignored; check a result with `isfinite`")
    _settings.update(after)
    return before


@contextlib.contextmanager
def errstate(**kinds: str | None) -> Iterator[None]:
    before = seterr(**kinds)
    try:
        yield
    finally:
        _settings.update(before)
