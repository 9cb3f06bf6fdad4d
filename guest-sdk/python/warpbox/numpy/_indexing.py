"""Indexing and assignment. The host does both; this puts keys and values in the forms that it takes."""

import operator
from typing import TYPE_CHECKING, Any

from .. import _native
from .._dtypes import INT64
from .._errors import BadIndex, InvalidArgument, Traced
from .._native import Array, apply, make
from . import _host, _promotion, _sources, _state

if TYPE_CHECKING:
    from ._array import ndarray


def _bound(value: Any) -> int | None:
    """An integer that fits in 64 bits. No axis is so long that cutting it matters."""
    return None if value is None else max(-_host.LARGEST, min(operator.index(value), _host.LARGEST))


def _subscript(item: Any) -> Any:
    if item is None or item is Ellipsis:
        return item
    if isinstance(item, slice):
        return slice(_bound(item.start), _bound(item.stop), _bound(item.step))
    if isinstance(item, Array):
        return _array_subscript(item)
    if isinstance(item, bool):
        return _sources.convert(item)
    if hasattr(type(item), "__index__"):
        return _bound(item)
    if isinstance(item, _sources.KINDS) and not isinstance(item, float):
        indices = _sources.convert(item)
        return indices if indices.size or indices.dtype.kind != "f" else _sources.convert(indices, INT64)
    raise BadIndex(
        f"cannot index with a {type(item).__name__}: use integers, slices, `...`, None, "
        "or arrays of integers or bools"
    )


def _array_subscript(item: Any) -> Any:
    if item._is_scalar and item.dtype.kind in "iu":
        # As a plain integer it gives a view. In a trace its value is not known, and the host gathers by it.
        try:
            return _bound(item)
        except Traced:
            pass
    return _sources.convert(item)


def view(a: Array, key: tuple[Any, ...]) -> ndarray:
    """`a[key]`, but never a scalar."""
    found = _native.index_if_plain(a, key)
    if found is None:
        found = _native.index_if_plain(a, tuple(map(_subscript, key)))
        assert found is not None
    return found


def get(a: Array, key: Any) -> ndarray:
    if not isinstance(key, tuple):
        key = (key,)
    found = view(a, key)
    if found.ndim or any(item is Ellipsis for item in key):
        return found
    return apply("copy", (found,))


def assign(a: Array, key: Any, value: Any, combine: str | None = None) -> None:
    """`value` is an array or a plain number."""
    if not isinstance(key, tuple):
        key = (key,)
    if not _native.assign_if_plain(a, key, value, combine):
        _native.assign_if_plain(a, tuple(map(_subscript, key)), value, combine)
    _state.note_write(a)


def put(a: Array, key: Any, value: Any) -> None:
    """`a[key] = value`."""
    if _sources.is_number(value):
        assign(a, key, _sources.number_for(value, a.dtype))
        return
    if not isinstance(value, Array):
        value = _sources.convert(value, a.dtype)
    items = key if isinstance(key, tuple) else (key,)
    if value.ndim and len(items) == a.ndim and all(type(item) is int for item in items):
        raise InvalidArgument(f"cannot set one element to an array of shape {value.shape}")
    assign(a, key, value)


def store(result: ndarray, out: Any, casting: str = "same_kind") -> ndarray:
    """Puts a result in NumPy's `out`, if there is one, and returns whichever holds it."""
    if out is None:
        return result
    target = output(out)
    _promotion.check_cast(result.dtype, target.dtype, casting)
    if result.shape != target.shape:
        raise InvalidArgument(f"cannot store a result of shape {result.shape} in one of {target.shape}")
    assign(target, (), result)
    return target


def output(out: Any) -> ndarray:
    """The array that an `out` argument names."""
    target: ndarray = out[0] if type(out) is tuple and len(out) == 1 else out
    if not isinstance(target, Array) or target._is_scalar:
        raise TypeError(f"`out` must be an array, not {type(target).__name__}")
    return target


def single(a: ndarray) -> ndarray:
    """A result with no axes as a scalar."""
    return a if a.ndim else apply("copy", (a,))


def flat(a: Any) -> ndarray:
    """The elements along one axis, in a view if that can be."""
    return make("reshape", (_sources.convert(a),), (-1,))
