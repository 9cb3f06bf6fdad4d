"""Products of vectors, matrices and tensors."""

import math
from typing import Any

from .._errors import InvalidArgument, Lacking
from .._native import apply, make
from . import _host, _shapes
from ._array import ndarray
from ._indexing import flat, single, store
from ._joining import stack
from ._sources import convert, held


def matmul(x1: Any, x2: Any, /, out: Any = None, *, dtype: Any = None) -> ndarray:
    return store(apply("matmul", (convert(x1, dtype), convert(x2, dtype))), out)


def dot(a: Any, b: Any, out: Any = None) -> ndarray:
    a = held(a)
    b = held(b)
    if a.ndim == 0 or b.ndim == 0:
        return store(a * b, out)
    return store(a @ b if b.ndim <= 2 else single(tensordot(a, b, (-1, -2))), out)


def vdot(a: Any, b: Any, /) -> ndarray:
    return flat(a) @ flat(b)


def inner(a: Any, b: Any, /) -> ndarray:
    a = held(a)
    b = held(b)
    return a * b if a.ndim == 0 or b.ndim == 0 else single(tensordot(a, b, (-1, -1)))


def outer(a: Any, b: Any, out: Any = None) -> ndarray:
    return store(flat(a)[:, None] * flat(b), out)


def vecdot(x1: Any, x2: Any, /, *, axis: int = -1) -> ndarray:
    left = _shapes.moveaxis(x1, axis, -1)
    right = _shapes.moveaxis(x2, axis, -1)
    return (left[..., None, :] @ right[..., None])[..., 0, 0][()]


def matvec(x1: Any, x2: Any, /) -> ndarray:
    return vecdot(x1, convert(x2)[..., None, :])


def vecmat(x1: Any, x2: Any, /) -> ndarray:
    return matvec(held(x2).mT, x1)


def tensordot(a: Any, b: Any, axes: Any = 2) -> ndarray:
    a = held(a)
    b = held(b)
    a_axes, b_axes = (range(-axes, 0), range(axes)) if isinstance(axes, int) else axes
    a_summed = _host.places(a_axes, a.ndim)
    b_summed = _host.places(b_axes, b.ndim)
    summed = [a.shape[axis] for axis in a_summed]
    if summed != [b.shape[axis] for axis in b_summed]:
        raise InvalidArgument(f"the axes {axes} of shapes {a.shape} and {b.shape} have different lengths")
    a_kept = [axis for axis in range(a.ndim) if axis not in a_summed]
    b_kept = [axis for axis in range(b.ndim) if axis not in b_summed]
    rows = [a.shape[axis] for axis in a_kept]
    columns = [b.shape[axis] for axis in b_kept]
    left = a.transpose(a_kept + a_summed).reshape(math.prod(rows), math.prod(summed))
    right = b.transpose(b_summed + b_kept).reshape(math.prod(summed), math.prod(columns))
    return matmul(left, right).reshape(rows + columns)


def einsum(
    subscripts: str, *operands: Any, out: Any = None, dtype: Any = None, optimize: Any = False
) -> ndarray:
    if not isinstance(subscripts, str):
        raise Lacking("`einsum` takes its subscripts as one text, such as `ij,jk->ik`")
    return store(apply("einsum", (subscripts, *(convert(one, dtype) for one in operands))), out)


def kron(a: Any, b: Any) -> ndarray:
    count = max(_shapes.ndim(a), _shapes.ndim(b))
    left = _shapes.with_axes(a, count)
    right = _shapes.with_axes(b, count)
    # Each axis of `a` is followed by the same one of `b`.
    product = left[(slice(None), None) * count] * right[(None, slice(None)) * count]
    return single(product.reshape([first * second for first, second in zip(left.shape, right.shape)]))


def cross(a: Any, b: Any, *, axis: int = -1) -> ndarray:
    left = _shapes.moveaxis(a, axis, 0)
    right = _shapes.moveaxis(b, axis, 0)
    if len(left) != 3 or len(right) != 3:
        raise InvalidArgument("a cross product takes vectors of three elements")
    parts = [left[i] * right[j] - left[j] * right[i] for i, j in ((1, 2), (2, 0), (0, 1))]
    return stack(parts, axis)


def trace(
    a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: Any = None
) -> ndarray:
    return _shapes.diagonal(a, offset, axis1, axis2).sum(-1, dtype, out)


def convolve(a: Any, v: Any, mode: str = "full") -> ndarray:
    return make("convolve", (_shapes.with_axes(a, 1), _shapes.with_axes(v, 1), mode))


def correlate(a: Any, v: Any, mode: str = "valid") -> ndarray:
    return make("correlate", (held(a), held(v), mode))
