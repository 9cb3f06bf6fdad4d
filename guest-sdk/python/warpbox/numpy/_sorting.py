"""Sorting, searching, and sets."""

from typing import Any, NamedTuple

from .._errors import InvalidArgument
from .._native import apply, apply_many, make
from . import _host, _shapes
from ._array import ndarray
from ._creation import counting, full, zeros
from ._indexing import flat
from ._joining import concatenate, diff, on_axis
from ._selection import flatnonzero, take, take_along_axis
from ._sources import convert, held


def _ordered(name: str, a: Any, axis: int | None, kind: str | None, descending: bool) -> ndarray:
    if kind not in (None, "quicksort", "mergesort", "heapsort", "stable"):
        raise InvalidArgument(f"{kind!r} is not a kind of sort")
    source, axis = on_axis(a, axis)
    return make(name, (source,), (axis, bool(descending)))


def sort(
    a: Any,
    axis: int | None = -1,
    kind: str | None = None,
    *,
    stable: bool | None = None,
    descending: bool = False,
) -> ndarray:
    a = held(a)
    if axis is not None:
        _host.place(axis, a.ndim)  # Unlike `argsort`, this refuses a single number.
    if a.dtype.kind == "f" and (stable or kind in ("stable", "mergesort")):
        # The host's sort of values puts -0.0 before 0.0, though the two are equal.
        return take_along_axis(a, _ordered("argsort", a, axis, kind, descending), axis)
    return _ordered("sort", a, axis, kind, descending)


def argsort(
    a: Any,
    axis: int | None = -1,
    kind: str | None = None,
    *,
    stable: bool | None = None,
    descending: bool = False,
) -> ndarray:
    return _ordered("argsort", a, axis, kind, descending)


def _check_places(a: ndarray, kth: Any, axis: int | None) -> None:
    source, axis = on_axis(a, axis)
    length = source.shape[axis]
    if source.size and any(not -length <= place < length for place in _host.integers(kth)):
        raise InvalidArgument(f"the place {kth} is out of bounds for an axis of length {length}")


def partition(a: Any, kth: Any, axis: int | None = -1) -> ndarray:
    """A sorted array is partitioned at every place."""
    a = held(a)
    _check_places(a, kth, axis)
    return sort(a, axis)


def argpartition(a: Any, kth: Any, axis: int | None = -1) -> ndarray:
    a = held(a)
    _check_places(a, kth, axis)
    return argsort(a, axis)


def lexsort(keys: Any, axis: int = -1) -> ndarray:
    columns = [held(key) for key in keys]
    if not columns:
        raise TypeError("`lexsort` needs at least one key")
    if len({column.shape for column in columns}) > 1:
        raise InvalidArgument("the keys must have one shape")
    order = argsort(columns[0], axis)
    for column in columns[1:]:
        order = take_along_axis(order, argsort(take_along_axis(column, order, axis), axis), axis)
    return order


def searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> ndarray:
    if side not in ("left", "right"):
        raise InvalidArgument(f"the side is `left` or `right`, not {side!r}")
    ordered = held(a) if sorter is None else take(a, sorter)
    return apply("searchsorted", (ordered, held(v)), (side == "right",))


def digitize(x: Any, bins: Any, right: bool = False) -> ndarray:
    edges = held(bins)
    if edges.ndim != 1:
        raise InvalidArgument("the bins must be a vector")
    side = "left" if right else "right"
    if not (edges[1:] < edges[:-1]).any():
        return searchsorted(edges, x, side)
    if (edges[1:] > edges[:-1]).any():
        raise InvalidArgument("the bins must only rise or only fall")
    return len(edges) - searchsorted(edges[::-1], x, side)


class UniqueAllResult(NamedTuple):
    values: ndarray
    indices: ndarray
    inverse_indices: ndarray
    counts: ndarray


class UniqueCountsResult(NamedTuple):
    values: ndarray
    counts: ndarray


class UniqueInverseResult(NamedTuple):
    values: ndarray
    inverse_indices: ndarray


def _unique_elements(a: ndarray, equal_nan: bool) -> UniqueAllResult:
    values, indices, inverse, counts = apply_many("unique", (flat(a),), (bool(equal_nan),))
    return UniqueAllResult(values, indices, inverse.reshape(a.shape), counts)


def _unique_rows(a: ndarray, axis: int) -> UniqueAllResult:
    count = a.shape[axis]
    rows = _shapes.moveaxis(a, axis, 0).reshape(count, a.size // (count or 1))
    order = lexsort(rows.T[::-1]) if rows.size else counting(count)
    ordered = rows[order]
    is_new = full(count, True)
    is_new[1:] = (ordered[1:] != ordered[:-1]).any(1)
    starts = flatnonzero(is_new)
    inverse = zeros(count, int)
    inverse[order] = is_new.cumsum() - 1
    firsts = order[starts]
    return UniqueAllResult(take(a, firsts, axis), firsts, inverse, diff(starts, append=count))


def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    a = held(ar)
    if axis is not None:
        axis = _host.place(axis, a.ndim)
    found = _unique_elements(a, equal_nan) if axis is None or a.ndim == 1 else _unique_rows(a, axis)
    is_wanted = (True, return_index, return_inverse, return_counts)
    results = tuple(one for one, wanted in zip(found, is_wanted) if wanted)
    return results if len(results) > 1 else results[0]


def unique_all(x: Any, /) -> UniqueAllResult:
    return _unique_elements(held(x), False)


def unique_counts(x: Any, /) -> UniqueCountsResult:
    found = unique_all(x)
    return UniqueCountsResult(found.values, found.counts)


def unique_inverse(x: Any, /) -> UniqueInverseResult:
    found = unique_all(x)
    return UniqueInverseResult(found.values, found.inverse_indices)


def unique_values(x: Any, /) -> ndarray:
    return unique_all(x).values


def isin(element: Any, test_elements: Any, assume_unique: bool = False, invert: bool = False) -> ndarray:
    sought = held(element)
    known = sort(test_elements, None)
    if known.size == 0:
        return full(sought.shape, bool(invert))
    if {sought.dtype.kind, known.dtype.kind} == {"i", "u"}:
        # An int64 with a uint64 would be searched for as a float64. What the other type cannot hold matches nothing.
        converted = known.astype(sought.dtype)
        known = converted[converted == known]
        return isin(sought, known, invert=invert)
    nearest = take(known, searchsorted(known, sought), mode="clip")
    return convert(nearest != sought if invert else nearest == sought)


def union1d(ar1: Any, ar2: Any) -> ndarray:
    return _unique_elements(concatenate([held(ar1), held(ar2)], None), True).values


def intersect1d(ar1: Any, ar2: Any, assume_unique: bool = False, return_indices: bool = False) -> Any:
    first = _unique_elements(held(ar1), True)
    second = _unique_elements(held(ar2), True)
    both = concatenate([first.values, second.values])
    order = argsort(both)
    ordered = both[order]
    pairs = flatnonzero(ordered[1:] == ordered[:-1])
    if not return_indices:
        return ordered[pairs]
    return ordered[pairs], first.indices[order[pairs]], second.indices[order[pairs + 1] - first.values.size]


def setdiff1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> ndarray:
    values = flat(ar1) if assume_unique else _unique_elements(held(ar1), True).values
    return values[isin(values, ar2, invert=True)]


def setxor1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> ndarray:
    found = unique_all(concatenate([unique(ar1), unique(ar2)]))
    return found.values[found.counts == 1]
