"""Objects that make arrays or keys from what is written in square brackets: `r_`, `c_`, `mgrid`, `ogrid` and `s_`."""

from typing import Any

from .._errors import Lacking
from . import _shapes, _sources
from ._array import ndarray
from ._creation import arange, linspace, meshgrid
from ._joining import concatenate
from ._sources import convert
from ._types import result_type


def _range_of(item: slice) -> ndarray:
    """An imaginary step, as in `0:1:5j`, is a count of points that includes the end."""
    start = 0 if item.start is None else item.start
    if isinstance(item.step, complex):
        points: ndarray = linspace(start, item.stop, int(abs(item.step)))
        return points
    return arange(start, item.stop, item.step)


def _in_one_type(key: Any) -> list[ndarray]:
    items = key if isinstance(key, tuple) else (key,)
    if any(isinstance(item, str) for item in items):
        raise Lacking("`r_` and `c_` take no directives; use `concatenate`")
    parts = [_range_of(item) if isinstance(item, slice) else _sources.operand(item) for item in items]
    dtype = result_type(*parts)
    return [convert(part, dtype) for part in parts]


class Rows:
    def __getitem__(self, key: Any) -> ndarray:
        return concatenate([_shapes.with_axes(part, 1) for part in _in_one_type(key)])


class Columns:
    def __getitem__(self, key: Any) -> ndarray:
        return concatenate([part if part.ndim > 1 else part.reshape(-1, 1) for part in _in_one_type(key)], -1)


class Grid:
    def __init__(self, is_sparse: bool) -> None:
        self.is_sparse = is_sparse

    def __getitem__(self, key: slice | tuple[slice, ...]) -> Any:
        if isinstance(key, slice):
            return _range_of(key)
        grids = meshgrid(*_in_one_type(key), sparse=self.is_sparse, indexing="ij")
        return grids if self.is_sparse else convert(grids)


class Key:
    def __getitem__[T](self, key: T) -> T:
        return key


r_ = Rows()
c_ = Columns()
mgrid = Grid(is_sparse=False)
ogrid = Grid(is_sparse=True)
s_ = Key()
