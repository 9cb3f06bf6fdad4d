"""Functions of elements, and those that are made of others."""

import functools
import math
from collections.abc import Callable
from typing import Any, Concatenate

from wit_world.imports import arrays

from .._errors import call
from ._array import Axis, asarray, binary, ndarray, unary, where
from ._creation import broadcast_to


class ufunc:
    """One of the host's operations on elements, such as `sqrt` or `add`."""

    def __init__(self, name: str) -> None:
        self.__name__ = name
        unaries = arrays.UnaryOperation.__members__
        self._operation = unaries.get(name.upper()) or arrays.BinaryOperation[name.upper()]
        self.nin = 1 if name.upper() in unaries else 2

    def __repr__(self) -> str:
        return f"<ufunc {self.__name__!r}>"

    def __call__(self, *args: Any, out: ndarray | None = None) -> ndarray:
        if len(args) == self.nin + 1 and out is None:
            out = args[-1]
            args = args[:-1]
        if len(args) != self.nin:
            raise TypeError(f"{self.__name__} takes {self.nin} arguments, not {len(args)}")
        if isinstance(self._operation, arrays.UnaryOperation):
            result = unary(self._operation, *args)
        else:
            result = binary(self._operation, *args)
        if out is None:
            return result
        if not isinstance(out, ndarray):
            raise TypeError(f"`out` must be an array, not {type(out).__name__}")
        return out._receive(broadcast_to(result, out.shape))


def from_method[**P](
    method: Callable[Concatenate[ndarray, P], ndarray],
) -> Callable[Concatenate[Any, P], ndarray]:
    @functools.wraps(method)
    def function(a: Any, /, *args: P.args, **kwargs: P.kwargs) -> ndarray:
        return method(asarray(a), *args, **kwargs)

    return function


def reshape(a: Any, shape: Any) -> ndarray:
    return asarray(a).reshape(shape)


def transpose(a: Any, axes: Any = None) -> ndarray:
    return asarray(a).transpose(axes)


def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> ndarray:
    return asarray(a).clip(min if a_min is None else a_min, max if a_max is None else a_max)


def _real(x: Any) -> ndarray:
    x = asarray(x)
    return asarray(x, "float32") if x.dtype.kind == "b" else x


def rint(x: Any) -> ndarray:
    return (_real(x) * 1.0).round()


def radians(x: Any) -> ndarray:
    return _real(x) * (math.pi / 180)


def degrees(x: Any) -> ndarray:
    return _real(x) * (180 / math.pi)


def outer(a: Any, b: Any) -> ndarray:
    return asarray(a).ravel()[:, None] * asarray(b).ravel()


def count_nonzero(a: Any, axis: Axis = None, *, keepdims: bool = False) -> ndarray:
    return asarray(a, bool).sum(axis, keepdims=keepdims)


def isclose(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> ndarray:
    b = float(b) if isinstance(b, int | float) else asarray(b) * 1.0
    a = a if isinstance(a, int | float) and isinstance(b, ndarray) else asarray(a)
    is_close: ndarray = (abs(a - b) <= atol + rtol * abs(b)) & (abs(b) < math.inf) | (a == b)
    return where(a != a, b != b, is_close) if equal_nan else is_close  # noqa: PLR0124


def allclose(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> bool:
    return bool(isclose(a, b, rtol, atol, equal_nan).all())


def array_equal(a: Any, b: Any, equal_nan: bool = False) -> bool:
    a = asarray(a)
    b = asarray(b)
    return a.shape == b.shape and allclose(a, b, 0, 0, equal_nan)


def evaluate(*results: ndarray) -> None:
    """Queues the computing of these arrays. Those of one shape come from one kernel, and share its work."""
    call(arrays.evaluate, [asarray(result).raw for result in results])
