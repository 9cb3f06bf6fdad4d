"""Counting."""

import math
import operator
from typing import Any

from .._dtypes import FLOAT64, UINT8
from .._errors import BadType, InvalidArgument, Lacking
from .._native import Array, make
from . import _host, _shapes, _sources
from ._array import ndarray
from ._creation import linspace
from ._indexing import flat
from ._joining import diff, stack
from ._selection import as_indices
from ._sorting import searchsorted
from ._sources import convert, held
from ._statistics import percentile
from ._types import result_type


def bincount(x: Any, /, weights: Any = None, minlength: int = 0) -> ndarray:
    operands = [as_indices(x)] if weights is None else [as_indices(x), held(weights)]
    return make("bincount", operands, _host.lengths(minlength))


def _is_count(bins: Any) -> bool:
    return _sources.is_number(bins) or (isinstance(bins, Array) and bins.ndim == 0)


def _samples(a: Any) -> ndarray:
    samples = flat(a)
    return convert(samples, UINT8) if samples.dtype.kind == "b" else samples


def _is_even(bins: Any) -> bool:
    return isinstance(bins, str) or _is_count(bins)


def _bin_width(samples: ndarray, rule: str) -> float:
    """By the rules of Sturges, of Rice, of the square root, or of Freedman and Diaconis; or by NumPy's blend of those."""
    spread = float(samples.max()) - float(samples.min())
    count = samples.size
    widths = {
        "sturges": spread / (math.log2(count) + 1),
        "rice": spread / (2 * count ** (1 / 3)),
        "sqrt": spread / math.sqrt(count),
    }
    if rule in ("fd", "auto"):
        lower, upper = percentile(samples, [25, 75]).tolist()
        widths["fd"] = 2 * (upper - lower) * count ** (-1 / 3)
        widths["auto"] = min(max(widths["fd"], widths["sqrt"] / 2), widths["sturges"])
    if rule not in widths:
        raise Lacking(f"the rules for bins are auto, fd, sturges, rice and sqrt, and not {rule!r}")
    # No bin of integers is narrower than one.
    return max(widths[rule], 1) if widths[rule] and samples.dtype.kind in "iu" else widths[rule]


def histogram_bin_edges(a: Any, bins: Any = 10, range: Any = None) -> ndarray:
    if not _is_even(bins):
        edges = convert(bins)
        if edges.ndim != 1 or (edges[1:] < edges[:-1]).any():
            raise InvalidArgument("the edges of the bins must be a vector that never falls")
        return edges
    if not isinstance(bins, str) and operator.index(bins) < 1:
        raise InvalidArgument(f"there must be at least one bin, not {bins}")
    samples = _samples(a)
    if range is not None:
        least, most = range
    elif samples.size:
        least, most = samples.min(), samples.max()
    else:
        least, most = 0, 1
    if not (math.isfinite(least) and math.isfinite(most) and float(least) <= float(most)):
        raise InvalidArgument(f"the range from {least} to {most} is not finite, or runs backwards")
    if float(least) == float(most):
        least = least - 0.5
        most = most + 0.5
    if isinstance(bins, str):
        inside = samples if range is None else samples[(samples >= least) & (samples <= most)]
        width = _bin_width(inside, bins) if inside.size else 0
        bins = math.ceil((float(most) - float(least)) / width) if width else 1
    dtype = result_type(samples, least, most, 1.0)
    found: ndarray = linspace(least, most, operator.index(bins) + 1, dtype=dtype)
    return found


def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: bool = False, weights: Any = None
) -> tuple[ndarray, ndarray]:
    a = held(a)
    edges = histogram_bin_edges(a, bins, range)
    operands = [_samples(a), edges]
    if weights is not None:
        weights = held(weights)
        if isinstance(bins, str):
            raise BadType("a rule cannot choose bins for weighted samples; give their count")
        if weights.shape != a.shape:
            raise InvalidArgument(f"weights of shape {weights.shape} do not fit an array of shape {a.shape}")
        operands.append(flat(weights))
    counts = make("histogram", operands, (_is_even(bins),))
    if weights is not None:
        counts = convert(counts, weights.dtype)
    return (counts / convert(diff(edges), FLOAT64) / counts.sum() if density else counts), edges


def histogramdd(
    sample: Any, bins: Any = 10, range: Any = None, density: bool = False, weights: Any = None
) -> tuple[ndarray, list[ndarray]]:
    is_table = isinstance(sample, Array) and sample.ndim == 2
    columns = list(convert(sample).T if is_table else _shapes.with_axes(sample, 2))
    all_bins = [bins] * len(columns) if _is_count(bins) else list(bins)
    ranges = [None] * len(columns) if range is None else list(range)
    if not len(all_bins) == len(ranges) == len(columns):
        raise InvalidArgument(f"the bins and the range must have an item for each of {len(columns)} axes")
    all_edges = []
    cells = convert(0)
    for column, own_bins, own_range in zip(columns, all_bins, ranges):
        edges = histogram_bin_edges(column, own_bins, own_range)
        all_edges.append(edges)
        # Each axis has a bin more at both ends, for what lies outside. The last edge counts as inside.
        places = searchsorted(edges, column, "right") - (column == edges[-1])
        cells = cells * (len(edges) + 1) + places
    shape = [len(edges) + 1 for edges in all_edges]
    padded = bincount(cells, weights, math.prod(shape)).reshape(shape)
    counts = padded[(slice(1, -1),) * len(shape)].astype(FLOAT64)
    if density:
        counts = counts / counts.sum()
        for axis, edges in enumerate(all_edges):
            counts = counts / diff(edges).reshape(-1, *[1] * (len(shape) - axis - 1))
    return counts, all_edges


def histogram2d(
    x: Any, y: Any, bins: Any = 10, range: Any = None, density: bool = False, weights: Any = None
) -> tuple[ndarray, ndarray, ndarray]:
    if not _is_count(bins) and len(bins) != 2:
        bins = [bins, bins]
    counts, (x_edges, y_edges) = histogramdd(stack([x, y], 1), bins, range, density, weights)
    return counts, x_edges, y_edges
