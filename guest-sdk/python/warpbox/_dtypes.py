"""Element types, and the bytes of Python's numbers in them."""

import array
import collections.abc
import math
import struct
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ._errors import Overflow

type Number = bool | int | float
type Values = collections.abc.Buffer | Iterable[Any]
type DTypeLike = DType | str | type[bool | int | float]


@dataclass(frozen=True, eq=False, repr=False)
class DType:
    """An element type. It equals its name, such as `"float32"`."""

    name: str
    char: str
    """Its letter in `struct` and `memoryview`. They lack `bfloat16`, which has that of `uint16`."""
    kind: str
    """`b`, `i`, `u` or `f`, as in NumPy."""
    itemsize: int
    code: int
    """Its number in the WIT's `typed-arg`."""

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, str | type) and _SPELLINGS.get(other) is self)

    def __hash__(self) -> int:
        return hash(self.name)

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"dtype({self.name!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return resolve, (self.name,)

    def __call__(self, values: Any = 0) -> Any:
        """An array of this type, as `numpy.float32(2)` is."""
        from .numpy import array

        return array(values, self)


BOOL = DType("bool", "?", "b", 1, 1)
UINT8 = DType("uint8", "B", "u", 1, 3)
INT32 = DType("int32", "i", "i", 4, 6)
FLOAT16 = DType("float16", "e", "f", 2, 10)
BFLOAT16 = DType("bfloat16", "H", "f", 2, 11)
FLOAT32 = DType("float32", "f", "f", 4, 12)
FLOAT64 = DType("float64", "d", "f", 8, 13)
_ALL = (
    *(BFLOAT16, FLOAT16, FLOAT32, FLOAT64, BOOL, UINT8, INT32),
    DType("int8", "b", "i", 1, 2),
    DType("int16", "h", "i", 2, 4),
    DType("uint16", "H", "u", 2, 5),
    DType("uint32", "I", "u", 4, 7),
    DType("int64", "q", "i", 8, 8),
    DType("uint64", "Q", "u", 8, 9),
)
_SPELLINGS: dict[object, DType] = {key: dtype for dtype in _ALL for key in (dtype.name, dtype.char)}
_SPELLINGS |= {bool: BOOL, int: INT32, float: FLOAT64, "int": INT32, "float": FLOAT64, "c": UINT8}
_SPELLINGS |= {"f4": FLOAT32, "f8": FLOAT64, "i4": INT32, "l": INT32, "L": _SPELLINGS["I"]}


def resolve(dtype: DTypeLike) -> DType:
    found = dtype if isinstance(dtype, DType) else _SPELLINGS.get(dtype)
    if found is None:
        raise TypeError(f"{dtype!r} is not one of the element types: {', '.join(map(str, _ALL))}")
    return found


def infer(values: Iterable[Any], real: DType) -> DType:
    """The type for plain numbers, which is `real` unless they are all whole."""
    return infer_from(set(map(type, values)), real)


def infer_from(kinds: set[type], real: DType) -> DType:
    if not kinds or not all(issubclass(kind, int) for kind in kinds):
        return real
    return BOOL if kinds == {bool} else INT32


def flat_bytes(view: memoryview) -> memoryview:
    return view.cast("B") if view.c_contiguous and view.nbytes else memoryview(view.tobytes())


def encode(values: Values, dtype: DType | None) -> tuple[memoryview, DType]:
    """The bytes of `values`, copied only if they must be converted. Untyped bytes stay as they are."""
    if isinstance(values, collections.abc.Buffer):
        view = memoryview(values)
        own = resolve(view.format.lstrip("@<="))
        data = flat_bytes(view)
        is_untyped = own is UINT8 and not (isinstance(values, array.array) or hasattr(values, "dtype"))
        if dtype is None or dtype is own or is_untyped:
            return data, dtype or own
        values = decode(data, own)
    numbers = values if isinstance(values, (list, tuple)) else list(values)
    dtype = dtype or infer(numbers, FLOAT32)
    return flat_bytes(memoryview(_pack(numbers, dtype))), dtype


def _pack(numbers: collections.abc.Sequence[Any], dtype: DType) -> collections.abc.Buffer:
    if dtype is BOOL:
        return bytes(map(bool, array.array("d", numbers)))
    if dtype is FLOAT16:
        # `struct` raises for what rounds to infinity, which starts at 65520.
        halves = (x * math.inf if abs(x) >= 65520 else x for x in array.array("d", numbers))
        return struct.pack(f"{len(numbers)}e", *halves)
    if dtype is BFLOAT16:
        words = array.array("I", array.array("f", numbers).tobytes())
        return array.array("H", map(_round_to_bfloat16, words))
    try:
        return array.array(dtype.char, numbers)
    except OverflowError:
        raise Overflow(
            f"a value is out of bounds for {dtype}; choose a wider type, such as float64"
        ) from None


def _round_to_bfloat16(word: int) -> int:
    """The upper half of a float32's bits, rounded to the nearest, with ties to even."""
    upper = word >> 16
    is_nan = (word & 0x7FFF_FFFF) > 0x7F80_0000
    if is_nan:
        return upper | 0x40  # The quiet bit keeps it from becoming infinity.
    return (word + 0x7FFF + (upper & 1)) >> 16


def typed(data: bytes | memoryview, dtype: DType) -> memoryview[Any]:
    letter: Any = dtype.char
    return memoryview(data).cast(letter)


def decode(data: bytes | memoryview, dtype: DType) -> list[Any]:
    if dtype is BFLOAT16:
        words = array.array("I", [half << 16 for half in typed(data, dtype)])
        return array.array("f", words.tobytes()).tolist()
    if dtype is BOOL:
        return list(map(bool, data))
    return typed(data, dtype).tolist()


def blank_array(dtype: DType, length: int) -> array.array[Any]:
    """`array` has no `bool`, which becomes `B`."""
    if dtype in (FLOAT16, BFLOAT16):
        raise TypeError(f"the `array` module has no {dtype}; use `tolist` or `tobytes`")
    return array.array("B" if dtype is BOOL else dtype.char, [0]) * length
