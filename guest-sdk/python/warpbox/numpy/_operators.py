"""Python's operators, as the host's operations on elements."""

import math
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .._native import Array, apply
from . import _indexing, _promotion, _sources
from ._sources import PLAIN

if TYPE_CHECKING:
    from ._array import ndarray

type Operator = Callable[[Any, Any], ndarray]

_COMPARISONS = frozenset(("equal", "not_equal", "less", "less_equal", "greater", "greater_equal"))
_OF_REALS = frozenset(("arctan2", "hypot", "copysign", "nextafter", "logaddexp"))


def operate(name: str, operands: tuple[Any, ...]) -> ndarray:
    """Takes anything that can become an array."""
    operands = tuple(map(_sources.operand, operands))
    try:
        return apply(name, operands)
    except OverflowError:
        if not any(map(_is_huge, operands)):
            raise
    if name in _OF_REALS:
        operands = tuple(
            _sources.convert(one, _promotion.real_for(one.dtype)) if isinstance(one, Array) else one
            for one in operands
        )
    kinds = {one.dtype.kind if isinstance(one, Array) else type(one) for one in operands}
    if "f" in kinds or float in kinds or name == "divide":
        operands = tuple(float(one) if _is_huge(one) else one for one in operands)
    elif name in _COMPARISONS and "b" not in kinds:
        # It lies beyond every integer of the array, as an infinity does.
        operands = tuple((math.inf if one > 0 else -math.inf) if _is_huge(one) else one for one in operands)
    return apply(name, operands)


def _is_huge(value: Any) -> bool:
    """Whether it is an integer that the interface cannot pass."""
    return isinstance(value, int) and not -(1 << 63) <= value < 1 << 64


def _unusual(name: str, a: Any, b: Any) -> Any:
    """An operator of which one side is neither an array nor a small plain number."""
    mine, other = (a, b) if isinstance(a, Array) else (b, a)
    if name == "multiply" and type(other) in (list, tuple) and mine._is_scalar and mine.dtype.kind in "iu":
        # As in `[0] * mask.sum()`.
        return operator.mul(other, mine.item())
    if isinstance(other, (*_sources.KINDS, complex)):
        return operate(name, (a, b))
    if name in ("equal", "not_equal") and (other is None or isinstance(other, str)):
        return apply("full", (name == "not_equal",), (0, *mine.shape))
    return NotImplemented


def forward(name: str) -> Operator:
    def method(a: Any, b: Any) -> Any:
        if type(b) in PLAIN or isinstance(b, Array):
            try:
                return apply(name, (a, b))
            except OverflowError:
                pass
        return _unusual(name, a, b)

    return method


def reflected(name: str) -> Operator:
    def method(b: Any, a: Any) -> Any:
        if type(a) in PLAIN:
            try:
                return apply(name, (a, b))
            except OverflowError:
                pass
        return _unusual(name, a, b)

    return method


def in_place(name: str) -> Operator:
    compute = forward(name)

    def method(a: Any, b: Any) -> Any:
        result = compute(a, b)
        return result if result is NotImplemented else _indexing.store(result, a)

    return method


def unary(name: str) -> Callable[[Any], ndarray]:
    return lambda a: apply(name, (a,))
