"""Distributions, with the names and parameters of NumPy's `Generator`."""

import math
import operator
from collections.abc import MutableSequence
from typing import Any

from ..._dtypes import FLOAT64, INT64, UINT8, DType
from ..._errors import BadType, InvalidArgument
from .. import _host, _promotion, _shapes, _sources, linalg
from .._array import ndarray
from .._creation import full
from .._elements import ceil, exp, isfinite, log, log1p, maximum, sign, sqrt, tan
from .._indexing import flat, single
from .._joining import stack
from .._selection import take, take_along_axis
from .._sorting import argsort, searchsorted
from .._sources import convert, held
from . import _rounds
from ._stream import Streams

type Size = _host.Lengths | None


def _shape(size: Size, *parameters: Any) -> tuple[int, ...]:
    shapes = [_shapes.shape(one) for one in parameters if not _sources.is_number(one)]
    if size is None:
        return _shapes.broadcast_shapes(*shapes)
    shape = tuple(_host.lengths(size))
    if _shapes.broadcast_shapes(shape, *shapes) != shape:
        raise InvalidArgument(f"the parameters do not fit the size {shape}")
    return shape


def _real(parameter: Any) -> Any:
    return float(parameter) if _sources.is_number(parameter) else convert(parameter, FLOAT64)


def _bounded(
    parameter: Any, name: str, least: float = 0, most: float = math.inf, may_be_least: bool = True
) -> Any:
    value = _real(parameter)
    is_valid = (value >= least if may_be_least else value > least) & (value <= most) & (abs(value) < math.inf)
    if not (is_valid if isinstance(is_valid, bool) else is_valid.all()):
        bounds = f"at least {least:g}" if may_be_least else f"above {least:g}"
        raise InvalidArgument(
            f"`{name}` must be finite and {bounds}" + (f", up to {most:g}" * (most < math.inf))
        )
    return value


def _positive(parameter: Any, name: str) -> Any:
    return _bounded(parameter, name, may_be_least=False)


def _real_type(dtype: Any) -> DType:
    found = DType(dtype)
    if found.kind != "f":
        raise BadType(f"this distribution gives real numbers, not {found}")
    return found


def _result(drawn: ndarray, size: Size) -> Any:
    """With no size, and parameters that are single numbers, a plain number."""
    return drawn.item() if size is None and drawn.ndim == 0 else convert(drawn)


class Generator:
    """Its numbers depend only on its seed and on the calls so far. They are not those that NumPy would give."""

    def __init__(self, seed: Any = None) -> None:
        self._streams = seed if isinstance(seed, Streams) else Streams(seed)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(Philox)"

    def spawn(self, n_children: int) -> list[Generator]:
        return [Generator(self._streams.child()) for _ in range(n_children)]

    def random(self, size: Size = None, dtype: Any = FLOAT64) -> Any:
        return _result(self._streams.uniform(_shape(size), _real_type(dtype)), size)

    def standard_normal(self, size: Size = None, dtype: Any = FLOAT64) -> Any:
        return _result(self._streams.normal(_shape(size), _real_type(dtype)), size)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Size = None) -> Any:
        low = _real(low)
        high = _real(high)
        return _result(self._streams.uniform(_shape(size, low, high)) * (high - low) + low, size)

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Size = None) -> Any:
        loc = _real(loc)
        scale = _bounded(scale, "scale")
        return _result(self._streams.normal(_shape(size, loc, scale)) * scale + loc, size)

    def lognormal(self, mean: Any = 0.0, sigma: Any = 1.0, size: Size = None) -> Any:
        return _result(exp(self.normal(mean, sigma, _shape(size, mean, sigma))), size)

    def exponential(self, scale: Any = 1.0, size: Size = None) -> Any:
        scale = _bounded(scale, "scale")
        return _result(_rounds.exponential(self._streams, _shape(size, scale)) * scale, size)

    def standard_exponential(self, size: Size = None) -> Any:
        return self.exponential(size=size)

    def rayleigh(self, scale: Any = 1.0, size: Size = None) -> Any:
        scale = _bounded(scale, "scale")
        return _result(sqrt(2 * _rounds.exponential(self._streams, _shape(size, scale))) * scale, size)

    def weibull(self, a: Any, size: Size = None) -> Any:
        a = _positive(a, "a")
        return _result(_rounds.exponential(self._streams, _shape(size, a)) ** (1 / a), size)

    def pareto(self, a: Any, size: Size = None) -> Any:
        a = _positive(a, "a")
        return _result(exp(_rounds.exponential(self._streams, _shape(size, a)) / a) - 1, size)

    def _inside(self, size: Size, *parameters: Any) -> ndarray:
        """Uniform numbers that are never 0."""
        return maximum(self._streams.uniform(_shape(size, *parameters)), 2.0**-54)

    def laplace(self, loc: Any = 0.0, scale: Any = 1.0, size: Size = None) -> Any:
        centred = 2 * self._inside(size, loc, scale) - 1
        return _result(-sign(centred) * log1p(-abs(centred)) * _bounded(scale, "scale") + _real(loc), size)

    def logistic(self, loc: Any = 0.0, scale: Any = 1.0, size: Size = None) -> Any:
        u = self._inside(size, loc, scale)
        return _result(log(u / (1 - u)) * _bounded(scale, "scale") + _real(loc), size)

    def gumbel(self, loc: Any = 0.0, scale: Any = 1.0, size: Size = None) -> Any:
        return _result(
            -log(-log(self._inside(size, loc, scale))) * _bounded(scale, "scale") + _real(loc), size
        )

    def standard_cauchy(self, size: Size = None) -> Any:
        return _result(tan(math.pi * (self._inside(size) - 0.5)), size)

    def geometric(self, p: Any, size: Size = None) -> Any:
        p = _bounded(p, "p", most=1, may_be_least=False)
        return _result(maximum(ceil(log(self._inside(size, p)) / log1p(-p)), 1).astype(INT64), size)

    def _gamma(self, k: Any, shape: tuple[int, ...]) -> ndarray:
        return _rounds.gamma(self._streams, full(shape, k, FLOAT64))

    def gamma(self, shape: Any, scale: Any = 1.0, size: Size = None) -> Any:
        drawn = self._gamma(_bounded(shape, "shape"), _shape(size, shape, scale))
        return _result(drawn * _bounded(scale, "scale"), size)

    def standard_gamma(self, shape: Any, size: Size = None) -> Any:
        return self.gamma(shape, size=size)

    def chisquare(self, df: Any, size: Size = None) -> Any:
        return self.gamma(_positive(df, "df") / 2, 2.0, size)

    def standard_t(self, df: Any, size: Size = None) -> Any:
        df = _positive(df, "df")
        shape = _shape(size, df)
        return _result(self._streams.normal(shape) / sqrt(2 * self._gamma(df / 2, shape) / df), size)

    def _shares(self, weights: ndarray) -> ndarray:
        """Gamma draws as shares of their sum along the last axis. In logarithms, since small weights underflow."""
        logs = log(self._gamma(weights + 1, weights.shape)) + log(self._inside(weights.shape)) / weights
        parts = exp(logs - logs.max(-1, keepdims=True))
        return parts / parts.sum(-1, keepdims=True)

    def beta(self, a: Any, b: Any, size: Size = None) -> Any:
        shape = _shape(size, a, b)
        weights = stack([full(shape, _positive(a, "a")), full(shape, _positive(b, "b"))], -1)
        return _result(_shapes.copy(self._shares(weights)[..., 0]), size)

    def dirichlet(self, alpha: Any, size: Size = None) -> ndarray:
        weights = _positive(flat(alpha), "alpha")
        return self._shares(full((*_shape(size), weights.size), weights))

    def binomial(self, n: Any, p: Any, size: Size = None) -> Any:
        shape = _shape(size, n, p)
        trials = full(shape, _bounded(n, "n", most=2**53)).astype(INT64).astype(FLOAT64)
        return _result(_rounds.binomial(self._streams, trials, full(shape, _bounded(p, "p", most=1))), size)

    def poisson(self, lam: Any = 1.0, size: Size = None) -> Any:
        mean = full(_shape(size, lam), _bounded(lam, "lam", most=2**52))
        return _result(_rounds.poisson(self._streams, mean), size)

    def multinomial(self, n: int, pvals: Any, size: Size = None) -> ndarray:
        chances = _bounded(convert(pvals), "pvals", most=1)
        if chances.ndim != 1 or chances[:-1].sum() > 1 + 1e-12:
            raise InvalidArgument("`pvals` must be a vector whose sum is at most 1")
        left = full(_shape(size), operator.index(n))
        chance_left = 1.0
        counts = []
        for chance in chances.tolist()[:-1]:
            counts.append(self.binomial(left, chance / max(chance_left, chance) if chance else 0, left.shape))
            left = left - counts[-1]
            chance_left -= chance
        return stack([*counts, left], -1)

    def multivariate_normal(self, mean: Any, cov: Any, size: Size = None) -> ndarray:
        centre = convert(mean, FLOAT64)
        covariance = convert(cov, FLOAT64)
        if centre.ndim != 1 or covariance.shape != centre.shape * 2:
            raise InvalidArgument(
                f"a mean of shape {centre.shape} does not fit a matrix of {covariance.shape}"
            )
        variances, directions = linalg.eigh(covariance)
        if not isfinite(variances).all() or variances[0] < -1e-8 * variances[-1]:
            raise InvalidArgument("the covariance must be positive semidefinite")
        factor = directions * sqrt(maximum(variances, 0))
        return self._streams.normal((*_shape(size), centre.size)) @ factor.T + centre

    def integers(
        self, low: Any, high: Any = None, size: Size = None, dtype: Any = INT64, endpoint: bool = False
    ) -> Any:
        dtype = DType(dtype)
        if dtype.kind == "f":
            raise BadType(f"`integers` gives integers or bools, not {dtype}")
        if high is None:
            low, high = 0, low
        shape = _shape(size, low, high)
        is_plain = all(_sources.is_number(one) or _shapes.ndim(one) == 0 for one in (low, high))
        least = int(low) if is_plain else convert(low, INT64)
        most = (int(high) if is_plain else convert(high, INT64)) - (not endpoint)
        lowest, highest = (0, 1) if dtype.kind == "b" else _promotion.integer_range(dtype)
        is_valid: Any = (lowest <= least) & (least <= most) & (most <= highest)
        if 0 in shape:
            return full(shape, 0, dtype)
        if not (is_valid if is_plain else is_valid.all()):
            raise InvalidArgument(f"there are no {dtype} from {low} up to {high}, or not only those")
        if isinstance(least, int) and isinstance(most, int):
            drawn = self._streams.integers(least, most, shape, UINT8 if dtype.kind == "b" else dtype)
        else:
            # The remainder favours some numbers, by the range's share of 2^63.
            drawn = self._streams.integers(0, _host.LARGEST, shape, INT64) % (most - least + 1) + least
        drawn = convert(drawn, dtype)
        return single(drawn) if size is None else drawn

    def bytes(self, length: int) -> Any:
        return self._streams.integers(0, 255, _host.lengths(length), UINT8).tobytes()

    def choice(
        self,
        a: Any,
        size: Size = None,
        replace: bool = True,
        p: Any = None,
        axis: int = 0,
        shuffle: bool = True,
    ) -> Any:
        items = held(a)
        length = operator.index(a) if items.ndim == 0 else items.shape[_host.place(axis, items.ndim)]
        shape = _shape(size)
        if length <= 0 and 0 not in shape:
            raise InvalidArgument("there is nothing to choose from")
        chances = None if p is None else _chances(p, length)
        places = (
            self._with_repeats(length, shape, chances) if replace else self._distinct(length, shape, chances)
        )
        return take(items, places, axis) if items.ndim else _result(places, size)

    def _with_repeats(self, length: int, shape: tuple[int, ...], chances: ndarray | None) -> ndarray:
        if chances is None:
            return convert(self.integers(length, size=shape))
        bounds = chances.cumsum()
        return convert(searchsorted(bounds / bounds[-1], self._streams.uniform(shape), "right"))

    def _distinct(self, length: int, shape: tuple[int, ...], chances: ndarray | None) -> ndarray:
        count = math.prod(shape)
        if count > (length if chances is None else int((chances > 0).sum())):
            raise InvalidArgument(f"there are not {count} items to choose without replacing them")
        if chances is None:
            order = self._streams.permutation(length)
        else:
            # Each item waits for a time of its own rate, and those that come first are taken.
            order = argsort(-log(self._inside(length)) / chances)
        return _shapes.copy(order[:count]).reshape(shape)

    def permutation(self, x: Any, axis: int = 0) -> ndarray:
        items = held(x)
        if items.ndim == 0:
            return self._streams.permutation(operator.index(x))
        return take(items, self._streams.permutation(items.shape[_host.place(axis, items.ndim)]), axis)

    def permuted(self, x: Any, *, axis: int | None = None) -> ndarray:
        items = held(x)
        if axis is None:
            return self.permutation(flat(items)).reshape(items.shape)
        return take_along_axis(items, argsort(self._streams.uniform(items.shape), axis), axis)

    def shuffle(self, x: Any, axis: int = 0) -> None:
        if isinstance(x, ndarray) and x.ndim:
            x[...] = self.permutation(x, axis)
        elif isinstance(x, MutableSequence) and axis == 0:
            shuffled = [x[place] for place in self._streams.permutation(len(x)).tolist()]
            for place, item in enumerate(shuffled):
                x[place] = item
        else:
            raise BadType(f"cannot shuffle this {type(x).__name__} along axis {axis}")


def _chances(p: Any, length: int) -> ndarray:
    given = held(p)
    chances: ndarray = _bounded(given, "p")
    if chances.shape != (length,):
        raise InvalidArgument(f"`p` must have a chance for each of the {length} items")
    # The square root of the type's rounding error, as in NumPy.
    slack = 3.5e-4 if given.dtype.kind == "f" and given.itemsize < 8 else 1.5e-8
    if abs(chances.sum() - 1) > slack:
        raise InvalidArgument("the chances do not add up to 1")
    return chances
