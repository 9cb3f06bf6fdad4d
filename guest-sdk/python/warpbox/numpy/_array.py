"""The array type: its operators, indexing and methods."""

import math
import operator
from collections.abc import Callable, Iterator
from typing import Any, Self, SupportsIndex

from wit_world.imports import arrays
from wit_world.imports.arrays import BinaryOperation as Binary
from wit_world.imports.arrays import Reduction
from wit_world.imports.arrays import UnaryOperation as Unary

from .. import _dtypes, _native
from .._dtypes import DTypeLike
from .._errors import BadType, InvalidArgument, call
from . import _host, _printing, _selection, _sources
from ._host import Lengths
from ._value import Value

type Axis = Lengths | None

_REPEATABLE = (list, tuple)


class _Result(arrays.Array):
    """A handle from `_native`."""

    def __init__(self, handle: int) -> None:
        self.handle = handle

    def __del__(self) -> None:
        _native.drop_array(self.handle)


def _operand(value: Any) -> Any:
    if isinstance(value, Value):
        return value.raw
    return value if isinstance(value, (float, int)) else _sources.convert(value, None)


def _beside(value: Any, other: Any) -> Any:
    """An integer too large for the interface is fine beside floats."""
    if type(value) is int:
        if isinstance(other, Value) and other.dtype.kind == "f":
            return float(value)
        _host.number(value)  # This raises if it does not fit.
    return _operand(value)


def unary(operation: Unary, a: Any) -> ndarray:
    return ndarray(_Result(call(_native.operate, operation._value_, _operand(a))))


def binary(operation: Binary, a: Any, b: Any) -> ndarray:
    try:
        return ndarray(_Result(call(_native.operate, operation._value_, _operand(a), _operand(b))))
    except OverflowError:
        pass
    return ndarray(_Result(call(_native.operate, operation._value_, _beside(a, b), _beside(b, a))))


def where(condition: Any, x: Any, y: Any) -> ndarray:
    return ndarray(_Result(call(_native.operate, 0, _operand(condition), _beside(x, y), _beside(y, x))))


def asarray(a: Any, dtype: DTypeLike | None = None) -> ndarray:
    """`a` itself if it is an array of that type, and otherwise a snapshot of it."""
    if isinstance(a, ndarray) and (dtype is None or a.dtype is _host.dtype_of(dtype)):
        return a
    return ndarray(_sources.convert(a, None if dtype is None else _host.dtype_of(dtype)))


def matmul(a: Any, b: Any) -> ndarray:
    return ndarray(call(arrays.matmul, asarray(a).raw, asarray(b).raw))


type Method = Callable[[ndarray, Any], ndarray]


def _is_count(value: Any) -> bool:
    """As in `[0] * mask.sum()`."""
    return isinstance(value, Value) and value.ndim == 0 and value.dtype.kind == "i"


def _operators(operation: Binary | None) -> tuple[Method, Method, Method]:
    """The methods for `a + b`, `b + a` and `a += b`. With no operation, those of `@`."""

    def forward(a: Any, b: Any) -> Any:
        if not (isinstance(a, _sources.KINDS) and isinstance(b, _sources.KINDS)):
            return NotImplemented
        if operation is Binary.MULTIPLY and (type(a) in _REPEATABLE or type(b) in _REPEATABLE):
            items, count = (a, b) if type(a) in _REPEATABLE else (b, a)
            if _is_count(count):
                return operator.mul(items, asarray(count).item())
        return matmul(a, b) if operation is None else binary(operation, a, b)

    def in_place(a: ndarray, b: Any) -> Any:
        result = forward(a, b)
        # With no axes it stands for one of NumPy's scalars, which never change.
        return result if result is NotImplemented or a.ndim == 0 else a._receive(result)

    return forward, lambda a, b: forward(b, a), in_place


def _reduction(operation: Reduction) -> Callable[..., ndarray]:
    def plain(a: ndarray, axis: Axis = None, *, keepdims: bool = False) -> ndarray:
        axes = None if axis is None else _host.axes(axis)
        return ndarray(call(a.raw.reduce, operation, axes, bool(keepdims)))

    def typed(
        a: ndarray, axis: Axis = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
    ) -> ndarray:
        return asarray(plain(asarray(a, dtype), axis, keepdims=keepdims), dtype)

    is_typed = operation in (Reduction.SUM, Reduction.PROD, Reduction.MEAN)
    method: Callable[..., ndarray] = typed if is_typed else plain
    method.__name__ = method.__qualname__ = operation.name.lower()
    return method


class ndarray(Value):
    """An array on the device. It is computed when its elements are needed."""

    __slots__ = ()

    __add__, __radd__, __iadd__ = _operators(Binary.ADD)
    __sub__, __rsub__, __isub__ = _operators(Binary.SUBTRACT)
    __mul__, __rmul__, __imul__ = _operators(Binary.MULTIPLY)
    __truediv__, __rtruediv__, __itruediv__ = _operators(Binary.DIVIDE)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(Binary.FLOOR_DIVIDE)
    __mod__, __rmod__, __imod__ = _operators(Binary.REMAINDER)
    __pow__, __rpow__, __ipow__ = _operators(Binary.POWER)
    __and__, __rand__, __iand__ = _operators(Binary.BITWISE_AND)
    __or__, __ror__, __ior__ = _operators(Binary.BITWISE_OR)
    __xor__, __rxor__, __ixor__ = _operators(Binary.BITWISE_XOR)
    __lshift__, __rlshift__, __ilshift__ = _operators(Binary.LEFT_SHIFT)
    __rshift__, __rrshift__, __irshift__ = _operators(Binary.RIGHT_SHIFT)
    __matmul__, __rmatmul__, __imatmul__ = _operators(None)
    __lt__ = _operators(Binary.LESS)[0]
    __le__ = _operators(Binary.LESS_EQUAL)[0]
    __gt__ = _operators(Binary.GREATER)[0]
    __ge__ = _operators(Binary.GREATER_EQUAL)[0]
    __eq__: Any = _operators(Binary.EQUAL)[0]
    __ne__: Any = _operators(Binary.NOT_EQUAL)[0]

    sum = _reduction(Reduction.SUM)
    prod = _reduction(Reduction.PROD)
    mean = _reduction(Reduction.MEAN)
    min = _reduction(Reduction.MIN)
    max = _reduction(Reduction.MAX)
    any = _reduction(Reduction.ANY)
    all = _reduction(Reduction.ALL)
    argmin = _reduction(Reduction.ARGMIN)
    argmax = _reduction(Reduction.ARGMAX)

    def __neg__(self) -> ndarray:
        return unary(Unary.NEGATIVE, self)

    def __pos__(self) -> ndarray:
        return unary(Unary.POSITIVE, self)

    def __abs__(self) -> ndarray:
        return unary(Unary.ABSOLUTE, self)

    def __invert__(self) -> ndarray:
        return unary(Unary.INVERT, self)

    def __divmod__(self, other: Any) -> tuple[ndarray, ndarray]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[ndarray, ndarray]:
        return other // self, other % self

    def _receive(self, result: ndarray) -> Self:
        """Takes a result as NumPy's `out=` does."""
        if "bif".index(result.dtype.kind) > "bif".index(self.dtype.kind):
            raise BadType(f"cannot store a {result.dtype} result in an array of {self.dtype}; use `astype`")
        if result.shape != self.shape:
            raise InvalidArgument(f"cannot store a result of shape {result.shape} in one of {self.shape}")
        self._assign(result.astype(self.dtype).raw)
        return self

    def __len__(self) -> int:
        if self.ndim == 0:
            raise TypeError("an array with no axes has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[ndarray]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return bool((self == value).any())

    def __getitem__(self, key: Any) -> ndarray:
        if _selection.is_selector(key):
            return ndarray(_selection.gather(self, asarray(key)))
        items = key if isinstance(key, tuple) else (key,)
        subscripts = [_host.subscript(item) for item in items]
        if _selection.is_one_element(subscripts, self):
            return ndarray(call(self.raw.index, subscripts))
        return self._view(
            lambda whole: call(whole.index, subscripts),
            lambda whole, part: call(whole.with_slice, subscripts, arrays.Operand_Array(part)),
            self._is_dense and _selection.is_one_run(items),
        )

    def __setitem__(self, key: Any, value: Any) -> None:
        given = asarray(value, self.dtype)
        if not _selection.is_selector(key):
            subscripts = [_host.subscript(item) for item in (key if isinstance(key, tuple) else (key,))]
            if given.ndim and _selection.is_one_element(subscripts, self):
                raise InvalidArgument(f"cannot set one element to an array of shape {given.shape}")
            self._assign(call(self.raw.with_slice, subscripts, arrays.Operand_Array(given.raw)))
        else:
            self._assign(_selection.scatter(self, asarray(key), given))

    def fill(self, value: Any) -> None:
        self[...] = value

    def astype(self, dtype: DTypeLike, *, copy: bool = True) -> ndarray:
        return ndarray(call(self.raw.cast, _host.element(dtype))) if copy else asarray(self, dtype)

    def copy(self) -> ndarray:
        """It takes no memory until one of the two is changed."""
        return self.astype(self.dtype)

    __copy__ = copy

    def __deepcopy__(self, memo: object) -> ndarray:
        return self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self.tobytes(), self.dtype, self.shape)

    def _reshaped(self, shape: list[int]) -> ndarray:
        return self._view(
            lambda whole: call(whole.reshape, shape),
            lambda whole, new: call(new.reshape, whole.shape()),
            self._is_dense,
        )

    def reshape(self, *shape: Any) -> ndarray:
        source = self if self._is_dense else self.copy()
        return source._reshaped(_host.lengths(shape[0] if len(shape) == 1 else shape, least=-1))

    def ravel(self) -> ndarray:
        return self.reshape(self.size)

    def flatten(self) -> ndarray:
        return self.copy().ravel()

    def squeeze(self, axis: Axis = None) -> ndarray:
        ones = {place for place, length in enumerate(self.shape) if length == 1}
        gone = ones if axis is None else {_host.place(one, self.ndim) for one in _host.integers(axis)}
        if not gone <= ones:
            raise InvalidArgument(f"axis {axis} of shape {self.shape} is not of length 1")
        return self._reshaped([length for place, length in enumerate(self.shape) if place not in gone])

    def transpose(self, *axes: Any) -> ndarray:
        given = axes[0] if len(axes) == 1 else axes or None
        order = list(reversed(range(self.ndim))) if given is None else _host.axes(given)
        back = sorted(range(len(order)), key=lambda place: order[place] % len(order))
        return self._view(
            lambda whole: call(whole.transpose, order),
            lambda whole, new: call(new.transpose, back),
            self._is_dense and back == sorted(back),
        )

    @property
    def T(self) -> ndarray:
        return self.transpose()

    def swapaxes(self, axis1: SupportsIndex, axis2: SupportsIndex) -> ndarray:
        a = _host.place(axis1, self.ndim)
        b = _host.place(axis2, self.ndim)
        return self.transpose([{a: b, b: a}.get(axis, axis) for axis in range(self.ndim)])

    def clip(self, min: Any = None, max: Any = None) -> ndarray:
        raised = self.copy() if min is None else binary(Binary.MAXIMUM, self, min)
        return raised if max is None else binary(Binary.MINIMUM, raised, max)

    def round(self, decimals: int = 0) -> ndarray:
        if decimals == 0 or (decimals > 0 and self.dtype.kind == "i"):
            return unary(Unary.ROUND, self)
        scale = 10.0 ** abs(decimals)
        if decimals > 0:
            return unary(Unary.ROUND, self * scale) / scale
        return asarray(unary(Unary.ROUND, self / scale) * scale, self.dtype)

    def var(self, axis: Axis = None, *, ddof: float = 0, keepdims: bool = False) -> ndarray:
        squares = unary(Unary.SQUARE, self - self.mean(axis, keepdims=True)).sum(axis, keepdims=keepdims)
        count = self.size if axis is None else math.prod(self.shape[one] for one in _host.integers(axis))
        return squares / float(max(count - ddof, 0))

    def std(self, axis: Axis = None, *, ddof: float = 0, keepdims: bool = False) -> ndarray:
        return unary(Unary.SQRT, self.var(axis, ddof=ddof, keepdims=keepdims))

    def dot(self, b: Any) -> ndarray:
        b = asarray(b)
        if self.ndim == 0 or b.ndim == 0:
            return binary(Binary.MULTIPLY, self, b)
        if b.ndim <= 2:
            return matmul(self, b)
        columns = b.transpose(-2, *range(b.ndim - 2), -1)
        flat = columns.reshape(len(columns), math.prod(columns.shape[1:]))
        return matmul(self, flat).reshape(self.shape[:-1] + columns.shape[1:])

    def _number(self) -> Any:
        if self.ndim:
            raise TypeError(f"an array of shape {self.shape} is not a number; use `item` or an index")
        return self.item()

    def __bool__(self) -> bool:
        if self.size != 1:
            raise InvalidArgument(f"an array of {self.size} elements has no truth value; use `any` or `all`")
        return bool(self.item())

    def __int__(self) -> int:
        return int(self._number())

    __trunc__ = __int__

    def __float__(self) -> float:
        return float(self._number())

    def __index__(self) -> int:
        if self.dtype is not _dtypes.INT32:
            raise TypeError(f"an array of {self.dtype} is not an index")
        return operator.index(self._number())

    def __round__(self, ndigits: int | None = None) -> Any:
        return round(self._number(), ndigits)

    def __hash__(self) -> int:
        return hash(self._number())

    def __format__(self, spec: str) -> str:
        return format(self._number(), spec) if spec else str(self)

    def __str__(self) -> str:
        return _printing.plain(self)

    def __repr__(self) -> str:
        return _printing.full(self)


def _unpickle(data: bytes, dtype: _dtypes.DType, shape: tuple[int, ...]) -> ndarray:
    return ndarray(_host.upload(data, dtype, shape))
