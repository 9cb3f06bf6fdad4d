"""The array type, and what it shares with scalars. `_methods` adds the methods that are functions too."""

import array
import collections.abc
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

from wit_world.imports import tensors

from .. import _dtypes, _native
from .._buffer import Buffer, fits_in_guest, writable
from .._dtypes import DType
from .._errors import BadType, InvalidArgument, Lacking, call
from .._native import apply, make
from . import _host, _indexing, _layout, _operators, _sources, _state
from ._operators import Operator, forward, in_place, reflected

type Method = Callable[..., ndarray]

DEVICE = "warpbox"
"""To the Array API there is one device. The host decides where elements live."""
_ITERATION_LENGTH = 4096


class Base(_native.Array):
    """An array or a scalar. It is computed when its elements are needed."""

    __slots__ = ("__weakref__",)
    _is_scalar: ClassVar[bool] = False

    __add__ = forward("add")
    __sub__ = forward("subtract")
    __mul__ = forward("multiply")
    __truediv__ = forward("divide")
    __floordiv__ = forward("floor_divide")
    __mod__ = forward("remainder")
    __pow__ = forward("power")
    __and__ = forward("bitwise_and")
    __or__ = forward("bitwise_or")
    __xor__ = forward("bitwise_xor")
    __lshift__ = forward("left_shift")
    __rshift__ = forward("right_shift")
    __matmul__ = forward("matmul")

    __radd__ = reflected("add")
    __rsub__ = reflected("subtract")
    __rmul__ = reflected("multiply")
    __rtruediv__ = reflected("divide")
    __rfloordiv__ = reflected("floor_divide")
    __rmod__ = reflected("remainder")
    __rpow__ = reflected("power")
    __rand__ = reflected("bitwise_and")
    __ror__ = reflected("bitwise_or")
    __rxor__ = reflected("bitwise_xor")
    __rlshift__ = reflected("left_shift")
    __rrshift__ = reflected("right_shift")
    __rmatmul__ = reflected("matmul")

    __lt__ = forward("less")
    __le__ = forward("less_equal")
    __gt__ = forward("greater")
    __ge__ = forward("greater_equal")
    __eq__: Any = forward("equal")
    __ne__: Any = forward("not_equal")

    __neg__ = _operators.unary("negative")
    __pos__ = _operators.unary("positive")
    __abs__ = _operators.unary("absolute")
    __invert__ = _operators.unary("invert")

    all: ClassVar[Method]
    any: ClassVar[Method]
    argmax: ClassVar[Method]
    argmin: ClassVar[Method]
    argpartition: ClassVar[Method]
    argsort: ClassVar[Method]
    astype: ClassVar[Method]
    choose: ClassVar[Method]
    clip: ClassVar[Method]
    compress: ClassVar[Method]
    conj: ClassVar[Method]
    conjugate: ClassVar[Method]
    copy: ClassVar[Method]
    cumprod: ClassVar[Method]
    cumsum: ClassVar[Method]
    diagonal: ClassVar[Method]
    dot: ClassVar[Method]
    flatten: ClassVar[Method]
    max: ClassVar[Method]
    mean: ClassVar[Method]
    min: ClassVar[Method]
    nonzero: ClassVar[Callable[..., tuple[ndarray, ...]]]
    prod: ClassVar[Method]
    ravel: ClassVar[Method]
    repeat: ClassVar[Method]
    reshape: ClassVar[Method]
    round: ClassVar[Method]
    searchsorted: ClassVar[Method]
    squeeze: ClassVar[Method]
    std: ClassVar[Method]
    sum: ClassVar[Method]
    swapaxes: ClassVar[Method]
    take: ClassVar[Method]
    trace: ClassVar[Method]
    transpose: ClassVar[Method]
    var: ClassVar[Method]
    view: ClassVar[Method]

    def __divmod__(self, other: Any) -> tuple[ndarray, ndarray]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[ndarray, ndarray]:
        return _operators.operate("floor_divide", (other, self)), _operators.operate(
            "remainder", (other, self)
        )

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def strides(self) -> tuple[int, ...]:
        return tuple(stride * self.itemsize for stride in _host.placement(self).strides)

    @property
    def flags(self) -> _layout.Flags:
        return _layout.flags(self)

    @property
    def T(self) -> ndarray:
        return self.transpose()

    @property
    def mT(self) -> ndarray:
        if self.ndim < 2:
            raise InvalidArgument(f"an array of shape {self.shape} has no matrices to transpose")
        return self.swapaxes(-1, -2)

    @property
    def real(self) -> Any:
        return self

    @property
    def imag(self) -> ndarray:
        zeros = apply("full", (False,), (self._element, *self.shape))
        return make("broadcast_to", (zeros,), self.shape) if self.ndim else zeros

    @property
    def device(self) -> str:
        return DEVICE

    def to_device(self, device: str, /, *, stream: None = None) -> Any:
        check_device(device)
        return self

    @property
    def raw(self) -> tensors.Array:
        """The array, to lend to the generated bindings."""
        return _host.Lent(self)

    def _read(self, start: int, count: int) -> bytes:
        return _native.read_array(self._handle, start, count, fits_in_guest(count * self.itemsize))

    def tobytes(self, order: str = "C") -> bytes:
        """Computes the array, and fetches its elements."""
        source = self.T if _layout.is_by_columns(order, self) else self
        return source._read(0, self.size)

    def readinto(self, target: collections.abc.Buffer) -> None:
        """The same, into memory of the same size."""
        view = writable(target, self.nbytes)
        _native.read_array(self._handle, 0, self.size, view.nbytes, view)

    def toarray(self) -> array.array[Any]:
        """The same, as a flat `array.array`."""
        made = _dtypes.blank_array(self.dtype, self.size)
        self.readinto(made)
        return made

    def tolist(self) -> Any:
        if self.ndim == 0:
            return self.item()
        items = _dtypes.decode(self.tobytes(), self.dtype)
        for axis in reversed(range(1, self.ndim)):
            length = self.shape[axis]
            items = [items[row * length : (row + 1) * length] for row in range(math.prod(self.shape[:axis]))]
        return items

    def item(self, *index: Any) -> Any:
        if len(index) == 1 and not isinstance(index[0], tuple):
            return _indexing.flat(self)[index[0]].item()
        if index:
            return _indexing.get(self, index[0] if len(index) == 1 else index).item()
        if self.size != 1:
            raise InvalidArgument(f"an array of {self.size} elements is not one number")
        return _dtypes.decode(self._read(0, 1), self.dtype)[0]

    def tobuffer(self) -> Buffer:
        """A read-only buffer of the elements as they are now, with no copy. Its `wait` waits for them."""
        _state.note_buffer_use()
        return Buffer._of(call(self.raw.to_buffer), self.dtype, self.size)

    def __buffer__(self, flags: int) -> memoryview[Any]:
        if self.dtype is _dtypes.BFLOAT16:
            raise BufferError("a memoryview has no bfloat16; use `tolist` or `tobytes`")
        letter: Any = self.dtype.char
        data = memoryview(self.tobytes())
        return data.cast(letter, self.shape) if self.size else data.cast(letter)

    def __copy__(self) -> ndarray:
        return self.copy()

    def __deepcopy__(self, memo: object) -> ndarray:
        return self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self.tobytes(), self.dtype, self.shape, self._is_scalar)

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

    def __float__(self) -> float:
        return float(self._number())

    def __index__(self) -> int:
        if self.dtype.kind not in "iu":
            raise TypeError(f"a {self.dtype} is not an index")
        return operator.index(self._number())

    def __format__(self, spec: str) -> str:
        return format(self._number(), spec) if spec else str(self)


class ndarray(Base):
    """A view of elements on the device, which other arrays may share."""

    __slots__ = ()
    __module__ = "warpbox.numpy"

    def __new__(cls, shape: _host.Lengths, dtype: Any = float) -> ndarray:  # noqa: PYI034
        return make("full", (False,), (DType(dtype).code, *_host.lengths(shape)))

    def __init_subclass__(cls) -> None:
        raise Lacking("`ndarray` cannot be subclassed; keep the array in an attribute")

    def __class_getitem__(cls, parameters: Any) -> type:
        return cls

    __iadd__: Operator = in_place("add")
    __isub__: Operator = in_place("subtract")
    __imul__: Operator = in_place("multiply")
    __itruediv__: Operator = in_place("divide")
    __ifloordiv__: Operator = in_place("floor_divide")
    __imod__: Operator = in_place("remainder")
    __ipow__: Operator = in_place("power")
    __iand__: Operator = in_place("bitwise_and")
    __ior__: Operator = in_place("bitwise_or")
    __ixor__: Operator = in_place("bitwise_xor")
    __ilshift__: Operator = in_place("left_shift")
    __irshift__: Operator = in_place("right_shift")
    __imatmul__: Operator = in_place("matmul")

    __getitem__ = _indexing.get
    __setitem__ = _indexing.put

    partition: ClassVar[Callable[..., None]]
    put: ClassVar[Callable[..., None]]
    sort: ClassVar[Callable[..., None]]
    tofile: ClassVar[Callable[..., None]]

    def __len__(self) -> int:
        if self.ndim == 0:
            raise TypeError("an array with no axes has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[ndarray]:
        if self.ndim == 1 and not _state.is_tracing:
            return _elements(self)
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return bool((self == value).any())

    def fill(self, value: Any) -> None:
        if not _sources.is_number(value) and _sources.held(value).ndim:
            raise InvalidArgument("an array is filled with one number, not a sequence")
        self[...] = value

    @property
    def flat(self) -> Flat:
        return Flat(self)

    @flat.setter
    def flat(self, values: Any) -> None:
        Flat(self)[:] = values


class Flat(_sources.Wrapper):
    """An array's elements in row-major order, whatever its strides."""

    def __init__(self, base: ndarray) -> None:
        self.base = base

    def _unwrap(self) -> ndarray:
        return _indexing.flat(self.base)

    def __len__(self) -> int:
        return self.base.size

    def __iter__(self) -> Iterator[ndarray]:
        return _elements(self.base)

    def __getitem__(self, key: Any) -> ndarray:
        return self._unwrap()[key].copy()

    def __setitem__(self, key: Any, values: Any) -> None:
        """Values repeat if there are too few."""
        elements = self._unwrap()
        given = _indexing.flat(_sources.convert(values, elements.dtype))
        if given.size == 0:
            return
        wanted = _indexing.view(elements, (key,))
        repeated = make("tile", (given,), (math.ceil(wanted.size / given.size),))
        elements[key] = repeated[: wanted.size].reshape(wanted.shape)
        if _host.placement(elements).memory != _host.placement(self.base).memory:
            self.base[...] = elements.reshape(self.base.shape)

    def __eq__(self, other: object) -> Any:
        return self._unwrap() == other

    def __ne__(self, other: object) -> Any:
        return self._unwrap() != other


def _elements(a: ndarray) -> Iterator[ndarray]:
    """Scalars that know their values, which are fetched many at a time until the loop assigns to an array."""
    writes = _state.writes
    done = 0
    while done < a.size and _state.writes == writes:
        for value in _dtypes.decode(a._read(done, min(a.size - done, _ITERATION_LENGTH)), a.dtype):
            yield a.dtype.type(value)
            done += 1
            if _state.writes != writes:
                break
    for place in range(done, a.size):
        yield _indexing.flat(a)[place]


def check_device(device: object) -> None:
    if device is not None and device != DEVICE:
        raise InvalidArgument(f"the only device is {DEVICE!r}, not {device!r}; the host places arrays")


def changeable(a: Any, function: str) -> ndarray:
    if not isinstance(a, ndarray):
        raise BadType(f"`{function}` changes an array in place, and cannot take a {type(a).__name__}")
    return a


def _unpickle(data: bytes, dtype: DType, shape: tuple[int, ...], is_scalar: bool = False) -> ndarray:
    made = _sources.upload(data, dtype, shape)
    return _indexing.single(made) if is_scalar else made
