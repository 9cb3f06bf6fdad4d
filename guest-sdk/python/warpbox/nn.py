"""Parts of neural networks, each of which the host has a kernel for. For 16-bit arrays they work in float32."""

import math
from typing import Any, NamedTuple

from ._errors import InvalidArgument
from ._native import apply, apply_many, make
from .numpy import _host, ndarray, ones, zeros
from .numpy._sources import held

__all__ = ["attention", "conv", "gelu", "layer_norm", "softmax", "top_k"]


def softmax(x: Any, axis: int = -1) -> ndarray:
    x = held(x)
    return make("softmax", (x,), (_host.place(axis, x.ndim),))


def gelu(x: Any) -> ndarray:
    """The exact form, with `erf`."""
    return apply("gelu", (held(x),))


def layer_norm(x: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5) -> ndarray:
    """Gives each row of the last axis a mean of 0 and a variance of 1, and then scales and shifts it."""
    x = held(x)
    weight = ones(x.shape[-1:], x.dtype) if weight is None else held(weight)
    bias = zeros(x.shape[-1:], x.dtype) if bias is None else held(bias)
    return make("layer_norm", (x, weight, bias, float(eps)))


def attention(
    q: Any, k: Any, v: Any, *, scale: float | None = None, causal: bool = False, mask: Any = None
) -> ndarray:
    """`softmax(q @ k.mT * scale) @ v`, each as (batch..., tokens, features). `scale` is by default 1 / √features.

    If causal, a query sees the keys up to its own place, with the last query at the last key. A `mask` is broadcast
    to (batch..., queries, keys). Its numbers are added to the scaled scores, or its bools say which keys are seen.
    """
    q = held(q)
    if scale is None:
        scale = 1 / math.sqrt(q.shape[-1]) if q.size and q.ndim else 1.0
    masks = () if mask is None else (held(mask),)
    return make("attention", (q, held(k), held(v), float(scale), *masks), (bool(causal),))


def _for_each(value: Any, count: int, what: str) -> list[Any]:
    values = list(value) if isinstance(value, list | tuple) else [value] * count
    if len(values) != count:
        raise InvalidArgument(f"`{what}` has {len(values)} items, for {count} axes of space")
    return values


def conv(
    x: Any,
    weight: Any,
    bias: Any = None,
    *,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> ndarray:
    """Slides `weight`, as (outputs, channels / groups, window...), over `x`, as (batch, channels, space...).

    `stride`, `padding` and `dilation` are one number, or one for each axis of space. An axis's padding may be a
    pair, for before and after.
    """
    x = held(x)
    count = max(x.ndim - 2, 0)
    options = [groups]
    for step, margins, gap in zip(
        _for_each(stride, count, "stride"),
        _for_each(padding, count, "padding"),
        _for_each(dilation, count, "dilation"),
    ):
        before, after = margins if isinstance(margins, list | tuple) else (margins, margins)
        options += [step, before, after, gap]
    result = make("conv", (x, held(weight)), options)
    return result if bias is None else result + held(bias).reshape(-1, *[1] * count)


class TopK(NamedTuple):
    values: ndarray
    indices: ndarray


def top_k(x: Any, k: int, axis: int = -1, *, largest: bool = True) -> TopK:
    """The best come first, and of equals the earliest."""
    x = held(x)
    return TopK(*apply_many("top_k", (x,), (k, _host.place(axis, x.ndim), bool(largest))))
