"""`warpbox.nn` and the error function, written out in NumPy, and rounding to bfloat16, which it lacks."""

import itertools
import math

import numpy as np


def special(function, x):
    x = np.asarray(x)
    return np.vectorize(function, otypes=[float])(x).astype(np.promote_types(x.dtype, "float16"))[()]


def to_bfloat16(x):
    """The nearest, with ties to even, as a float32."""
    x = np.asarray(x, "float32")
    bits = x.view("uint32").astype("uint64")
    rounded = ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF_0000).astype("uint32").view("float32")
    return np.where(np.isnan(x), x, rounded)


def softmax(x, axis=-1):
    powers = np.exp(x.astype(float) - x.max(axis, keepdims=True, initial=-np.inf))
    return (powers / powers.sum(axis, keepdims=True)).astype(x.dtype)


def gelu(x):
    wide = x.astype(float)
    return (wide * special(math.erfc, -wide / math.sqrt(2)) / 2).astype(x.dtype)


def layer_norm(x, weight=1, bias=0, eps=1e-5):
    centred = x - x.mean(-1, float, keepdims=True)
    return (centred / np.sqrt((centred**2).mean(-1, keepdims=True) + eps) * weight + bias).astype(x.dtype)


def attention(q, k, v, *, scale=None, causal=False):
    scores = q.astype(float) @ k.mT * (scale or q.shape[-1] ** -0.5)
    if causal:
        queries, keys = scores.shape[-2:]
        scores = np.where(np.tri(queries, keys, keys - queries, bool), scores, -np.inf)
    return (softmax(scores) @ v).astype(q.dtype)


def conv(x, weight, *, stride, padding, dilation, groups):
    padded = np.pad(x.astype(float), [(0, 0), (0, 0), *padding])
    window = weight.shape[2:]
    reaches = [length - (side - 1) * gap for length, side, gap in zip(padded.shape[2:], window, dilation)]
    result = 0
    for offsets in itertools.product(*map(range, window)):
        starts = [offset * gap for offset, gap in zip(offsets, dilation)]
        part = padded[
            (..., *(slice(at, at + reach, step) for at, reach, step in zip(starts, reaches, stride)))
        ]
        grouped = part.reshape(len(x), groups, -1, *part.shape[2:])
        weights = weight[(..., *offsets)].reshape(groups, -1, weight.shape[1])
        result = result + np.einsum("bgc...,goc->bgo...", grouped, weights)
    return result.reshape(len(x), len(weight), *result.shape[3:]).astype(x.dtype)


def stable_order(x, axis, descending):
    if not descending:
        return np.argsort(x, axis, stable=True)
    return x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, stable=True), axis)


def top_k(x, k, axis=-1, *, largest=True):
    indices = np.take(stable_order(x, axis, largest), range(k), axis)
    return np.take_along_axis(x, indices, axis), indices
