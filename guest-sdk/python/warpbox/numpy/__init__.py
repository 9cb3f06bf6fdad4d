"""Arrays without kernels, with NumPy's names and results.

    import warpbox.numpy as np

    x = np.linspace(0, 1, 1_000_000)
    print(np.where(x > 0.5, np.sqrt(x), x * x).sum())

An operation only notes what is to be computed. When a result is read, the host fuses the operations that
lead to it into one kernel. Elements are bool, int32, float32 or float64.
"""

import math as _math
import typing as _typing

from .. import _dtypes
from .._errors import AxisError as AxisError
from . import _array, _creation, _functions, _missing
from ._array import ndarray as ndarray
from ._functions import from_method as _from_method
from ._functions import ufunc as ufunc

if not _typing.TYPE_CHECKING:
    __getattr__ = _missing.missing

pi = _math.pi
e = _math.e
inf = _math.inf
nan = _math.nan
newaxis = None

dtype = _dtypes.resolve
bool = bool_ = _dtypes.BOOL
int32 = _dtypes.INT32
float32 = _dtypes.FLOAT32
float64 = _dtypes.FLOAT64

asarray = _array.asarray
matmul = _array.matmul
where = _array.where

array = _creation.array
frombuffer = _creation.frombuffer
fromfile = _creation.fromfile
full = _creation.full
zeros = empty = _creation.zeros
ones = _creation.ones
full_like = _creation.full_like
zeros_like = empty_like = _creation.zeros_like
ones_like = _creation.ones_like
arange = _creation.arange
linspace = _creation.linspace
eye = _creation.eye
broadcast_to = _creation.broadcast_to
expand_dims = _creation.expand_dims
concatenate = _creation.concatenate
stack = _creation.stack
vstack = _creation.vstack
hstack = _creation.hstack

reshape = _functions.reshape
transpose = _functions.transpose
clip = _functions.clip
rint = _functions.rint
radians = deg2rad = _functions.radians
degrees = rad2deg = _functions.degrees
outer = _functions.outer
count_nonzero = _functions.count_nonzero
isclose = _functions.isclose
allclose = _functions.allclose
array_equal = _functions.array_equal
evaluate = _functions.evaluate

sum = _from_method(ndarray.sum)
prod = _from_method(ndarray.prod)
mean = _from_method(ndarray.mean)
min = amin = _from_method(ndarray.min)
max = amax = _from_method(ndarray.max)
any = _from_method(ndarray.any)
all = _from_method(ndarray.all)
argmin = _from_method(ndarray.argmin)
argmax = _from_method(ndarray.argmax)
var = _from_method(ndarray.var)
std = _from_method(ndarray.std)
round = around = _from_method(ndarray.round)
dot = _from_method(ndarray.dot)
ravel = _from_method(ndarray.ravel)
squeeze = _from_method(ndarray.squeeze)
swapaxes = _from_method(ndarray.swapaxes)
copy = _from_method(ndarray.copy)
astype = _from_method(ndarray.astype)

negative = ufunc("negative")
positive = ufunc("positive")
absolute = abs = ufunc("absolute")
sign = ufunc("sign")
square = ufunc("square")
reciprocal = ufunc("reciprocal")
logical_not = ufunc("logical_not")
invert = bitwise_not = ufunc("invert")
floor = ufunc("floor")
ceil = ufunc("ceil")
trunc = ufunc("trunc")
sqrt = ufunc("sqrt")
cbrt = ufunc("cbrt")
exp = ufunc("exp")
exp2 = ufunc("exp2")
expm1 = ufunc("expm1")
log = ufunc("log")
log2 = ufunc("log2")
log10 = ufunc("log10")
log1p = ufunc("log1p")
sin = ufunc("sin")
cos = ufunc("cos")
tan = ufunc("tan")
arcsin = asin = ufunc("arcsin")
arccos = acos = ufunc("arccos")
arctan = atan = ufunc("arctan")
sinh = ufunc("sinh")
cosh = ufunc("cosh")
tanh = ufunc("tanh")
erf = ufunc("erf")
erfc = ufunc("erfc")
isnan = ufunc("isnan")
isinf = ufunc("isinf")
isfinite = ufunc("isfinite")
signbit = ufunc("signbit")
add = ufunc("add")
subtract = ufunc("subtract")
multiply = ufunc("multiply")
divide = true_divide = ufunc("divide")
floor_divide = ufunc("floor_divide")
remainder = mod = ufunc("remainder")
fmod = ufunc("fmod")
power = pow = ufunc("power")
minimum = ufunc("minimum")
maximum = ufunc("maximum")
arctan2 = atan2 = ufunc("arctan2")
hypot = ufunc("hypot")
copysign = ufunc("copysign")
equal = ufunc("equal")
not_equal = ufunc("not_equal")
less = ufunc("less")
less_equal = ufunc("less_equal")
greater = ufunc("greater")
greater_equal = ufunc("greater_equal")
logical_and = ufunc("logical_and")
logical_or = ufunc("logical_or")
logical_xor = ufunc("logical_xor")
bitwise_and = ufunc("bitwise_and")
bitwise_or = ufunc("bitwise_or")
bitwise_xor = ufunc("bitwise_xor")
left_shift = ufunc("left_shift")
right_shift = ufunc("right_shift")
