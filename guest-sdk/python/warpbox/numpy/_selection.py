"""Choosing elements, and putting them in their places."""

import math
from collections.abc import Sequence
from typing import Any

from .._dtypes import BOOL, INT64
from .._errors import BadIndex, BadType, InvalidArgument
from .._native import Array, apply_many, make
from . import _host, _shapes, _sources
from ._array import changeable, ndarray
from ._creation import counting, full, meshgrid, tri, zeros
from ._elements import clip
from ._host import Lengths, along
from ._indexing import flat, store
from ._joining import on_axis, resize, stack
from ._operators import operate
from ._sources import convert, held
from ._types import result_type


def where(condition: Any, *choices: Any) -> Any:
    if not choices:
        return nonzero(condition)
    if len(choices) != 2:
        raise InvalidArgument("`where` takes a condition with two choices, or with none")
    return convert(operate("where", (condition, *choices)))


def nonzero(a: Any) -> tuple[ndarray, ...]:
    a = held(a)
    if a.ndim == 0:
        raise InvalidArgument("an array with no axes has no indices; use `atleast_1d`")
    return apply_many("nonzero", (a,))


def flatnonzero(a: Any) -> ndarray:
    return nonzero(flat(a))[0]


def argwhere(a: Any) -> ndarray:
    a = held(a)
    return stack(nonzero(a), 1) if a.ndim else zeros((int(bool(a)), 0), INT64)


def as_indices(indices: Any) -> ndarray:
    found = convert(indices)
    if found.dtype.kind == "f" and (found.size or isinstance(indices, Array)):
        raise BadType(f"indices are integers, not {found.dtype}")
    return found if found.dtype.kind in "iu" else convert(found, INT64)


def _within(indices: Any, length: int, mode: str) -> ndarray:
    found = as_indices(indices)
    if mode == "raise":
        return found
    if mode == "wrap":
        return convert(convert(found, INT64) % length)
    if mode == "clip":
        return convert(clip(found, 0, max(length - 1, 0)))
    raise InvalidArgument(f"the mode is `raise`, `wrap` or `clip`, not {mode!r}")


def take(a: Any, indices: Any, axis: int | None = None, out: Any = None, mode: str = "raise") -> ndarray:
    source, axis = on_axis(a, axis)
    return store(source[along(axis, _within(indices, source.shape[axis], mode))], out)


def put(a: ndarray, ind: Any, v: Any, mode: str = "raise") -> None:
    changeable(a, "put").flat[flat(_within(ind, a.size, mode))] = v


def take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> ndarray:
    source, axis = on_axis(arr, axis)
    return make("take_along_axis", (source, held(indices)), (axis,))


def put_along_axis(arr: ndarray, indices: Any, values: Any, axis: int | None) -> None:
    changeable(arr, "put_along_axis")
    indices = held(indices)
    if indices.dtype.kind not in "iu":
        raise BadIndex(f"indices are integers, not {indices.dtype}")
    if indices.ndim != (1 if axis is None else arr.ndim):
        raise InvalidArgument(f"indices of shape {indices.shape} do not fit an array of shape {arr.shape}")
    if axis is None:
        arr.flat[indices] = _shapes.broadcast_to(values, indices.shape)
        return
    key = list(ix_(*map(counting, arr.shape)))
    key[_host.place(axis, arr.ndim)] = indices
    arr[tuple(key)] = values


def compress(condition: Any, a: Any, axis: int | None = None, out: Any = None) -> ndarray:
    if _shapes.ndim(condition) != 1:
        raise InvalidArgument("the condition must be a vector")
    return take(a, flatnonzero(condition), axis, out)


def extract(condition: Any, arr: Any) -> ndarray:
    return take(arr, flatnonzero(condition))


def _mask_of(a: ndarray, mask: Any) -> ndarray:
    found = convert(mask, BOOL)
    if found.size != a.size:
        raise InvalidArgument(f"a mask of {found.size} elements does not fit an array of {a.size}")
    return found.reshape(a.shape)


def putmask(a: ndarray, mask: Any, values: Any) -> None:
    changeable(a, "putmask")
    if _shapes.size(values):
        a[...] = where(_mask_of(a, mask), resize(convert(values, a.dtype), a.shape), a)


def place(arr: ndarray, mask: Any, vals: Any) -> None:
    chosen = flatnonzero(_mask_of(changeable(arr, "place"), mask))
    if chosen.size and not _shapes.size(vals):
        raise InvalidArgument("there are no values to place")
    arr.flat[chosen] = vals


def select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> ndarray:
    if len(condlist) != len(choicelist) or len(condlist) == 0:
        raise InvalidArgument("`select` needs a choice for each condition, and at least one")
    choices = [_sources.operand(one) for one in (*choicelist, default)]
    dtype = result_type(*choices)
    result = convert(choices.pop(), dtype)
    for condition, choice in reversed(list(zip(map(held, condlist), choices))):
        if condition.dtype is not BOOL:
            raise BadType(f"a condition has bools, not {condition.dtype}")
        result = where(condition, convert(choice, dtype), result)
    return result


def piecewise(x: Any, condlist: Sequence[Any], funclist: Sequence[Any]) -> ndarray:
    """Later conditions win. One function more than there are conditions is for the other elements."""
    x = convert(x)
    masks = convert(condlist, BOOL).reshape(-1, *x.shape)
    if len(funclist) not in (len(masks), len(masks) + 1):
        raise InvalidArgument(f"{len(funclist)} functions do not fit {len(masks)} conditions")
    result = zeros(x.shape, x.dtype)
    for mask, function in zip([*masks, ~masks.any(0)], funclist):
        if not callable(function):
            result[mask] = function
        elif mask.any():
            result[mask] = function(x[mask])
    return result


def choose(a: Any, choices: Sequence[Any], out: Any = None, mode: str = "raise") -> ndarray:
    given = [_sources.operand(one) for one in choices]
    dtype = result_type(*given)
    which = _within(a, len(given), mode)
    if mode == "raise" and ((which < 0) | (which >= len(given))).any():
        raise InvalidArgument(f"an index is not one of the {len(given)} choices")
    which, *options = _shapes.broadcast_arrays(which, *(convert(one, dtype) for one in given))
    return store(take_along_axis(stack(options), which[None], 0)[0], out)


def ix_(*args: Any) -> tuple[ndarray, ...]:
    lines = [convert(one) for one in args]
    if any(line.ndim != 1 for line in lines):
        raise InvalidArgument("`ix_` takes vectors")
    lines = [flatnonzero(line) if line.dtype is BOOL or line.size == 0 else line for line in lines]
    return meshgrid(*lines, copy=False, sparse=True, indexing="ij")


def _steps(lengths: list[int], order: str) -> list[int]:
    """How far each axis moves a flat index."""
    if order not in ("C", "F"):
        raise InvalidArgument(f"the order is `C` or `F`, not {order!r}")
    return [
        math.prod(lengths[axis + 1 :] if order == "C" else lengths[:axis]) for axis in range(len(lengths))
    ]


def unravel_index(indices: Any, shape: Lengths, order: str = "C") -> tuple[ndarray, ...]:
    places = convert(as_indices(indices), INT64)
    lengths = _host.lengths(shape)
    if ((places < 0) | (places >= math.prod(lengths))).any():
        raise InvalidArgument(f"an index is out of bounds for an array of shape {tuple(lengths)}")
    return tuple(places // step % length for step, length in zip(_steps(lengths, order), lengths))


def ravel_multi_index(multi_index: Any, dims: Lengths, mode: str = "raise", order: str = "C") -> ndarray:
    lengths = _host.lengths(dims)
    if len(multi_index) != len(lengths):
        raise InvalidArgument(f"{len(multi_index)} indices do not fit {len(lengths)} axes")
    total = convert(0)
    for indices, length, step in zip(multi_index, lengths, _steps(lengths, order)):
        places = convert(_within(indices, length, mode), INT64)
        if mode == "raise" and ((places < 0) | (places >= length)).any():
            raise InvalidArgument(f"an index is out of bounds for an axis of length {length}")
        total = total + places * step
    return total


def tril_indices(n: int, k: int = 0, m: int | None = None) -> tuple[ndarray, ...]:
    return nonzero(tri(n, m, k, bool))


def triu_indices(n: int, k: int = 0, m: int | None = None) -> tuple[ndarray, ...]:
    return nonzero(~tri(n, m, k - 1, bool))


def tril_indices_from(arr: ndarray, k: int = 0) -> tuple[ndarray, ...]:
    rows, columns = arr.shape
    return tril_indices(rows, k, columns)


def triu_indices_from(arr: ndarray, k: int = 0) -> tuple[ndarray, ...]:
    rows, columns = arr.shape
    return triu_indices(rows, k, columns)


def diag_indices(n: int, ndim: int = 2) -> tuple[ndarray, ...]:
    return (counting(n),) * ndim


def diag_indices_from(arr: ndarray) -> tuple[ndarray, ...]:
    if arr.ndim < 2 or len(set(arr.shape)) > 1:
        raise InvalidArgument(f"an array of shape {arr.shape} is not a square or a cube")
    return diag_indices(len(arr), arr.ndim)


def fill_diagonal(a: ndarray, val: Any) -> None:
    changeable(a, "fill_diagonal")
    key = diag_indices(min(a.shape)) if a.ndim == 2 else diag_indices_from(a)
    a[key] = resize(convert(val, a.dtype), key[0].size)


def packbits(a: Any, /, axis: int | None = None, bitorder: str = "big") -> ndarray:
    source, axis = on_axis(a, axis)
    if source.dtype.kind == "f":
        raise BadType("`packbits` takes integers or bools")
    bits = _shapes.moveaxis(source != 0, axis, -1)
    count = math.ceil(bits.shape[-1] / 8)
    padded = full((*bits.shape[:-1], 8 * count), 0, "uint8")
    padded[..., : bits.shape[-1]] = bits
    packed = (padded.reshape(*bits.shape[:-1], count, 8) << _shifts(bitorder)).sum(-1, "uint8")
    return _shapes.copy(_shapes.moveaxis(packed, -1, axis))


def unpackbits(a: Any, /, axis: int | None = None, *, bitorder: str = "big") -> ndarray:
    source, axis = on_axis(a, axis)
    if source.dtype != "uint8":
        raise BadType(f"`unpackbits` takes uint8, not {source.dtype}")
    bits = _shapes.moveaxis(source, axis, -1)[..., None] >> _shifts(bitorder) & 1
    return _shapes.copy(_shapes.moveaxis(bits.reshape(*bits.shape[:-2], 8 * bits.shape[-2]), -1, axis))


def _shifts(bitorder: str) -> ndarray:
    if bitorder not in ("big", "little"):
        raise InvalidArgument(f"the order of bits is `big` or `little`, not {bitorder!r}")
    shifts = counting(8).astype("uint8")
    return 7 - shifts if bitorder == "big" else shifts
