"""Joining, splitting, and copies that rearrange the elements."""

import itertools
import math
import operator
from collections.abc import Iterable
from typing import Any, SupportsIndex

from .._dtypes import INT64, DType
from .._errors import InvalidArgument, Lacking
from .._native import Array, make
from . import _host, _indexing, _promotion, _shapes, _sources
from ._array import ndarray
from ._creation import counting, full, zeros
from ._host import Axes, Lengths, along
from ._indexing import flat
from ._sources import convert, held
from ._types import result_type

_PAD_MODES = ("constant", "edge", "reflect", "symmetric", "wrap")
_PAD_STATISTICS = {"maximum": "max", "minimum": "min", "mean": "mean"}


def concatenate(
    arrays: Iterable[Any],
    /,
    axis: SupportsIndex | None = 0,
    out: Any = None,
    *,
    dtype: Any = None,
    casting: str = "same_kind",
) -> ndarray:
    given = [_sources.operand(one) for one in arrays]
    if not given:
        raise InvalidArgument("there are no arrays to concatenate")
    common = result_type(*given) if dtype is None else DType(dtype)
    parts = []
    for one in given:
        if dtype is not None:
            _promotion.check_cast(held(one).dtype, common, casting)
        parts.append(flat(convert(one, common)) if axis is None else convert(one, common))
    if parts[0].ndim == 0:
        raise InvalidArgument("arrays with no axes cannot be concatenated; use `stack`")
    joined = _sources.join(parts, _host.place(axis or 0, parts[0].ndim))
    return _indexing.store(joined, out, casting)


def stack(arrays: Iterable[Any], axis: int = 0, out: Any = None, **options: Any) -> ndarray:
    parts = [convert(one) for one in arrays]
    if len({one.shape for one in parts}) > 1:
        raise InvalidArgument(f"arrays to stack have one shape, not {[one.shape for one in parts]}")
    return concatenate([_shapes.expand_dims(one, axis) for one in parts], axis, out, **options)


def vstack(tup: Iterable[Any], **options: Any) -> ndarray:
    return concatenate([_shapes.with_axes(one, 2) for one in tup], 0, **options)


def hstack(tup: Iterable[Any], **options: Any) -> ndarray:
    parts = [_shapes.with_axes(one, 1) for one in tup]
    return concatenate(parts, 1 if parts and parts[0].ndim > 1 else 0, **options)


def dstack(tup: Iterable[Any]) -> ndarray:
    return concatenate(list(map(_shapes.atleast_3d, tup)), 2)


def column_stack(tup: Iterable[Any]) -> ndarray:
    return concatenate([one if one.ndim > 1 else flat(one)[:, None] for one in map(convert, tup)], 1)


def block(arrays: Any) -> ndarray:
    def depth(nest: Any) -> int:
        if isinstance(nest, tuple):
            raise TypeError("blocks are arranged by lists, not tuples")
        if not isinstance(nest, list):
            return 0
        depths = set(map(depth, nest))
        if len(depths) != 1:
            raise InvalidArgument("the lists of blocks must be equally deep, and not empty")
        return depths.pop() + 1

    def most_axes(nest: Any) -> int:
        return max(map(most_axes, nest)) if isinstance(nest, list) else _shapes.ndim(nest)

    def assemble(nest: Any, level: int) -> ndarray:
        if level == 0:
            return _shapes.copy(_shapes.with_axes(nest, count))
        return concatenate([assemble(one, level - 1) for one in nest], -level)

    levels = depth(arrays)
    count = max(levels, most_axes(arrays))
    return assemble(arrays, levels)


def append(arr: Any, values: Any, axis: int | None = None) -> ndarray:
    return concatenate([held(arr), held(values)], axis)


def unstack(x: Any, /, *, axis: int = 0) -> tuple[ndarray, ...]:
    return tuple(_shapes.moveaxis(x, axis, 0))


def array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[ndarray]:
    whole = convert(ary)
    axis = _host.place(axis, whole.ndim)
    given = indices_or_sections.tolist() if isinstance(indices_or_sections, Array) else indices_or_sections
    if isinstance(given, Iterable):
        bounds = [0, *given, whole.shape[axis]]
    elif given > 0:
        least, longer = divmod(whole.shape[axis], int(given))
        bounds = [part * least + min(part, longer) for part in range(int(given) + 1)]
    else:
        raise InvalidArgument(f"an array cannot be split into {given} sections")
    return [whole[along(axis, slice(start, stop))] for start, stop in itertools.pairwise(bounds)]


def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[ndarray]:
    parts = array_split(ary, indices_or_sections, axis)
    if _shapes.ndim(indices_or_sections) == 0 and parts[0].shape != parts[-1].shape:
        raise InvalidArgument(f"the array does not split into {len(parts)} equal parts; use `array_split`")
    return parts


def hsplit(ary: Any, indices_or_sections: Any) -> list[ndarray]:
    return split(ary, indices_or_sections, 1 if _shapes.ndim(ary) > 1 else 0)


def vsplit(ary: Any, indices_or_sections: Any) -> list[ndarray]:
    if _shapes.ndim(ary) < 2:
        raise InvalidArgument("`vsplit` takes an array of at least two axes")
    return split(ary, indices_or_sections, 0)


def dsplit(ary: Any, indices_or_sections: Any) -> list[ndarray]:
    return split(ary, indices_or_sections, 2)


def on_axis(a: Any, axis: SupportsIndex | None) -> tuple[ndarray, int]:
    """An array and one of its axes, counted from the first. With none, the flattened array and its only axis."""
    found = held(a)
    if axis is None or found.ndim == 0:
        found = flat(found)
    return found, _host.place(axis or 0, found.ndim)


def tile(A: Any, reps: Lengths) -> ndarray:
    counts = _host.lengths(reps)
    source = _shapes.with_axes(A, len(counts))
    return make("tile", (source,), [1] * (source.ndim - len(counts)) + counts)


def repeat(a: Any, repeats: Any, axis: int | None = None) -> ndarray:
    source, axis = on_axis(a, axis)
    counts = repeats if isinstance(repeats, Array) or type(repeats) is int else convert(repeats, INT64)
    return make("repeat", (source, counts), (axis,))


def roll(a: Any, shift: Lengths, axis: Axes = None) -> ndarray:
    rolled = _shapes.copy(a)
    if axis is None:
        return roll(flat(rolled), shift, 0).reshape(rolled.shape)
    shifts = _host.integers(shift)
    axes = _host.integers(axis)
    [count] = _shapes.broadcast_shapes(len(shifts), len(axes))
    for step in range(count):
        one = _host.place(axes[step % len(axes)], rolled.ndim)
        rolled = make("roll", (rolled,), (shifts[step % len(shifts)] % (rolled.shape[one] or 1), one))
    return rolled


def resize(a: Any, new_shape: Lengths) -> ndarray:
    elements = flat(a)
    lengths = _host.lengths(new_shape)
    if elements.size == 0:
        return zeros(lengths, elements.dtype)
    count = math.prod(lengths)
    return tile(elements, math.ceil(count / elements.size))[:count].reshape(lengths)


def _pairs(values: Any, count: int) -> list[list[Any]]:
    """A value for before and one for after, for each axis. Plain numbers do not go through the device."""
    given = values.tolist() if isinstance(values, Array) else values
    if not isinstance(given, list | tuple):
        given = [given]
    rows = [list(row) for row in given] if given and isinstance(given[0], list | tuple) else [list(given)]
    if len(rows) not in (1, count) or any(len(row) not in (1, 2) for row in rows):
        raise InvalidArgument(f"{values} does not give two values for each of {count} axes")
    return [[row[0], row[-1]] for row in rows * (count // len(rows))]


def _pad_with_statistic(padded: ndarray, widths: list[list[int]], reduction: str) -> ndarray:
    for axis, (before, after) in enumerate(widths):
        edge = make(reduction, (padded,), (True, axis))
        if reduction == "mean" and padded.dtype.kind in "iu":
            edge = make("rint", (edge,))
        ends = [repeat(convert(edge, padded.dtype), width, axis) for width in (before, after)]
        padded = concatenate([ends[0], padded, ends[1]], axis)
    return padded


def pad(array: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = None) -> ndarray:
    padded = convert(array)
    if mode not in _PAD_MODES and mode not in _PAD_STATISTICS:
        raise Lacking(
            f"the modes of `pad` are {', '.join([*_PAD_MODES, *_PAD_STATISTICS])}, and not {mode!r}"
        )
    widths = [_host.lengths(pair) for pair in _pairs(pad_width, padded.ndim)]
    options = list(itertools.chain(*widths))
    if mode != "constant":
        if constant_values is not None:
            raise InvalidArgument(f"the mode {mode!r} takes no `constant_values`")
        if mode in _PAD_STATISTICS:
            return _pad_with_statistic(padded, widths, _PAD_STATISTICS[mode])
        return make("pad", (padded, mode), options)
    value = 0 if constant_values is None else constant_values
    if _sources.is_number(value) or (isinstance(value, Array) and value.ndim == 0):
        return make("pad", (padded, mode, full((), value, padded.dtype)), options)
    # A corner takes the value of the last of its axes.
    for axis, pair in enumerate(_pairs(value, padded.ndim)):
        for side in (0, 1):
            one_side = [0] * len(options)
            one_side[2 * axis + side] = widths[axis][side]
            padded = make("pad", (padded, mode, full((), pair[side], padded.dtype)), one_side)
    return padded


def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> ndarray:
    source = convert(a)
    if n == 0:
        return source
    [times] = _host.lengths(n)
    axis = _host.place(axis, source.ndim)
    if prepend is not None or append is not None:
        edge = [1 if other == axis else length for other, length in enumerate(source.shape)]
        parts = [held(one) for one in (prepend, source, append) if one is not None]
        source = concatenate([one if one.ndim else _shapes.broadcast_to(one, edge) for one in parts], axis)
    return make("diff", (source,), (times, axis))


def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> ndarray:
    elements = flat(ary)
    parts = [flat(one) for one in (to_begin, elements[1:] - elements[:-1], to_end) if one is not None]
    return concatenate(parts, dtype=elements.dtype)


def delete(arr: Any, obj: Any, axis: int | None = None) -> ndarray:
    source, axis = on_axis(arr, axis)
    is_kept = full(source.shape[axis], True)
    is_kept[list(obj) if isinstance(obj, tuple) else obj] = False
    return source[along(axis, is_kept)]


def insert(arr: Any, obj: Any, values: Any, axis: int | None = None) -> ndarray:
    source, axis = on_axis(arr, axis)
    length = source.shape[axis]
    where = convert(range(*obj.indices(length)) if isinstance(obj, slice) else obj)
    if where.size and (where.dtype.kind not in "iu" or where.ndim > 1):
        raise Lacking("`insert` takes an integer, a slice or a vector of integers")
    where = convert(where, INT64)
    if ((where < -length) | (where > length)).any():
        raise IndexError(f"an index is out of bounds for axis {axis}, of length {length}")
    where = make("where", (where < 0, where + length, where))
    new = convert(values, source.dtype)
    if where.size == 1:
        new = _shapes.with_axes(new, source.ndim)
        if where.ndim == 0:
            new = _shapes.moveaxis(new, 0, axis)
        places = counting(new.shape[axis], operator.index(where.item()))
    else:
        # Each goes behind the new elements that come before it.
        places = where + where.argsort().argsort()
    lengths = list(source.shape)
    lengths[axis] += places.size
    result = zeros(lengths, source.dtype)
    is_old = full(lengths[axis], True)
    is_old[places] = False
    result[along(axis, places)] = new
    result[along(axis, is_old)] = source
    return result


def trim_zeros(filt: Any, trim: str = "fb") -> Any:
    vector = held(filt)
    if vector.ndim != 1:
        raise Lacking("`trim_zeros` takes a vector")
    [kept] = vector.nonzero()
    if kept.size == 0:
        return filt[:0]
    start = int(kept[0]) if "f" in trim.lower() else None
    stop = int(kept[-1]) + 1 if "b" in trim.lower() else None
    return filt[start:stop]
