"""Handles and numbers on their way to the host. The generated bindings trap on one that does not fit."""

import operator
from contextlib import AbstractContextManager
from typing import Any, Never, Self, SupportsIndex

from ._errors import InvalidArgument


class Resource[Raw: AbstractContextManager[Any]]:
    """Something that the host keeps until this is collected or closed, or its `with` block ends."""

    __slots__ = ("_raw",)

    def __init__(self, raw: Raw) -> None:
        self._raw: Raw | None = raw

    @property
    def raw(self) -> Raw:
        """The handle of the generated bindings, to pass to another component."""
        # Giving a handle away takes its number from it.
        if self._raw is None or getattr(self._raw, "handle", None) is None:
            raise InvalidArgument(f"this {type(self).__name__} is closed")
        return self._raw

    @property
    def closed(self) -> bool:
        return getattr(self._raw, "handle", None) is None

    def close(self) -> None:
        """Lets go of it at once, and never waits. Queued work and other views are not affected."""
        if not self.closed:
            self.raw.__exit__(None, None, None)
        self._raw = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> Never:
        raise TypeError(f"a {type(self).__name__} cannot be pickled or copied")


def number_of(raw: Any) -> int:
    """A handle as `_native` takes it."""
    handle: int = raw.handle
    return handle


def unsigned(value: SupportsIndex, bits: int, what: str) -> int:
    number = operator.index(value)
    if number >> bits:
        raise InvalidArgument(f"{what} must be from 0 to 2^{bits} - 1, not {number}")
    return number


def text(value: object, what: str) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{what} must be a str, not {type(value).__name__}")
    if not value.isascii():
        value.encode()  # This raises for a lone surrogate.
    return value
