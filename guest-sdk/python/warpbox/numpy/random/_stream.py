"""Seeds, and the draws that the host makes."""

import os
from collections.abc import Sequence
from typing import Any

from ..._dtypes import FLOAT64, DType
from ..._errors import InvalidArgument
from ..._native import make
from .. import _host, _state
from .._array import ndarray

_MASK = (1 << 64) - 1


def _mixed(value: int) -> int:
    """One step of SplitMix64."""
    value = (value + 0x9E37_79B9_7F4A_7C15) & _MASK
    value = (value ^ value >> 30) * 0xBF58_476D_1CE4_E5B9 & _MASK
    value = (value ^ value >> 27) * 0x94D0_49BB_1331_11EB & _MASK
    return value ^ value >> 31


def _key_of(seed: Any) -> int:
    """A seed of 64 bits is the key itself, as it is in the other SDKs. A longer one, or several, are mixed into one."""
    parts = _host.integers(seed)
    if any(part < 0 for part in parts):
        raise InvalidArgument(f"a seed is not negative, and this is {seed}")
    if len(parts) == 1 and parts[0] <= _MASK:
        return parts[0]
    key = len(parts)
    for part in parts:
        for shift in range(0, part.bit_length() or 1, 64):
            key = _mixed(key) ^ (part >> shift & _MASK)
    return _mixed(key)


class Streams:
    """A seed, under which each draw takes the next stream."""

    def __init__(self, seed: Any = None) -> None:
        # With no seed, the key is drawn at the first use. One drawn while a component is built would never change.
        self.key = None if seed is None else _key_of(seed)
        self.used = 0

    def _next(self) -> tuple[int, int]:
        _state.refuse_in_trace(
            "draw random numbers, which each call would repeat", "pass them as an argument"
        )
        if self.key is None:
            self.key = int.from_bytes(os.urandom(8))
        self.used += 1
        return self.key, self.used - 1

    def child(self) -> Streams:
        return Streams(self._next())

    def uniform(self, shape: Sequence[int], dtype: DType = FLOAT64) -> ndarray:
        return make("random.uniform", self._next(), (dtype.code, *shape))

    def normal(self, shape: Sequence[int], dtype: DType = FLOAT64) -> ndarray:
        return make("random.normal", self._next(), (dtype.code, *shape))

    def integers(self, least: int, most: int, shape: Sequence[int], dtype: DType) -> ndarray:
        return make("random.integers", (*self._next(), least, most), (dtype.code, *shape))

    def permutation(self, length: int) -> ndarray:
        return make("random.permutation", self._next(), _host.lengths(length))
