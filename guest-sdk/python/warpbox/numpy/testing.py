"""Assertions about arrays. As in NumPy's, NaN equals NaN, and a single number is compared with every element."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from . import _missing
from ._array import ndarray
from ._elements import equal, isclose, isnan
from ._selection import argwhere
from ._shapes import broadcast_arrays
from ._sources import convert, held

__all__ = [
    "assert_allclose",
    "assert_almost_equal",
    "assert_array_almost_equal",
    "assert_array_equal",
    "assert_array_less",
    "assert_equal",
]

if not TYPE_CHECKING:
    __getattr__ = _missing.refuser(__name__)

type _Test = Callable[[ndarray, ndarray], ndarray]


def _check(actual: Any, desired: Any, test: _Test, claim: str, note: str, strict: bool = False) -> None:
    a = held(actual)
    b = held(desired)
    if a.shape != b.shape and (strict or (a.ndim and b.ndim)):
        fault = f"the shapes are {a.shape} and {b.shape}"
    elif strict and a.dtype is not b.dtype:
        fault = f"the types are {a.dtype} and {b.dtype}"
    else:
        a, b = broadcast_arrays(a, b)
        places = argwhere(~test(a, b))
        if len(places) == 0:
            return
        first = tuple(places[0].tolist())
        fault = f"{len(places)} of {a.size} elements fail; at {first} they are {a[first]} and {b[first]}"
    raise AssertionError(f"the arrays are not {claim}: {fault}\n{note}".rstrip())


def _are_same(a: ndarray, b: ndarray) -> ndarray:
    return isnan(a) & isnan(b) | equal(a, b)


def assert_array_equal(actual: Any, desired: Any, err_msg: str = "", *, strict: bool = False) -> None:
    _check(actual, desired, _are_same, "equal", err_msg, strict)


def assert_equal(actual: Any, desired: Any, err_msg: str = "") -> None:
    """It also looks into lists, tuples and dictionaries."""
    if isinstance(actual, dict) and isinstance(desired, dict) and actual.keys() == desired.keys():
        for key in actual:
            assert_equal(actual[key], desired[key], err_msg)
    elif (
        isinstance(actual, list | tuple) and isinstance(desired, list | tuple) and len(actual) == len(desired)
    ):
        for first, second in zip(actual, desired):
            assert_equal(first, second, err_msg)
    elif any(hasattr(one, "dtype") or isinstance(one, float) for one in (actual, desired)):
        assert_array_equal(actual, desired, err_msg)
    elif actual != desired:
        raise AssertionError(f"{actual!r} is not {desired!r}\n{err_msg}".rstrip())


def assert_allclose(
    actual: Any,
    desired: Any,
    rtol: float = 1e-7,
    atol: float = 0,
    equal_nan: bool = True,
    err_msg: str = "",
    *,
    strict: bool = False,
) -> None:
    claim = f"equal within rtol={rtol:g} and atol={atol:g}"
    _check(actual, desired, lambda a, b: isclose(a, b, rtol, atol, equal_nan), claim, err_msg, strict)


def assert_array_almost_equal(actual: Any, desired: Any, decimal: int = 6, err_msg: str = "") -> None:
    def are_near(a: ndarray, b: ndarray) -> ndarray:
        return (abs(convert(a, float) - b) < 1.5 * 10.0**-decimal) | _are_same(a, b)

    _check(actual, desired, are_near, f"equal to {decimal} decimals", err_msg)


def assert_almost_equal(actual: Any, desired: Any, decimal: int = 7, err_msg: str = "") -> None:
    assert_array_almost_equal(actual, desired, decimal, err_msg)


def assert_array_less(x: Any, y: Any, err_msg: str = "") -> None:
    _check(x, y, lambda a, b: (a < b) | isnan(a) & isnan(b), "strictly in order", err_msg)
