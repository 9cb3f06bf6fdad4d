"""Element types, and the bytes of Python's numbers in them."""

import array
import collections.abc
import math
import struct
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from ._errors import LackingType, Overflow

type Number = bool | int | float
type Values = collections.abc.Buffer | Iterable[Any]
type DTypeLike = DType | str | type


class DType:
    """An element type, which is also `numpy.dtype`. It equals its name, such as `"float32"`."""

    __slots__ = ("char", "code", "itemsize", "kind", "name", "type")

    name: str
    char: str
    """Its letter in `struct` and `memoryview`. They lack `bfloat16`, which has that of `uint16`."""
    kind: str
    """`b`, `i`, `u` or `f`, as in NumPy."""
    itemsize: int
    code: int
    """Its number in the WIT's `element`."""
    type: Any
    """The class of its scalars, which `warpbox.numpy` sets."""

    def __new__(cls, spelling: Any) -> DType:  # noqa: PYI034
        """The type that NumPy means by a name, a code such as `"<f4"`, or a class."""
        found = _find(spelling)
        if found is not None:
            return found
        if "complex" in str(spelling) or spelling in ("c8", "c16", "<c8", "<c16", "F", "D"):
            raise LackingType(
                "Warpbox has no complex numbers; keep the real and imaginary parts in two arrays"
            )
        raise LackingType(f"{spelling!r} is not one of the element types: {', '.join(map(str, ALL))}")

    def __eq__(self, other: object) -> bool:
        return self is other or (other is not None and _find(other) is self)

    def __hash__(self) -> int:
        return hash(self.name)

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"dtype({self.name!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return resolve, (self.name,)

    # A type checker would take this name for the `str` of the annotations above.
    if not TYPE_CHECKING:

        @property
        def str(self):
            """Its code in a `.npy` file."""
            if self is BFLOAT16:
                return "<V2"
            return f"{'|' if self.itemsize == 1 else '<'}{self.kind}{self.itemsize}"


def _define(name: str, char: str, kind: str, itemsize: int, code: int) -> DType:
    made = object.__new__(DType)
    made.name = name
    made.char = char
    made.kind = kind
    made.itemsize = itemsize
    made.code = code
    return made


BOOL = _define("bool", "?", "b", 1, 1)
INT8 = _define("int8", "b", "i", 1, 2)
UINT8 = _define("uint8", "B", "u", 1, 3)
INT16 = _define("int16", "h", "i", 2, 4)
UINT16 = _define("uint16", "H", "u", 2, 5)
INT32 = _define("int32", "i", "i", 4, 6)
UINT32 = _define("uint32", "I", "u", 4, 7)
INT64 = _define("int64", "q", "i", 8, 8)
UINT64 = _define("uint64", "Q", "u", 8, 9)
FLOAT16 = _define("float16", "e", "f", 2, 10)
BFLOAT16 = _define("bfloat16", "H", "f", 2, 11)
FLOAT32 = _define("float32", "f", "f", 4, 12)
FLOAT64 = _define("float64", "d", "f", 8, 13)
ALL = (BOOL, INT8, UINT8, INT16, UINT16, INT32, UINT32, INT64, UINT64, FLOAT16, BFLOAT16, FLOAT32, FLOAT64)
"""In the order of their codes."""

SPELLINGS: dict[object, DType] = {
    None: FLOAT64,
    bool: BOOL,
    int: INT64,
    float: FLOAT64,
    "bfloat16": BFLOAT16,
    "double": FLOAT64,
    "float": FLOAT64,
    "half": FLOAT16,
    "int": INT64,
    "intp": INT64,
    "l": INT64,
    "L": UINT64,
    "single": FLOAT32,
    "uint": UINT64,
}
"""`warpbox.numpy` adds the classes of its scalars."""
for _dtype in ALL:
    if _dtype is not BFLOAT16:
        SPELLINGS[_dtype.name] = _dtype
        for _order in ("", "<", "=", "|"):
            SPELLINGS[f"{_order}{_dtype.char}"] = _dtype
            SPELLINGS[f"{_order}{_dtype.kind}{_dtype.itemsize}"] = _dtype

_IN_BUFFERS: dict[object, DType] = {int: INT32, "int": INT32, "l": INT32, "L": UINT32, "c": UINT8}
"""A kernel's `int`, and a guest's `long`, have 32 bits."""


def _find(spelling: object) -> DType | None:
    if isinstance(spelling, DType):
        return spelling
    return SPELLINGS.get(spelling) if spelling is None or isinstance(spelling, str | type) else None


def resolve(dtype: DTypeLike) -> DType:
    """The type of a buffer, or of a `memoryview`'s format."""
    if isinstance(dtype, DType):
        return dtype
    if dtype is None:
        raise TypeError("None is not an element type")
    return _IN_BUFFERS.get(dtype) or DType(dtype)


def _infer(numbers: Iterable[Any]) -> DType:
    """The type of a buffer of plain numbers."""
    kinds = set(map(type, numbers))
    if not kinds or not all(issubclass(kind, int) for kind in kinds):
        return FLOAT32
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
    dtype = dtype or _infer(numbers)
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
