"""Functions that run Python for each element or row. They are as slow as they are in NumPy, or slower."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

from .._errors import InvalidArgument
from . import _host, _shapes
from ._array import ndarray
from ._sources import convert, held


def ndindex(*shape: Any) -> Iterator[tuple[int, ...]]:
    return itertools.product(*map(range, _host.lengths(shape[0] if len(shape) == 1 else shape)))


def ndenumerate(arr: Any) -> Iterator[tuple[tuple[int, ...], ndarray]]:
    a = convert(arr)
    return zip(ndindex(a.shape), a.flat)


def apply_along_axis(func1d: Callable[..., Any], axis: int, arr: Any, *args: Any, **kwargs: Any) -> ndarray:
    a = convert(arr)
    axis = _host.place(axis, a.ndim)
    rows = _shapes.moveaxis(a, axis, -1)
    results = [_shapes.copy(func1d(rows[place], *args, **kwargs)) for place in ndindex(rows.shape[:-1])]
    if not results:
        raise InvalidArgument(f"an array of shape {a.shape} has no rows to apply the function to")
    first = results[0]
    joined = convert(results, first.dtype).reshape((*rows.shape[:-1], *first.shape))
    return _shapes.moveaxis(joined, range(-first.ndim, 0), range(axis, axis + first.ndim))


def vectorize(pyfunc: Callable[..., Any], otypes: Any = None) -> Callable[..., Any]:
    """The function gets plain numbers. With no `otypes`, its first result sets the types."""

    @functools.wraps(pyfunc)
    def vectorized(*args: Any, **kwargs: Any) -> Any:
        arrays = _shapes.broadcast_arrays(*args, *kwargs.values())
        results = []
        for numbers in zip(*(one.ravel().tolist() for one in arrays)):
            results.append(pyfunc(*numbers[: len(args)], **dict(zip(kwargs, numbers[len(args) :]))))
        if not results and otypes is None:
            raise InvalidArgument("with no elements, `vectorize` needs `otypes`")
        is_several = isinstance(results[0], tuple) if results else len(otypes) > 1
        columns = [list(column) for column in zip(*results)] if is_several else [results]
        types = otypes or [held(column[0]).dtype for column in columns]
        pairs: Any = itertools.zip_longest(columns, types, fillvalue=[])
        made = tuple(convert(column, dtype).reshape(arrays[0].shape) for column, dtype in pairs)
        return made if is_several else made[0]

    return vectorized
