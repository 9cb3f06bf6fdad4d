"""Questions about element types."""

import functools
import math
from typing import Any

from .. import _dtypes
from .._dtypes import DType
from .._errors import InvalidArgument
from .._native import Array
from . import _promotion, _sources
from ._scalars import generic

_KINDS = {
    "bool": "b",
    "signed integer": "i",
    "unsigned integer": "u",
    "integral": "iu",
    "real floating": "f",
    "complex floating": "",
    "numeric": "iuf",
}
_FRACTION_BITS = {"float16": 10, "bfloat16": 7, "float32": 23, "float64": 52}


def _type_of(value: Any) -> DType:
    return value.dtype if isinstance(value, Array) else DType(value)


def promote_types(type1: Any, type2: Any, /) -> DType:
    return _promotion.promote(DType(type1), DType(type2))


def result_type(*arrays_and_dtypes: Any) -> DType:
    if not arrays_and_dtypes:
        raise InvalidArgument("at least one array or type is needed")
    weak = [one for one in arrays_and_dtypes if _sources.is_number(one)]
    strong = [_type_of(one) for one in arrays_and_dtypes if not _sources.is_number(one)]
    # With the reals first, two integers do not widen each other before they meet one.
    strong.sort(key=lambda dtype: dtype.kind != "f")
    found = functools.reduce(_promotion.promote, strong, _dtypes.BOOL)
    return functools.reduce(_promotion.beside_number, weak, found)


def can_cast(from_: Any, to: Any, casting: str = "safe") -> bool:
    return _promotion.converts(_type_of(from_), DType(to), casting)


def isdtype(dtype: Any, kind: Any) -> bool:
    if isinstance(kind, tuple):
        return any(isdtype(dtype, one) for one in kind)
    if not isinstance(kind, str):
        return DType(dtype) is DType(kind)
    if kind not in _KINDS:
        raise InvalidArgument(f"a kind is one of {', '.join(map(repr, _KINDS))}, not {kind!r}")
    return DType(dtype).kind in _KINDS[kind]


def issubdtype(arg1: Any, arg2: Any) -> bool:
    def scalar_class(one: Any) -> type:
        found: type = one if isinstance(one, type) and issubclass(one, generic) else DType(one).type
        return found

    return issubclass(scalar_class(arg1), scalar_class(arg2))


def isscalar(element: Any) -> bool:
    return isinstance(element, generic | int | float | complex | str | bytes)


def iterable(y: Any) -> bool:
    try:
        iter(y)
    except TypeError:
        return False
    return True


class iinfo:
    def __init__(self, int_type: Any) -> None:
        self.dtype = _type_of(int_type)
        if self.dtype.kind not in "iu":
            raise InvalidArgument(f"{self.dtype} is not a type of integers")
        self.bits = 8 * self.dtype.itemsize
        self.min, self.max = _promotion.integer_range(self.dtype)

    def __repr__(self) -> str:
        return f"iinfo(min={self.min}, max={self.max}, dtype={self.dtype})"


class finfo:
    def __init__(self, dtype: Any) -> None:
        self.dtype = _type_of(dtype)
        if self.dtype.kind != "f":
            raise InvalidArgument(f"{self.dtype} is not a type of real numbers")
        scalar = self.dtype.type
        self.bits = 8 * self.dtype.itemsize
        self.nmant = _FRACTION_BITS[self.dtype.name]
        self.nexp = self.bits - self.nmant - 1
        self.maxexp = 1 << self.nexp - 1
        self.minexp = 2 - self.maxexp
        self.precision = int(self.nmant * math.log10(2))
        self.resolution = scalar(10.0**-self.precision)
        self.eps = scalar(2.0**-self.nmant)
        self.epsneg = scalar(2.0 ** (-self.nmant - 1))
        largest = math.ldexp(2 - 2.0**-self.nmant, self.maxexp - 1)
        self.max = scalar(largest)
        self.min = scalar(-largest)
        self.smallest_normal = scalar(2.0**self.minexp)
        self.tiny = self.smallest_normal
        self.smallest_subnormal = scalar(2.0 ** (self.minexp - self.nmant))

    def __repr__(self) -> str:
        return f"finfo(resolution={self.resolution}, min={self.min}, max={self.max}, dtype={self.dtype})"
