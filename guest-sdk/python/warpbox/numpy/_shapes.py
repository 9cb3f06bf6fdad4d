"""Views of other shapes, copies, and changes of type."""

import math
from typing import Any, SupportsIndex

from .. import _native
from .._dtypes import DType
from .._errors import BadType, InvalidArgument
from .._native import apply, make
from . import _host, _indexing, _layout, _promotion, _sources
from ._array import check_device, ndarray
from ._host import Axes, Lengths
from ._sources import convert, held


def shape(a: Any) -> tuple[int, ...]:
    return held(a).shape


def ndim(a: Any) -> int:
    return held(a).ndim


def size(a: Any, axis: Axes = None) -> int:
    a = held(a)
    return math.prod(a.shape[one] for one in _host.places(axis, a.ndim))


def copy(a: Any, order: str | None = "K") -> ndarray:
    """It takes no memory until it is computed, or one of the two is changed."""
    a = held(a)
    if order == "F" and a.ndim > 1:
        return make("copy", (a.T,)).T
    if order not in (None, "C", "F", "A", "K"):
        raise InvalidArgument(f"the order is `C`, `F`, `A` or `K`, not {order!r}")
    return make("copy", (a,))


def astype(
    x: Any,
    dtype: Any,
    order: str = "K",
    casting: str = "unsafe",
    *,
    copy: bool = True,
    device: object = None,
) -> ndarray:
    check_device(device)
    x = held(x)
    dtype = DType(dtype)
    _promotion.check_cast(x.dtype, dtype, casting)
    if order == "F" and x.ndim > 1:
        return astype(x.T, dtype, "C", copy=copy).T
    if not copy and dtype is x.dtype and (order != "C" or x.flags.c_contiguous):
        found: ndarray = x
        return found
    return (apply if x._is_scalar else make)("astype", (x,), (dtype.code,))


def view(a: ndarray, dtype: Any = None) -> ndarray:
    dtype = a.dtype if dtype is None else DType(dtype)
    if dtype.itemsize != a.itemsize:
        raise BadType(
            f"a view of {a.dtype} has a type of the same size, and not {dtype}; "
            "for a copy of the bytes, use `frombuffer(a.tobuffer(), dtype)`"
        )
    return (apply if a._is_scalar else make)("view", (a,), (dtype.code,))


def reshape(a: Any, shape: Lengths, order: str = "C", *, copy: bool | None = None) -> ndarray:
    a = convert(a)
    lengths = _host.lengths(shape, least=-1)
    if _layout.is_by_columns(order, a):
        return reshape(a.T, lengths[::-1], copy=copy).T
    made = make("reshape", (make("copy", (a,)) if copy else a,), lengths)
    if copy is False and made.size and _host.placement(made).memory != _host.placement(a).memory:
        raise InvalidArgument(f"this array cannot take the shape {made.shape} without a copy")
    return made


def ravel(a: Any, order: str = "C") -> ndarray:
    a = convert(a)
    if _layout.is_by_columns(order, a):
        a = a.T
    return _indexing.flat(a if a.flags.c_contiguous else copy(a))


def flatten(a: ndarray, order: str = "C") -> ndarray:
    return _indexing.flat(copy(a.T if _layout.is_by_columns(order, a) else a))


def transpose(a: Any, axes: Axes = None) -> ndarray:
    a = held(a)
    order = list(range(a.ndim))[::-1] if axes is None else _host.places(axes, a.ndim)
    return (apply if a._is_scalar else make)("transpose", (a,), order)


def matrix_transpose(x: Any, /) -> ndarray:
    return held(x).mT


def swapaxes(a: Any, axis1: SupportsIndex, axis2: SupportsIndex) -> ndarray:
    a = held(a)
    first = _host.place(axis1, a.ndim)
    second = _host.place(axis2, a.ndim)
    order = list(range(a.ndim))
    order[first] = second
    order[second] = first
    return make("transpose", (a,), order)


def moveaxis(a: Any, source: Lengths, destination: Lengths) -> ndarray:
    a = held(a)
    sources = _host.places(source, a.ndim)
    destinations = _host.places(destination, a.ndim)
    if len(sources) != len(destinations):
        raise InvalidArgument(f"cannot move the axes {source} to {destination}")
    moved = dict(zip(destinations, sources))
    others = (axis for axis in range(a.ndim) if axis not in sources)
    return transpose(a, [moved[axis] if axis in moved else next(others) for axis in range(a.ndim)])


def rollaxis(a: Any, axis: SupportsIndex, start: int = 0) -> ndarray:
    a = held(a)
    source = _host.place(axis, a.ndim)
    before = a.ndim if start == a.ndim else _host.place(start, a.ndim)
    return moveaxis(a, source, before - 1 if source < before else before)


def squeeze(a: Any, axis: Axes = None) -> ndarray:
    a = held(a)
    ones = {place for place, length in enumerate(a.shape) if length == 1}
    gone = ones if axis is None else set(_host.places(axis, a.ndim))
    if not gone <= ones:
        raise InvalidArgument(f"axis {axis} of shape {a.shape} is not of length 1")
    lengths = [length for place, length in enumerate(a.shape) if place not in gone]
    return (apply if a._is_scalar else make)("reshape", (a,), lengths)


def expand_dims(a: Any, axis: Lengths = 0) -> ndarray:
    a = convert(a)
    count = a.ndim + len(_host.integers(axis))
    new = _host.places(axis, count)
    return _indexing.view(a, tuple(None if place in new else slice(None) for place in range(count)))


def with_axes(a: Any, count: int) -> ndarray:
    """A view with leading axes of length 1, so that it has at least so many."""
    found = convert(a)
    return found if found.ndim >= count else _indexing.view(found, (None,) * (count - found.ndim))


def _one_or_all(arrays: list[ndarray]) -> Any:
    return arrays[0] if len(arrays) == 1 else tuple(arrays)


def atleast_1d(*arrays: Any) -> Any:
    return _one_or_all([with_axes(a, 1) for a in arrays])


def atleast_2d(*arrays: Any) -> Any:
    return _one_or_all([with_axes(a, 2) for a in arrays])


def atleast_3d(*arrays: Any) -> Any:
    matrices = [with_axes(a, 2) for a in arrays]
    return _one_or_all([a[..., None] if a.ndim == 2 else a for a in matrices])


def broadcast_shapes(*shapes: Lengths) -> tuple[int, ...]:
    given = [_host.lengths(one) for one in shapes]
    result = [1] * max(map(len, given), default=0)
    for lengths in given:
        for axis, length in enumerate(lengths, len(result) - len(lengths)):
            if result[axis] == 1:
                result[axis] = length
            elif length not in (1, result[axis]):
                raise InvalidArgument(f"the shapes {', '.join(map(str, shapes))} do not broadcast together")
    return tuple(result)


def broadcast_to(array: Any, shape: Lengths) -> ndarray:
    return make("broadcast_to", (convert(array),), _host.lengths(shape))


def broadcast_arrays(*args: Any) -> tuple[ndarray, ...]:
    arrays = [convert(one) for one in args]
    common = broadcast_shapes(*(one.shape for one in arrays))
    return tuple(one if one.shape == common else broadcast_to(one, common) for one in arrays)


def flip(m: Any, axis: Axes = None) -> ndarray:
    m = convert(m)
    return _indexing.single(make("flip", (m,), _host.places(axis, m.ndim)))


def fliplr(m: Any) -> ndarray:
    return flip(m, 1)


def flipud(m: Any) -> ndarray:
    return flip(m, 0)


def rot90(m: Any, k: int = 1, axes: tuple[int, int] = (0, 1)) -> ndarray:
    turned = convert(m)
    first, second = _host.places(axes, turned.ndim)
    for _ in range(k % 4):
        turned = swapaxes(flip(turned, second), first, second)
    return turned[...]


def diagonal(a: Any, offset: SupportsIndex = 0, axis1: int = 0, axis2: int = 1) -> ndarray:
    a = held(a)
    return make("diagonal", (a,), (offset, *_host.places((axis1, axis2), a.ndim)))


def sliding_window_view(x: Any, window_shape: Lengths, axis: Axes = None) -> ndarray:
    windows = convert(x)
    lengths = _host.lengths(window_shape)
    given = range(windows.ndim) if axis is None else _host.integers(axis)
    axes = [_host.place(one, windows.ndim) for one in given]
    if len(axes) != len(lengths):
        raise InvalidArgument(f"a window of shape {window_shape} does not fit {len(axes)} axes")
    for one, length in zip(axes, lengths):
        windows = make("sliding_window", (windows,), (one, length))
    return windows


def may_share_memory(a: Any, b: Any, /) -> bool:
    if not (isinstance(a, ndarray) and isinstance(b, ndarray)):
        return False
    if _host.placement(a).memory != _host.placement(b).memory:
        return False
    first = _layout.extent(a)
    second = _layout.extent(b)
    return max(first.start, second.start) < min(first.stop, second.stop)


def shares_memory(a: Any, b: Any, /) -> bool:
    if not may_share_memory(a, b):
        return False
    is_taken = ndarray(max(_layout.extent(a).stop, _layout.extent(b).stop), bool)
    is_taken[_offsets(a)] = True
    return bool(is_taken[_offsets(b)].any())


def _offsets(a: ndarray) -> ndarray:
    """Where each element is in its memory."""
    found = _host.placement(a)
    offsets = _sources.convert(found.offset)
    for length, stride in zip(a.shape, found.strides):
        offsets = offsets[..., None] + make("arange", (0, stride), (offsets._element, length))
    return offsets


def evaluate(*results: Any) -> None:
    """Queues the computing of these arrays. What they have in common is computed once."""
    _native.evaluate(tuple(map(held, results)))
