"""How types combine and convert. The host decides this for operations; these answer without making one."""

from .._dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, INT64, UINT64, DType
from .._errors import BadType, InvalidArgument

_KINDS = "buif"
"""`same_kind` converts from left to right."""


def promote(a: DType, b: DType) -> DType:
    if a is b:
        return a
    if _KINDS.index(a.kind) > _KINDS.index(b.kind):
        a, b = b, a
    if a.kind == "b":
        return b
    if a.kind == b.kind:
        if a.itemsize == b.itemsize:
            return FLOAT32  # Of float16 and bfloat16.
        return a if a.itemsize > b.itemsize else b
    # `b` holds all of `a` if it is wider. Otherwise the next wider type of its kind does, if there is one.
    if b.itemsize > a.itemsize:
        return b
    return FLOAT64 if a.itemsize == 8 else DType(f"{b.kind}{2 * a.itemsize}")


def beside_number(dtype: DType, number: float) -> DType:
    """The type of an array with a plain number, which is weak."""
    if isinstance(number, float):
        return dtype if dtype.kind == "f" else FLOAT64
    return INT64 if dtype.kind == "b" and not isinstance(number, bool) else dtype


def real_for(dtype: DType) -> DType:
    """The type that functions such as `sqrt` give."""
    return dtype if dtype.kind == "f" else promote(dtype, FLOAT16)


def mean_for(dtype: DType) -> DType:
    return dtype if dtype.kind == "f" else FLOAT64


def sum_for(dtype: DType) -> DType:
    if dtype.kind == "f":
        return dtype
    return UINT64 if dtype.kind == "u" else INT64


def working_type(dtype: DType) -> DType:
    """The real type in which several steps lose little."""
    return FLOAT32 if dtype is FLOAT16 or dtype is BFLOAT16 else mean_for(dtype)


def integer_range(dtype: DType) -> tuple[int, int]:
    """The least and the greatest."""
    bits = 8 * dtype.itemsize
    if dtype.kind == "u":
        return 0, (1 << bits) - 1
    return -(1 << bits - 1), (1 << bits - 1) - 1


def converts(source: DType, target: DType, casting: str) -> bool:
    match casting:
        case "no" | "equiv":
            return source is target
        case "safe":
            return promote(source, target) is target
        case "same_kind":
            return _KINDS.index(source.kind) <= _KINDS.index(target.kind)
        case "unsafe":
            return True
    raise InvalidArgument(f"casting is `no`, `equiv`, `safe`, `same_kind` or `unsafe`, not {casting!r}")


def check_cast(source: DType, target: DType, casting: str = "same_kind") -> None:
    if not converts(source, target, casting):
        raise BadType(f"cannot convert {source} to {target} by the rule `{casting}`; use `astype`")
