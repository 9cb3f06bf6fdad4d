"""Linear algebra. Norms and products run on the device, and factorizations on the host's processor."""

import functools
import math
import operator
from typing import TYPE_CHECKING, Any, NamedTuple

from .._dtypes import FLOAT64
from .._errors import InvalidArgument, LinAlgError
from .._native import apply, apply_many, make
from . import _creation, _host, _missing, _products, _promotion, _reductions, _shapes
from ._array import ndarray
from ._elements import isnan
from ._host import Axes
from ._indexing import single
from ._products import cross, matmul, tensordot, vecdot
from ._shapes import matrix_transpose
from ._sources import convert, held
from ._types import finfo

__all__ = [
    "LinAlgError",
    "cholesky",
    "cond",
    "cross",
    "det",
    "diagonal",
    "eigh",
    "eigvalsh",
    "inv",
    "lstsq",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "multi_dot",
    "norm",
    "outer",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "svd",
    "svdvals",
    "tensordot",
    "trace",
    "vecdot",
    "vector_norm",
]

if not TYPE_CHECKING:
    __getattr__ = _missing.refuser(__name__)


class EighResult(NamedTuple):
    eigenvalues: ndarray
    eigenvectors: ndarray


class QRResult(NamedTuple):
    Q: ndarray
    R: ndarray


class SlogdetResult(NamedTuple):
    sign: ndarray
    logabsdet: ndarray


class SVDResult(NamedTuple):
    U: ndarray
    S: ndarray
    Vh: ndarray


def _real(a: Any) -> ndarray:
    a = held(a)
    return convert(a, _promotion.mean_for(a.dtype))


def _matrices(a: Any) -> ndarray:
    found = held(a)
    if found.ndim < 2:
        raise LinAlgError(f"an array of shape {found.shape} is not a matrix")
    return found


def _squares(a: Any) -> ndarray:
    found = _matrices(a)
    if found.shape[-1] != found.shape[-2]:
        raise LinAlgError(f"a matrix of shape {found.shape[-2:]} is not square")
    return found


def solve(a: Any, b: Any) -> ndarray:
    b = convert(b)
    if b.ndim == 1:
        return solve(a, b[:, None])[..., 0]
    return make("linalg.solve", (_squares(a), b))


def inv(a: Any) -> ndarray:
    return make("linalg.inv", (_squares(a),))


def det(a: Any) -> ndarray:
    return apply("linalg.det", (_squares(a),))


def slogdet(a: Any) -> SlogdetResult:
    return SlogdetResult(*apply_many("linalg.slogdet", (_squares(a),)))


def cholesky(a: Any, /, *, upper: bool = False) -> ndarray:
    return cholesky(_squares(a).mT).mT if upper else make("linalg.cholesky", (_squares(a),))


def qr(a: Any, mode: str = "reduced") -> Any:
    if mode not in ("reduced", "complete", "r"):
        raise InvalidArgument(f"the mode is `reduced`, `complete` or `r`, not {mode!r}")
    found = QRResult(*apply_many("linalg.qr", (_matrices(a),), (mode == "complete",)))
    return found.R if mode == "r" else found


def eigh(a: Any, UPLO: str = "L") -> EighResult:
    if UPLO.upper() not in ("L", "U"):
        raise InvalidArgument(f"the triangle is `L` or `U`, not {UPLO!r}")
    matrices = _squares(a)
    return EighResult(*apply_many("linalg.eigh", (matrices.mT if UPLO.upper() == "U" else matrices,)))


def eigvalsh(a: Any, UPLO: str = "L") -> ndarray:
    return eigh(a, UPLO).eigenvalues


def svd(a: Any, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    found = SVDResult(*apply_many("linalg.svd", (_matrices(a),), (bool(full_matrices and compute_uv),)))
    return found if compute_uv else found.S


def svdvals(x: Any, /) -> ndarray:
    values: ndarray = svd(x, compute_uv=False)
    return values


def vector_norm(x: Any, /, *, axis: Axes = None, keepdims: bool = False, ord: float = 2) -> ndarray:
    if isinstance(ord, str):
        raise InvalidArgument(f"{ord!r} is not the order of a vector's norm")
    x = _real(x)
    return apply("norm", (x, float(ord)), (bool(keepdims), *_host.places(axis, x.ndim)))


def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> ndarray:
    return norm(x, ord, (-2, -1), keepdims)


def norm(x: Any, ord: Any = None, axis: Axes = None, keepdims: bool = False) -> ndarray:
    x = _real(x)
    axes = _host.places(axis, x.ndim)
    if (axis is None and ord is None) or len(axes) == 1:
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=2 if ord is None else ord)
    if len(axes) != 2:
        raise InvalidArgument(f"a norm is of one axis or two, not {len(axes)}")
    matrices = _shapes.moveaxis(x, axes, (-2, -1))
    if ord in (None, "fro", "f"):
        result = vector_norm(matrices, axis=(-2, -1))
    elif ord == "nuc":
        result = svdvals(matrices).sum(-1)
    elif ord in (1, -1, 2, -2, math.inf, -math.inf):
        sizes = svdvals(matrices) if abs(ord) == 2 else abs(matrices).sum(-2 if abs(ord) == 1 else -1)
        result = sizes.max(-1, initial=0) if ord > 0 else sizes.min(-1)
    else:
        raise InvalidArgument(f"{ord!r} is not the order of a matrix's norm")
    return result.reshape(_reductions.reduced_shape(x, axes, True)) if keepdims else result


def _rounding(a: ndarray) -> ndarray:
    """The share of the largest singular value below which another may be only a rounding error."""
    return held(finfo(_promotion.working_type(a.dtype)).eps) * max(a.shape[-2:])


def matrix_rank(A: Any, tol: Any = None, *, rtol: Any = None) -> Any:
    a = held(A)
    if a.ndim < 2:
        return int(a.any())
    values = svdvals(a)
    if tol is None:
        tol = values.max(-1, initial=0) * (_rounding(a) if rtol is None else rtol)
    return (values > convert(tol)[..., None]).sum(-1)


def _inverted(values: ndarray, share: Any) -> ndarray:
    """The reciprocals of singular values, with 0 for those up to a share of the largest."""
    least = convert(values.max(-1, initial=0) * share)[..., None]
    return apply("where", (values > least, 1 / values, 0))


def pinv(a: Any, rcond: Any = None, *, rtol: Any = 1e-15) -> ndarray:
    a = _matrices(a)
    left, values, right = svd(a, full_matrices=False)
    if rcond is None:
        rcond = _rounding(a) if rtol is None else rtol
    return matmul(right.mT * _inverted(values, rcond)[..., None, :], left.mT)


def lstsq(a: Any, b: Any, rcond: float | None = None) -> tuple[ndarray, ndarray, ndarray, ndarray]:
    a = _real(_matrices(a))
    b = _real(b)
    if a.ndim != 2 or b.ndim not in (1, 2) or len(a) != len(b):
        raise LinAlgError(f"arrays of shapes {a.shape} and {b.shape} are not a system of equations")
    dtype = _promotion.promote(a.dtype, b.dtype)
    system = convert(a, FLOAT64)
    sides = convert(b, FLOAT64).reshape(len(b), b.shape[1] if b.ndim == 2 else 1)
    left, values, right = svd(system, full_matrices=False)
    if rcond is not None and rcond < 0:
        rcond = math.ulp(1.0)
    inverses = _inverted(values, _rounding(system) if rcond is None else rcond)
    solution = right.T @ (inverses[:, None] * (left.T @ sides))
    rank = (inverses != 0).sum(dtype="int32")
    rows, columns = a.shape
    residuals = ((sides - system @ solution) ** 2).sum(0)
    if rows <= columns or rank < columns:
        residuals = residuals[:0]
    solution = solution.reshape(columns, *b.shape[1:])
    return solution.astype(dtype), residuals.astype(dtype), rank, values.astype(dtype)


def cond(x: Any, p: Any = None) -> ndarray:
    x = _matrices(x)
    if p in (None, 2, -2):
        values = svdvals(x)
        ratio = values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]
    else:
        ratio = matrix_norm(x, ord=p) * matrix_norm(inv(x), ord=p)
    return apply("where", (isnan(ratio) & ~isnan(x).any((-2, -1)), math.inf, ratio))


def matrix_power(a: Any, n: int) -> ndarray:
    factor = _squares(a)
    n = operator.index(n)
    if n == 0:
        return _creation.full(factor.shape, _creation.eye(factor.shape[-1], dtype=factor.dtype))
    if n < 0:
        factor = inv(factor)
    # Squares for each binary digit after the first, and multiplies for each 1.
    result = factor
    for digit in f"{abs(n):b}"[1:]:
        result = result @ result
        if digit == "1":
            result = result @ factor
    return result


def multi_dot(arrays: Any) -> ndarray:
    if len(arrays) < 2:
        raise InvalidArgument("`multi_dot` needs at least two arrays")
    return single(functools.reduce(_products.dot, map(held, arrays)))


def diagonal(x: Any, /, *, offset: int = 0) -> ndarray:
    return _shapes.diagonal(x, offset, -2, -1)


def trace(x: Any, /, *, offset: int = 0, dtype: Any = None) -> ndarray:
    return _products.trace(x, offset, -2, -1, dtype)


def outer(x1: Any, x2: Any, /) -> ndarray:
    if _shapes.ndim(x1) != 1 or _shapes.ndim(x2) != 1:
        raise InvalidArgument("`linalg.outer` takes two vectors")
    return _products.outer(x1, x2)
