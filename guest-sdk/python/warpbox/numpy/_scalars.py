"""NumPy's scalars. One is a single element that never changes, and stays on the device until its value is used."""

import math
import numbers
from typing import Any, ClassVar

from .. import _dtypes, _native
from .._dtypes import DType
from .._native import apply
from . import _indexing, _sources
from ._array import Base, ndarray


class generic(Base):
    __slots__ = ("_value",)
    _is_scalar = True
    _dtype: ClassVar[DType]
    _value: Any
    """The plain number, once it is known."""

    def __new__(cls, value: Any = 0) -> Any:
        if not hasattr(cls, "_dtype"):
            raise TypeError(f"{cls.__name__} is a kind of types; use one of them, such as float32")
        dtype = cls._dtype
        if isinstance(value, str):
            value = {"b": bool, "f": float}.get(dtype.kind, int)(value)
        if not _sources.is_number(value):
            return _indexing.single(_sources.convert(value, dtype))
        value = _sources.number_for(value, dtype)
        if dtype.kind == "f" and dtype is not _dtypes.FLOAT64:
            [value] = _dtypes.decode(_dtypes.encode([value], dtype)[0], dtype)
        made: Any = apply("full", (value,), (dtype.code,))
        made._value = value
        return made

    def item(self, *index: Any) -> Any:
        if index:
            return super().item(*index)
        if not hasattr(self, "_value"):
            self._value = super().item()
        return self._value

    def __getitem__(self, key: Any) -> ndarray:
        return _sources.convert(self)[key]

    __iter__ = None

    def __hash__(self) -> int:
        return hash(self.item())


class number(generic):
    __slots__ = ()

    def __round__(self, ndigits: int | None = None) -> Any:
        return round(self.item()) if ndigits is None else self.round(ndigits)

    def __trunc__(self) -> int:
        return int(self)

    def __floor__(self) -> int:
        whole: int = math.floor(self.item())
        return whole

    def __ceil__(self) -> int:
        whole: int = math.ceil(self.item())
        return whole

    def is_integer(self) -> bool:
        return bool(self.item().is_integer())


class integer(number):
    __slots__ = ()
    denominator = 1

    @property
    def numerator(self) -> int:
        return int(self)

    def bit_count(self) -> int:
        return int(self).bit_count()


class signedinteger(integer):
    __slots__ = ()


class unsignedinteger(integer):
    __slots__ = ()


class inexact(number):
    __slots__ = ()


class floating(inexact):
    __slots__ = ()

    def as_integer_ratio(self) -> tuple[int, int]:
        return float(self).as_integer_ratio()

    def hex(self) -> str:
        return float(self).hex()


class complexfloating(inexact):
    """No type is of this kind, but programs ask whether one is."""

    __slots__ = ()


class _PassesForFloat(float):
    """The `__class__` of a float64, which is how `isinstance` takes one for a `float`, as it does in NumPy."""

    def __new__(cls, value: Any = 0) -> Any:
        return _dtypes.FLOAT64.type(value)


def _define(dtype: DType) -> Any:
    kind = {"b": generic, "i": signedinteger, "u": unsignedinteger, "f": floating}[dtype.kind]
    members = {"__slots__": (), "__module__": "warpbox.numpy", "_dtype": dtype}
    if dtype is _dtypes.FLOAT64:
        members["__class__"] = _PassesForFloat
    dtype.type = type(dtype.name, (kind,), members)
    _dtypes.SPELLINGS[dtype.type] = dtype
    return dtype.type


_PassesForFloat.__name__ = "float64"
bool_ = _define(_dtypes.BOOL)
int8 = _define(_dtypes.INT8)
uint8 = _define(_dtypes.UINT8)
int16 = _define(_dtypes.INT16)
uint16 = _define(_dtypes.UINT16)
int32 = _define(_dtypes.INT32)
uint32 = _define(_dtypes.UINT32)
int64 = _define(_dtypes.INT64)
uint64 = _define(_dtypes.UINT64)
float16 = _define(_dtypes.FLOAT16)
bfloat16 = _define(_dtypes.BFLOAT16)
float32 = _define(_dtypes.FLOAT32)
float64 = _define(_dtypes.FLOAT64)

numbers.Integral.register(integer)
numbers.Real.register(floating)
# The WIT's `element` counts from 1.
_native.set_array_types(ndarray, (None, *(dtype.type for dtype in _dtypes.ALL)), (None, *_dtypes.ALL))
