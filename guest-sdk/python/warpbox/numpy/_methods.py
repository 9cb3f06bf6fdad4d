"""Gives arrays the methods that are functions too. Those functions need the class, so it cannot name them."""

import operator
import sys
from types import ModuleType
from typing import Any

from .._errors import InvalidArgument
from . import (
    _elements,
    _files,
    _inspection,
    _joining,
    _printing,
    _products,
    _reductions,
    _selection,
    _shapes,
    _sorting,
)
from ._array import Base, ndarray
from ._indexing import single


def _reshape(a: ndarray, *shape: Any, **options: Any) -> ndarray:
    made = _shapes.reshape(a, shape[0] if len(shape) == 1 else shape, **options)
    return single(made) if a._is_scalar else made


def _transpose(a: ndarray, *axes: Any) -> ndarray:
    return _shapes.transpose(a, axes[0] if len(axes) == 1 else axes or None)


def _copy(a: ndarray, order: str = "C") -> ndarray:
    return a if a._is_scalar else _shapes.copy(a, order)


def _conjugate(a: ndarray) -> ndarray:
    return a


def _compress(a: ndarray, condition: Any, axis: int | None = None, out: Any = None) -> ndarray:
    return _selection.compress(condition, a, axis, out)


def _sort(a: ndarray, axis: int = -1, *args: Any, **options: Any) -> None:
    a[...] = _sorting.sort(a, operator.index(axis), *args, **options)


def _partition(a: ndarray, kth: Any, axis: int = -1) -> None:
    a[...] = _sorting.partition(a, kth, operator.index(axis))


def _namespace(a: ndarray, /, *, api_version: str | None = None) -> ModuleType:
    if api_version is not None and api_version not in _inspection.VERSIONS:
        raise InvalidArgument(f"the versions of the Array API are {', '.join(_inspection.VERSIONS)}")
    return sys.modules["warpbox.numpy"]


_OF_BOTH: dict[str, Any] = {
    "__array_namespace__": _namespace,
    "__repr__": _printing.full,
    "__str__": _printing.plain,
    "all": _reductions.all,
    "any": _reductions.any,
    "argmax": _reductions.argmax,
    "argmin": _reductions.argmin,
    "argpartition": _sorting.argpartition,
    "argsort": _sorting.argsort,
    "astype": _shapes.astype,
    "choose": _selection.choose,
    "clip": _elements.clip,
    "compress": _compress,
    "conj": _conjugate,
    "conjugate": _conjugate,
    "copy": _copy,
    "cumprod": _reductions.cumprod,
    "cumsum": _reductions.cumsum,
    "diagonal": _shapes.diagonal,
    "dot": _products.dot,
    "flatten": _shapes.flatten,
    "max": _reductions.max,
    "mean": _reductions.mean,
    "min": _reductions.min,
    "nonzero": _selection.nonzero,
    "prod": _reductions.prod,
    "ravel": _shapes.ravel,
    "repeat": _joining.repeat,
    "reshape": _reshape,
    "round": _elements.round,
    "searchsorted": _sorting.searchsorted,
    "squeeze": _shapes.squeeze,
    "std": _reductions.std,
    "sum": _reductions.sum,
    "swapaxes": _shapes.swapaxes,
    "take": _selection.take,
    "trace": _products.trace,
    "transpose": _transpose,
    "var": _reductions.var,
    "view": _shapes.view,
}
_OF_ARRAYS: dict[str, Any] = {
    "partition": _partition,
    "put": _selection.put,
    "sort": _sort,
    "tofile": _files.tofile,
}

for _name, _function in _OF_BOTH.items():
    setattr(Base, _name, _function)
for _name, _function in _OF_ARRAYS.items():
    setattr(ndarray, _name, _function)
