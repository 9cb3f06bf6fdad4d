"""NumPy's universal functions: an operation on elements, with its keywords and its methods."""

from collections.abc import Callable
from typing import Any

from .._dtypes import BOOL, INT64, DType
from .._errors import BadIndex, BadType, InvalidArgument, Lacking
from .._native import Array, apply
from . import _host, _indexing, _promotion, _reductions, _shapes, _sources
from ._array import changeable, ndarray
from ._creation import counting, full
from ._host import Axes, along
from ._indexing import flat, single, store
from ._joining import concatenate, repeat, stack
from ._operators import operate
from ._sources import convert, held

_SCANS = {"add": "cumsum", "multiply": "cumprod", "minimum": "cummin", "maximum": "cummax"}
_BITWISE = ("bitwise_and", "bitwise_or", "bitwise_xor")
_LOGICAL = ("logical_and", "logical_or", "logical_xor")
_COMBINING = ("add", "subtract", "multiply", "minimum", "maximum", *_BITWISE, *_LOGICAL)
"""Those that the host's `assign` can apply."""
_ASSOCIATIVE = (
    *_SCANS,
    *_BITWISE,
    *_LOGICAL,
    "fmin",
    "fmax",
    "gcd",
    "lcm",
    "hypot",
    "logaddexp",
    "logaddexp2",
)


class ufunc:
    """One of the host's operations on elements, such as `sqrt` or `add`, or a function made of them."""

    nout = 1

    def __init__(
        self, name: str, nin: int, function: Callable[..., ndarray] | None = None, identity: Any = None
    ) -> None:
        self.__name__ = name
        self.nin = nin
        self.identity = identity
        self._function = function

    def __repr__(self) -> str:
        return f"<ufunc {self.__name__!r}>"

    def _compute(self, *args: Any) -> ndarray:
        if self._function is None:
            return operate(self.__name__, args)
        return self._function(*map(_sources.operand, args))

    def __call__(self, *args: Any, **options: Any) -> ndarray:
        if options or len(args) != self.nin:
            return self._call_with(*args, **options)
        if self.nin == 1 and self._function is None and isinstance(args[0], Array):
            return apply(self.__name__, args)
        return self._compute(*args)

    def _call_with(
        self, *args: Any, out: Any = None, where: Any = True, dtype: Any = None, casting: str = "same_kind"
    ) -> ndarray:
        if len(args) == self.nin + 1 and out is None:
            out = args[-1]
            args = args[:-1]
        if len(args) != self.nin:
            raise TypeError(f"{self.__name__} takes {self.nin} arguments, not {len(args)}")
        result = self._compute(*args) if dtype is None else self._compute_in(DType(dtype), args, casting)
        if out is None:
            if where is True:
                return result
            shape = _shapes.broadcast_shapes(result.shape, _shapes.shape(where))
            out = full(shape, False, result.dtype)
        target = _indexing.output(out)
        _promotion.check_cast(result.dtype, target.dtype, casting)
        result = _shapes.broadcast_to(convert(result, target.dtype), target.shape)
        return store(_reductions.masked(result, where, target), target)

    def _compute_in(self, dtype: DType, args: tuple[Any, ...], casting: str) -> ndarray:
        operands = [_sources.operand(one) for one in args]
        if dtype is BOOL and (result := self._compute(*operands)).dtype is BOOL:
            return result
        for one in operands:
            own = one.dtype if isinstance(one, Array) else _promotion.beside_number(dtype, one)
            _promotion.check_cast(own, dtype, casting)
        result = self._compute(*(convert(one, dtype) for one in operands))
        if result.dtype is not dtype:
            raise BadType(f"`{self.__name__}` does not give {dtype}")
        return result

    def _need_two(self, method: str) -> None:
        if self.nin != 2:
            raise InvalidArgument(f"`{method}` is for functions of two arguments, not `{self.__name__}`")

    def _terms(self, array: Any, dtype: Any) -> ndarray:
        """The elements in the type that repeating the operation keeps."""
        terms = convert(array, dtype)
        if dtype is None and self.__name__ in ("add", "multiply"):
            return convert(terms, _promotion.sum_for(terms.dtype))
        kept = self._compute(terms, terms).dtype
        if kept is BOOL and terms.dtype is not BOOL and self.__name__ not in _LOGICAL:
            raise BadType(f"`{self.__name__}` cannot be repeated over {terms.dtype}")
        return convert(terms, kept)

    def reduce(
        self,
        array: Any,
        axis: Axes = 0,
        dtype: Any = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> ndarray:
        self._need_two("reduce")
        match self.__name__:
            case "add":
                return _reductions.sum(array, axis, dtype, out, keepdims, initial, where)
            case "multiply":
                return _reductions.prod(array, axis, dtype, out, keepdims, initial, where)
            case "minimum":
                return _reductions.min(convert(array, dtype), axis, out, keepdims, initial, where)
            case "maximum":
                return _reductions.max(convert(array, dtype), axis, out, keepdims, initial, where)
        terms = self._terms(array, dtype)
        if self.__name__ not in _ASSOCIATIVE and len(_reductions.axes_of(terms, axis)) > 1:
            raise InvalidArgument(f"the order matters to `{self.__name__}`, so it reduces one axis at a time")
        if where is not True:
            if self.identity is None:
                raise Lacking(f"`{self.__name__}.reduce` takes no `where`")
            terms = _reductions.masked(terms, where, convert(self.identity).astype(terms.dtype))
        rows = _reductions.as_rows(terms, axis)
        if initial is None and self.identity is not None:
            initial = convert(self.identity)
        if initial is not None:
            rows = concatenate([full((*rows.shape[:-1], 1), initial, rows.dtype), rows], -1)
        result = self._fold(rows).reshape(_reductions.reduced_shape(terms, axis, keepdims))
        return store(single(result), out, "unsafe")

    def _fold(self, rows: ndarray) -> ndarray:
        """Reduces the last axis."""
        if rows.shape[-1] == 0:
            raise InvalidArgument(f"`{self.__name__}` of no elements has no value; give an `initial`")
        if self.__name__ not in _ASSOCIATIVE:
            return self._running(rows)[-1]
        while (length := rows.shape[-1]) > 1:
            half = length // 2
            pairs = self._compute(rows[..., :half], rows[..., half : 2 * half])
            rows = concatenate([pairs, rows[..., 2 * half :]], -1)
        return _shapes.copy(rows[..., 0])

    def _running(self, rows: ndarray) -> list[ndarray]:
        """The result after each element of the last axis, one step at a time."""
        results = [_shapes.copy(rows[..., 0])]
        for place in range(1, rows.shape[-1]):
            results.append(self._compute(results[-1], rows[..., place]))
        return results

    def accumulate(self, array: Any, axis: int = 0, dtype: Any = None, out: Any = None) -> ndarray:
        self._need_two("accumulate")
        if _shapes.ndim(array) == 0:
            raise TypeError("a single number cannot be accumulated")
        if self.__name__ in _SCANS:
            return _reductions.scan(_SCANS[self.__name__], array, axis, dtype, out)
        rows = _shapes.moveaxis(self._terms(array, dtype), axis, -1)
        if self.__name__ in _ASSOCIATIVE:
            # Hillis and Steele's scan: each round doubles the stretch that an element covers.
            reach = 1
            while reach < rows.shape[-1]:
                rows = concatenate(
                    [rows[..., :reach], self._compute(rows[..., :-reach], rows[..., reach:])], -1
                )
                reach *= 2
        elif rows.shape[-1]:
            rows = stack(self._running(rows), -1)
        return store(_shapes.copy(_shapes.moveaxis(rows, -1, axis)), out, "unsafe")

    def reduceat(
        self, array: Any, indices: Any, axis: int = 0, dtype: Any = None, out: Any = None
    ) -> ndarray:
        self._need_two("reduceat")
        terms = self._terms(array, dtype)
        axis = _host.place(axis, terms.ndim)
        length = terms.shape[axis]
        starts = flat(convert(indices, INT64))
        if ((starts < 0) | (starts >= length)).any():
            raise BadIndex(f"an index is out of bounds for axis {axis}, of length {length}")
        result = terms[along(axis, starts)]
        if starts.size:
            # Each stretch has its first element, and the others are combined into that.
            others = apply("maximum", (concatenate([starts[1:], [length]]) - starts - 1, 0))
            stretches = repeat(counting(starts.size), others)
            shifts = starts + 1 - (_reductions.cumsum(others) - others)
            places = counting(stretches.size) + shifts[stretches]
            self.at(result, along(axis, stretches), terms[along(axis, places)])
        return store(result, out, "unsafe")

    def outer(self, A: Any, B: Any, /, **options: Any) -> ndarray:
        self._need_two("outer")
        right = held(B)
        return self(convert(A)[(..., *[None] * right.ndim)], right, **options)

    def at(self, a: ndarray, indices: Any, b: Any = None, /) -> None:
        """Applies it in place, once for each time that an index appears."""
        changeable(a, f"{self.__name__}.at")
        if self.__name__ not in _COMBINING:
            raise Lacking(f"`at` is for {', '.join(_COMBINING)}, and not {self.__name__}")
        if b is None:
            raise InvalidArgument(f"`{self.__name__}.at` needs a second operand")
        value = _sources.operand(b)
        own = value.dtype if isinstance(value, Array) else _promotion.beside_number(a.dtype, value)
        if (
            self.__name__ not in _LOGICAL
            and not _promotion.converts(own, a.dtype, "same_kind")
            and own.kind == "f"
        ):
            raise BadType(f"`{self.__name__}.at` cannot put {own} in {a.dtype}; convert it with `astype`")
        _indexing.assign(a, indices, value, self.__name__)
