"""Arrays without kernels, with NumPy's names and results.

    import warpbox.numpy as np

    x = np.linspace(0, 1, 1_000_000)
    print(np.where(x > 0.5, np.sqrt(x), x * x).sum())

An operation only notes what is to be computed. When a result is read, the host compiles all that leads to it.
"""

# Every name here that has no underscore is public.
# ruff: noqa: F401
# mypy: implicit-reexport

import math as _math
import typing as _typing

from .._dtypes import DType as dtype
from . import _inspection, _methods, _missing, exceptions, lib, linalg, random, testing, typing
from ._array import ndarray
from ._brackets import c_, mgrid, ogrid, r_, s_
from ._creation import (
    arange,
    array,
    asarray,
    ascontiguousarray,
    asfortranarray,
    diag,
    diagflat,
    eye,
    from_dlpack,
    frombuffer,
    fromfunction,
    fromiter,
    full,
    full_like,
    geomspace,
    identity,
    indices,
    linspace,
    logspace,
    meshgrid,
    ones,
    ones_like,
    tri,
    tril,
    triu,
    vander,
    zeros,
    zeros_like,
)
from ._curves import (
    blackman,
    gradient,
    hamming,
    hanning,
    interp,
    polyder,
    polyfit,
    polyval,
    trapezoid,
    unwrap,
)
from ._elements import (
    absolute,
    add,
    allclose,
    arccos,
    arccosh,
    arcsin,
    arcsinh,
    arctan,
    arctan2,
    arctanh,
    array_equal,
    array_equiv,
    bitwise_and,
    bitwise_count,
    bitwise_or,
    bitwise_xor,
    cbrt,
    ceil,
    clip,
    conjugate,
    copysign,
    copyto,
    cos,
    cosh,
    degrees,
    divide,
    divmod,
    equal,
    erf,
    erfc,
    exp,
    exp2,
    expm1,
    fabs,
    float_power,
    floor,
    floor_divide,
    fmax,
    fmin,
    fmod,
    frexp,
    gcd,
    greater,
    greater_equal,
    heaviside,
    hypot,
    imag,
    invert,
    isclose,
    iscomplex,
    iscomplexobj,
    isfinite,
    isinf,
    isnan,
    isneginf,
    isposinf,
    isreal,
    lcm,
    ldexp,
    left_shift,
    less,
    less_equal,
    log,
    log1p,
    log2,
    log10,
    logaddexp,
    logaddexp2,
    logical_and,
    logical_not,
    logical_or,
    logical_xor,
    maximum,
    minimum,
    modf,
    multiply,
    nan_to_num,
    negative,
    nextafter,
    not_equal,
    positive,
    power,
    radians,
    real,
    reciprocal,
    remainder,
    right_shift,
    rint,
    round,
    sign,
    signbit,
    sin,
    sinc,
    sinh,
    spacing,
    sqrt,
    square,
    subtract,
    tan,
    tanh,
    trunc,
)
from ._files import fromfile, load, save, savez, savez_compressed
from ._histograms import bincount, histogram, histogram2d, histogram_bin_edges, histogramdd
from ._inspection import __array_namespace_info__
from ._joining import (
    append,
    array_split,
    block,
    column_stack,
    concatenate,
    delete,
    diff,
    dsplit,
    dstack,
    ediff1d,
    hsplit,
    hstack,
    insert,
    pad,
    repeat,
    resize,
    roll,
    split,
    stack,
    tile,
    trim_zeros,
    unstack,
    vsplit,
    vstack,
)
from ._loops import apply_along_axis, ndenumerate, ndindex, vectorize
from ._nan import (
    nanargmax,
    nanargmin,
    nancumprod,
    nancumsum,
    nanmax,
    nanmean,
    nanmedian,
    nanmin,
    nanpercentile,
    nanprod,
    nanquantile,
    nanstd,
    nansum,
    nanvar,
)
from ._printing import array2string, get_printoptions, printoptions, set_printoptions
from ._products import (
    convolve,
    correlate,
    cross,
    dot,
    einsum,
    inner,
    kron,
    matmul,
    matvec,
    outer,
    tensordot,
    trace,
    vdot,
    vecdot,
    vecmat,
)
from ._reductions import (
    all,
    any,
    argmax,
    argmin,
    count_nonzero,
    cumprod,
    cumsum,
    cumulative_prod,
    cumulative_sum,
    max,
    mean,
    min,
    prod,
    ptp,
    std,
    sum,
    var,
)
from ._scalars import (
    bfloat16,
    bool_,
    complexfloating,
    float16,
    float32,
    float64,
    floating,
    generic,
    inexact,
    int8,
    int16,
    int32,
    int64,
    integer,
    number,
    signedinteger,
    uint8,
    uint16,
    uint32,
    uint64,
    unsignedinteger,
)
from ._selection import (
    argwhere,
    choose,
    compress,
    diag_indices,
    diag_indices_from,
    extract,
    fill_diagonal,
    flatnonzero,
    ix_,
    nonzero,
    packbits,
    piecewise,
    place,
    put,
    put_along_axis,
    putmask,
    ravel_multi_index,
    select,
    take,
    take_along_axis,
    tril_indices,
    tril_indices_from,
    triu_indices,
    triu_indices_from,
    unpackbits,
    unravel_index,
    where,
)
from ._shapes import (
    astype,
    atleast_1d,
    atleast_2d,
    atleast_3d,
    broadcast_arrays,
    broadcast_shapes,
    broadcast_to,
    copy,
    diagonal,
    evaluate,
    expand_dims,
    flip,
    fliplr,
    flipud,
    matrix_transpose,
    may_share_memory,
    moveaxis,
    ndim,
    ravel,
    reshape,
    rollaxis,
    rot90,
    shape,
    shares_memory,
    size,
    sliding_window_view,
    squeeze,
    swapaxes,
    transpose,
)
from ._sorting import (
    argpartition,
    argsort,
    digitize,
    intersect1d,
    isin,
    lexsort,
    partition,
    searchsorted,
    setdiff1d,
    setxor1d,
    sort,
    union1d,
    unique,
    unique_all,
    unique_counts,
    unique_inverse,
    unique_values,
)
from ._statistics import average, corrcoef, cov, median, percentile, quantile
from ._text import genfromtxt, loadtxt, savetxt
from ._types import (
    can_cast,
    finfo,
    iinfo,
    isdtype,
    isscalar,
    issubdtype,
    iterable,
    promote_types,
    result_type,
)
from ._ufuncs import ufunc
from ._warnings import errstate, geterr, seterr
from .exceptions import AxisError

if not _typing.TYPE_CHECKING:

    def __getattr__(name):
        # No scalar can exist when this module is imported, which is while a component is built.
        if name in ("False_", "True_"):
            return bool_(name == "True_")
        return _missing.refuser(__name__)(name)


__array_api_version__ = _inspection.VERSIONS[-1]

e = _math.e
euler_gamma = 0.5772156649015329
inf = _math.inf
nan = _math.nan
newaxis = None
pi = _math.pi

# Other names for the same things, from NumPy and from the Array API standard.
abs = absolute
acos = arccos
acosh = arccosh
amax = max
amin = min
around = round
asanyarray = asarray
asin = arcsin
asinh = arcsinh
atan = arctan
atan2 = arctan2
atanh = arctanh
bitwise_invert = invert
bitwise_left_shift = left_shift
bitwise_not = invert
bitwise_right_shift = right_shift
bool = bool_
byte = int8
concat = concatenate
conj = conjugate
deg2rad = radians
double = float64
empty = zeros
empty_like = zeros_like
fix = trunc
half = float16
int_ = int64
intc = int32
intp = int64
long = int64
longlong = int64
mod = remainder
permute_dims = transpose
pow = power
rad2deg = degrees
short = int16
single = float32
true_divide = divide
ubyte = uint8
uint = uint64
uintc = uint32
uintp = uint64
ulong = uint64
ulonglong = uint64
ushort = uint16
