"""A twin's results, on their way to the form of the function's.

A *model* is a small value with the types of a function's result and none of its data, such as `([0.0], 0)` for a
list of floats and an integer. `...` stands for what is not known, and None for an `array.array` of any typecode.
"""

import array
import math
import typing
from collections.abc import Callable, Iterator
from typing import Any

from .. import _dtypes
from .._buffer import Buffer
from .._dtypes import DType
from .._errors import Mismatch
from ..numpy import asarray, isfinite, ndarray
from ..numpy._array import Base
from ._resident import SEQUENCES, Resident, fetch

_MAX_FIELDS = 16
"""A longer tuple is taken for data, and not for several results."""
_NUMBERS = (bool, int, float)


class Differs(Exception):
    """The twin might not give the function's answer for this call, through no fault of its own."""


def _is_fields(value: Any) -> bool:
    return type(value) is not Resident and isinstance(value, tuple) and len(value) <= _MAX_FIELDS


def model_of(result: Any) -> Any:
    """The model of what a function has returned."""
    if type(result) in _NUMBERS:
        return type(result)()
    if type(result) is Resident:
        return result._model
    if isinstance(result, array.array):
        return array.array(result.typecode)
    if isinstance(result, dict):
        return {key: model_of(value) for key, value in result.items()} if len(result) <= _MAX_FIELDS else {}
    if _is_fields(result):
        return _rebuild(result, map(model_of, result))
    if isinstance(result, list | tuple):
        is_mixed = len(set(map(type, result))) > 1
        return (list if isinstance(result, list) else tuple)([...] if is_mixed else map(model_of, result[:1]))
    return ...


def declared_model(function: Callable[..., Any]) -> Any:
    """The model from a function's annotation, for a twin that runs before it ever has."""

    def model(hint: Any) -> Any:
        kind = typing.get_origin(hint) or hint
        parts = typing.get_args(hint)
        if kind in (list, tuple):
            return kind(model(part) for part in parts if part is not ...)
        # A function that is declared to give a `float` may give an `int`, but not the other way.
        return {array.array: None, int: 0, bool: False}.get(kind, ...)

    try:
        return model(function.__annotations__["return"])
    except AttributeError, KeyError, NameError:
        return ...


def _rebuild(like: tuple[Any, ...], fields: Iterator[Any]) -> tuple[Any, ...]:
    make: Callable[[Iterator[Any]], tuple[Any, ...]] = getattr(like, "_make", tuple)
    return make(fields)


def as_arrays(results: Any) -> Any:
    """Snapshots, since the twin may keep what it returns, and change it later."""
    if isinstance(results, Base):
        return results.copy()
    if isinstance(results, Buffer):
        return asarray(results)
    if isinstance(results, dict):
        return {key: as_arrays(value) for key, value in results.items()}
    if type(results) is Resident:
        return asarray(results)
    if isinstance(results, tuple):
        return _rebuild(results, map(as_arrays, results))
    return list(map(as_arrays, results)) if isinstance(results, list) else results


def arrays_in(results: Any) -> Iterator[Any]:
    if isinstance(results, Base):
        yield results
    elif isinstance(results, dict | tuple | list):
        for part in results.values() if isinstance(results, dict) else results:
            yield from arrays_in(part)


def is_finite(result: ndarray) -> bool:
    if result.dtype.kind != "f":
        return True
    return bool(isfinite(result).all()) if result.ndim else math.isfinite(result)


def narrowed(result: ndarray, dtype: DType) -> ndarray:
    """Reals are rounded, as Python rounds what it stores. Anything else must keep its value."""
    if result.dtype is dtype:
        return result
    converted = result.astype(dtype)
    if dtype.kind != "f" and (converted != result).any():
        raise Differs
    return converted


def _like(result: ndarray, model: Any) -> ndarray:
    """The result with the kind of numbers that the function gives."""
    while isinstance(model, list | tuple) and model:
        model = model[0]
    if isinstance(model, array.array):
        return narrowed(result, _dtypes.resolve(model.typecode))
    kinds = {bool: "b", int: "iu", float: "f"}.get(type(model), result.dtype.kind)
    return result if result.dtype.kind in kinds else narrowed(result, DType(type(model)))


def _sequence_model(result: ndarray, model: Any, usual: Any) -> Any:
    if isinstance(model, SEQUENCES):
        return model
    if model is not None and isinstance(usual, list):
        return usual
    is_like_argument = isinstance(usual, array.array) and result.dtype.kind != "b"
    if is_like_argument and (usual.typecode == "f") == (result.dtype.kind == "f"):
        return usual
    if result.dtype.kind == "f" and result.itemsize == 2:
        return array.array("f")
    return array.array("B" if result.dtype.kind == "b" else result.dtype.char)


def as_python(results: Any, model: Any, usual: Any, lazy: bool) -> Any:
    """`usual` is the model of a sequence of which `model` says nothing."""
    if isinstance(results, Base):
        result: Any = results
        if result.ndim == 0:
            return _like(result, model).item()
        model = _sequence_model(result, model, usual)
        result = _like(result, model)
        return Resident(result, model) if lazy else fetch(result, model)
    if isinstance(results, dict):
        known = model if isinstance(model, dict) else {}
        return {key: as_python(value, known.get(key, ...), usual, lazy) for key, value in results.items()}
    if isinstance(results, tuple | list):
        models = model if isinstance(model, tuple) and len(model) == len(results) else [...] * len(results)
        fields = (as_python(*pair, usual, lazy) for pair in zip(results, models))
        if isinstance(results, list):
            return list(fields)
        return _rebuild(models if isinstance(models, tuple) else results, fields)
    return results


def expected(values: Any) -> ndarray:
    """What the function gave, whose integers may be past those of its twin."""
    try:
        return asarray(values)
    except OverflowError:
        return asarray(values, float)


def pairs(wanted: Any, got: Any, name: str) -> Iterator[tuple[Any, Any]]:
    """Each of a function's results beside its twin's."""
    if not isinstance(got, dict | tuple | list):
        if isinstance(got, Base | float) and not isinstance(wanted, (*SEQUENCES, int, float)):
            raise Mismatch(f"`{name}` gave a {type(wanted).__name__} on the CPU, and numbers on the GPU")
        yield wanted, got
        return
    if set(_keys(got)) != set(_keys(wanted)):
        raise Mismatch(f"`{name}` gave results of one form on the CPU, and of another on the GPU")
    for key in _keys(got):
        yield from pairs(wanted[key], got[key], name)


def _keys(value: Any) -> list[Any]:
    """The keys or indices of several results. One result alone has the key None."""
    if isinstance(value, dict):
        return list(value)
    if isinstance(value, SEQUENCES):
        return list(range(len(value)))
    return [None]
