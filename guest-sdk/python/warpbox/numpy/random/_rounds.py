"""Methods of sampling that take several rounds. Parameters are float64, and have the shape of the result."""

from .._array import ndarray
from .._creation import full, zeros
from .._elements import floor, log, log1p, maximum, sqrt
from .._selection import where
from .._shapes import evaluate
from ._stream import Streams


def exponential(streams: Streams, shape: tuple[int, ...]) -> ndarray:
    return -log1p(-streams.uniform(shape))


def gamma(streams: Streams, k: ndarray) -> ndarray:
    """By Marsaglia and Tsang's method, in which a round accepts at least 95 in 100."""
    d = where(k < 1, k + 1, k) - 1 / 3
    result = zeros(k.shape)
    is_open = full(k.shape, True)
    while is_open.any():
        x = streams.normal(k.shape)
        root = 1 + x / sqrt(9 * d)
        v = root * root * root
        is_accepted = (v > 0) & (log(streams.uniform(k.shape)) < x * x / 2 + d - d * v + d * log(v))
        result = where(is_open, d * v, result)
        is_open = is_open & ~is_accepted
        evaluate(result, is_open)
    # A draw for k + 1 becomes one for k.
    lowered: ndarray = where(k < 1, result * streams.uniform(k.shape) ** (1 / k), result)
    return lowered


def binomial(streams: Streams, n: ndarray, p: ndarray) -> ndarray:
    """Counts how many of `n` uniform numbers are below `p`.

    Their median has a beta distribution, and settles half of them. So each round halves `n`.
    """
    count = zeros(n.shape)
    while (n > 0).any():
        rank = floor((n + 1) / 2)
        lower = gamma(streams, maximum(rank, 1))
        median = lower / (lower + gamma(streams, n + 1 - rank))
        is_below = median < p
        count = count + where(is_below, rank, 0)
        n = maximum(where(is_below, n - rank, rank - 1), 0)
        p = where(is_below, (p - median) / (1 - median), p / median)
        evaluate(count, n, p)
    return count.astype(int)


def poisson(streams: Streams, time: ndarray) -> ndarray:
    """Counts the events of a Poisson process up to `time`, by drawing when a much later event comes.

    If that is too late, the events before it are spread evenly, and a binomial draw counts those in time.
    """
    count = zeros(time.shape)
    earlier = zeros(time.shape)
    share = zeros(time.shape)
    is_open = full(time.shape, True)
    while is_open.any():
        events = maximum(floor(time), 1)
        arrival = gamma(streams, events)
        is_late = is_open & (arrival >= time)
        earlier = where(is_late, events - 1, earlier)
        share = where(is_late, time / arrival, share)
        is_open = is_open & ~is_late
        count = count + where(is_open, events, 0)
        time = where(is_open, time - arrival, 0)
        evaluate(count, earlier, share, time, is_open)
    return count.astype(int) + binomial(streams, earlier, share)
