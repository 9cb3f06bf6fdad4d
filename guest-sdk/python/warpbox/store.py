"""Data that stays on the GPU between requests, such as a model's weights."""

import os

from wit_world.imports import plans
from wit_world.imports import store as _host

from ._buffer import Buffer, checked
from ._dtypes import DTypeLike
from ._errors import call
from ._handles import text, unsigned
from ._plan import Plan

__all__ = ["get", "get_plan", "load_file", "put", "put_plan", "remove"]


def load_file(
    path: str | os.PathLike[str], dtype: DTypeLike = "uint8", *, offset: int = 0, nbytes: int | None = None
) -> Buffer:
    """A read-only buffer with part of a file that was deployed with the function, or that `--dir` granted.

    The bytes never pass through the guest's memory, and later calls share the copy on the GPU.
    """
    size = None if nbytes is None else unsigned(nbytes, 64, "nbytes")
    raw = call(_host.load_file, text(os.fspath(path), "the path"), unsigned(offset, 64, "the offset"), size)
    return Buffer.from_raw(raw, dtype)


def put(key: str, value: Buffer) -> None:
    """Keeps a snapshot for later requests. This is a cache: the host may drop an entry at any time."""
    call(_host.put, text(key, "a key"), checked(value, "the value").raw)


def get(key: str, dtype: DTypeLike) -> Buffer | None:
    """A read-only view of what `put` kept, if the host still has it. It keeps bytes, and not their type."""
    raw = call(_host.get, text(key, "a key"))
    return None if raw is None else Buffer.from_raw(raw, dtype)


def put_plan(key: str, plan: Plan) -> None:
    """Keeps a plan likewise, with a snapshot of the buffers that it has captured. It must not write them."""
    if not isinstance(plan, Plan):
        raise TypeError(f"the plan must be a warpbox.Plan, not {type(plan).__name__}")
    call(plans.put, text(key, "a key"), plan.raw)


def get_plan(key: str) -> Plan | None:
    """What `put_plan` kept, if the host still has it."""
    raw = call(plans.get, text(key, "a key"))
    return None if raw is None else Plan(raw)


def remove(key: str) -> None:
    """Drops the buffer and the plan that have this key."""
    call(_host.remove, text(key, "a key"))
