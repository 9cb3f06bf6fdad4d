"""The functions of elements."""

import math
from typing import Any

from .. import _dtypes
from .._errors import BadType, InvalidArgument
from .._native import Array, apply
from . import _indexing, _promotion, _shapes, _sources
from ._array import changeable, ndarray
from ._creation import full
from ._indexing import single, store
from ._operators import operate
from ._reductions import masked
from ._sources import convert, held
from ._types import finfo, result_type
from ._ufuncs import ufunc

negative = ufunc("negative", 1)
positive = ufunc("positive", 1)
absolute = ufunc("absolute", 1)
sign = ufunc("sign", 1)
square = ufunc("square", 1)
reciprocal = ufunc("reciprocal", 1)
logical_not = ufunc("logical_not", 1)
invert = ufunc("invert", 1)
bitwise_count = ufunc("bitwise_count", 1)
floor = ufunc("floor", 1)
ceil = ufunc("ceil", 1)
trunc = ufunc("trunc", 1)
rint = ufunc("rint", 1)
sqrt = ufunc("sqrt", 1)
cbrt = ufunc("cbrt", 1)
exp = ufunc("exp", 1)
exp2 = ufunc("exp2", 1)
expm1 = ufunc("expm1", 1)
log = ufunc("log", 1)
log2 = ufunc("log2", 1)
log10 = ufunc("log10", 1)
log1p = ufunc("log1p", 1)
sin = ufunc("sin", 1)
cos = ufunc("cos", 1)
tan = ufunc("tan", 1)
arcsin = ufunc("arcsin", 1)
arccos = ufunc("arccos", 1)
arctan = ufunc("arctan", 1)
sinh = ufunc("sinh", 1)
cosh = ufunc("cosh", 1)
tanh = ufunc("tanh", 1)
arcsinh = ufunc("arcsinh", 1)
arccosh = ufunc("arccosh", 1)
arctanh = ufunc("arctanh", 1)
erf = ufunc("erf", 1)
erfc = ufunc("erfc", 1)
isnan = ufunc("isnan", 1)
isinf = ufunc("isinf", 1)
isfinite = ufunc("isfinite", 1)
signbit = ufunc("signbit", 1)

add = ufunc("add", 2, identity=0)
subtract = ufunc("subtract", 2)
multiply = ufunc("multiply", 2, identity=1)
divide = ufunc("divide", 2)
floor_divide = ufunc("floor_divide", 2)
remainder = ufunc("remainder", 2)
fmod = ufunc("fmod", 2)
power = ufunc("power", 2)
minimum = ufunc("minimum", 2)
maximum = ufunc("maximum", 2)
fmin = ufunc("fmin", 2)
fmax = ufunc("fmax", 2)
arctan2 = ufunc("arctan2", 2)
hypot = ufunc("hypot", 2, identity=0)
copysign = ufunc("copysign", 2)
nextafter = ufunc("nextafter", 2)
logaddexp = ufunc("logaddexp", 2, identity=-math.inf)
gcd = ufunc("gcd", 2, identity=0)
equal = ufunc("equal", 2)
not_equal = ufunc("not_equal", 2)
less = ufunc("less", 2)
less_equal = ufunc("less_equal", 2)
greater = ufunc("greater", 2)
greater_equal = ufunc("greater_equal", 2)
logical_and = ufunc("logical_and", 2, identity=True)
logical_or = ufunc("logical_or", 2, identity=False)
logical_xor = ufunc("logical_xor", 2, identity=False)
bitwise_and = ufunc("bitwise_and", 2, identity=-1)
bitwise_or = ufunc("bitwise_or", 2, identity=0)
bitwise_xor = ufunc("bitwise_xor", 2, identity=0)
left_shift = ufunc("left_shift", 2)
right_shift = ufunc("right_shift", 2)


def _real(x: Any) -> ndarray:
    x = held(x)
    return convert(x, _promotion.real_for(x.dtype))


def _real_pair(a: Any, b: Any) -> tuple[ndarray, ndarray]:
    """Both in the type that the host's real functions of two arguments give."""
    dtype = operate("copysign", (a, b)).dtype
    return convert(a, dtype), convert(b, dtype)


def _scaled(x: Any, factor: float) -> ndarray:
    x = _real(x)
    return (convert(x, _promotion.working_type(x.dtype)) * factor).astype(x.dtype)


def _lcm(a: Any, b: Any) -> ndarray:
    divisor = gcd(a, b)
    return absolute(convert(a, divisor.dtype)) // divisor * absolute(convert(b, divisor.dtype))


def _heaviside(x: Any, at_zero: Any) -> ndarray:
    x, at_zero = _real_pair(x, at_zero)
    return apply("where", (x == 0, at_zero, apply("where", (isnan(x), x, x > 0))))


def _logaddexp2(a: Any, b: Any) -> ndarray:
    a, b = _real_pair(a, b)
    gap = apply("where", (a == b, 0, absolute(convert(a, float) - b)))
    return (maximum(a, b) + log1p(exp2(-gap)) / math.log(2)).astype(a.dtype)


def _ldexp(x: Any, exponent: Any) -> ndarray:
    x = _real(x)
    if held(exponent).dtype.kind == "f":
        raise BadType("the exponents of `ldexp` are integers")
    # No result needs a wider range. It is applied in three parts, each of which a float64 holds.
    whole = clip(convert(exponent, float), -2200, 2200)
    part = trunc(whole / 3)
    return (convert(x, float) * _two_to(part) * _two_to(part) * _two_to(whole - 2 * part)).astype(x.dtype)


def _two_to(exponent: ndarray) -> ndarray:
    """Exactly, from the bits of a float64."""
    return ((exponent.astype(int) + 1023) << 52).view(float)


def _conjugate(x: Any) -> ndarray:
    x = held(x)
    return single(_shapes.copy(convert(x, _dtypes.INT8) if x.dtype.kind == "b" else x))


fabs = ufunc("fabs", 1, lambda x: absolute(_real(x)))
radians = ufunc("radians", 1, lambda x: _scaled(x, math.pi / 180))
degrees = ufunc("degrees", 1, lambda x: _scaled(x, 180 / math.pi))
conjugate = ufunc("conjugate", 1, _conjugate)
float_power = ufunc("float_power", 2, lambda a, b: power(convert(a, float), convert(b, float)))
lcm = ufunc("lcm", 2, _lcm)
heaviside = ufunc("heaviside", 2, _heaviside)
logaddexp2 = ufunc("logaddexp2", 2, _logaddexp2, -math.inf)
ldexp = ufunc("ldexp", 2, _ldexp)


def divmod(x1: Any, x2: Any, /) -> tuple[ndarray, ndarray]:
    return floor_divide(x1, x2), remainder(x1, x2)


def modf(x: Any, /) -> tuple[ndarray, ndarray]:
    x = _real(x)
    whole = trunc(x)
    return copysign(apply("where", (isinf(x), 0, x - whole)), x), whole


def frexp(x: Any, /) -> tuple[ndarray, ndarray]:
    x = _real(x)
    wide = convert(x, float)
    # A subnormal float64 is scaled up first, so that its bits show its exponent.
    is_subnormal = absolute(wide) < finfo(float).smallest_normal
    bits = apply("where", (is_subnormal, wide * 2.0**64, wide)).view(int)
    exponent = ((bits >> 52) & 0x7FF) - 1022 - 64 * is_subnormal
    exponent = apply("where", (isfinite(x) & (x != 0), exponent, 0)).astype(_dtypes.INT32)
    return ldexp(x, -exponent), exponent


def _spacing(x: Any) -> ndarray:
    x = _real(x)
    # NumPy measures upwards in float16, and away from zero in the other types.
    goes_down = (x < 0) & (x.dtype is not _dtypes.FLOAT16)
    away = apply("where", (goes_down, -math.inf, math.inf)).astype(x.dtype)
    return subtract(nextafter(x, away), x)


spacing = ufunc("spacing", 1, _spacing)


def real(val: Any) -> Any:
    return val if _sources.is_number(val) else held(val)


def imag(val: Any) -> Any:
    return val.imag if _sources.is_number(val) else held(val).imag


def isreal(x: Any) -> ndarray:
    return single(full(_shapes.shape(x), True))


def iscomplex(x: Any) -> ndarray:
    return ~isreal(x)


def iscomplexobj(x: Any) -> bool:
    return isinstance(x, complex)


def isposinf(x: Any, out: Any = None) -> ndarray:
    return equal(x, math.inf, out=out)


def isneginf(x: Any, out: Any = None) -> ndarray:
    return equal(x, -math.inf, out=out)


def sinc(x: Any) -> ndarray:
    angle = math.pi * held(x)
    return apply("where", (angle == 0, 1, sin(angle) / angle))


def round(a: Any, decimals: int = 0, out: Any = None) -> ndarray:
    a = held(a)
    if decimals == 0 or (decimals > 0 and a.dtype.kind in "iu"):
        return store(apply("round", (a,)), out)
    if a.dtype.kind == "b":
        raise BadType("bools cannot be rounded to decimals")
    scale = 10.0 ** abs(decimals)
    rounded = rint(a * scale) / scale if decimals > 0 else rint(a / scale) * scale
    return store(rounded.astype(a.dtype), out)


def clip(
    a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, *, min: Any = None, max: Any = None
) -> ndarray:
    a = held(a)
    least = min if a_min is None else a_min
    most = max if a_max is None else a_max
    if a.dtype.kind in "iu":
        # A plain integer beyond the type's range bounds nothing.
        lowest, highest = _promotion.integer_range(a.dtype)
        if type(least) is int and least <= lowest:
            least = None
        if type(most) is int and most >= highest:
            most = None
    if least is None:
        return store(apply("copy", (a,)) if most is None else minimum(a, most), out)
    return store(maximum(a, least) if most is None else operate("clip", (a, least, most)), out)


def nan_to_num(
    x: Any, copy: bool = True, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> ndarray:
    given = convert(x)
    result = _shapes.copy(given)
    if given.dtype.kind == "f":
        limits = finfo(given.dtype)
        for is_replaced, value in (
            (isnan(given), nan),
            (isposinf(given), limits.max if posinf is None else posinf),
            (isneginf(given), limits.min if neginf is None else neginf),
        ):
            result = apply("where", (is_replaced, convert(value, given.dtype), result))
    return single(result if copy else store(result, given))


def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> ndarray:
    a = _sources.operand(a)
    b = _sources.operand(b)
    b = convert(b, result_type(b, 1.0)) if isinstance(b, Array) else float(b)
    is_close = less_equal(absolute(subtract(a, b)), atol + rtol * abs(b)) & isfinite(b) | equal(a, b)
    return is_close | (isnan(a) & isnan(b)) if equal_nan else is_close


def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> bool:
    return bool(isclose(a, b, rtol, atol, equal_nan).all())


def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> bool:
    a = held(a1)
    b = held(a2)
    if a.shape != b.shape:
        return False
    return bool(((a == b) | (isnan(a) & isnan(b)) if equal_nan else a == b).all())


def array_equiv(a1: Any, a2: Any) -> bool:
    a = held(a1)
    b = held(a2)
    try:
        _shapes.broadcast_shapes(a.shape, b.shape)
    except InvalidArgument:
        return False
    return bool((a == b).all())


def copyto(dst: ndarray, src: Any, casting: str = "same_kind", where: Any = True) -> None:
    changeable(dst, "copyto")
    source = _sources.operand(src)
    own = source.dtype if isinstance(source, Array) else _promotion.beside_number(dst.dtype, source)
    _promotion.check_cast(own, dst.dtype, casting)
    values = convert(source, dst.dtype)
    if where is not True:
        values = masked(_shapes.broadcast_to(values, dst.shape), where, dst)
    _indexing.assign(dst, (), values)
