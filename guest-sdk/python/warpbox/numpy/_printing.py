"""Arrays as text, laid out as NumPy does by default."""

import math
import struct
from collections.abc import Iterator
from typing import Any

from wit_world.imports import arrays

from .. import _dtypes
from .._dtypes import DType
from .._errors import call
from . import _host
from ._value import Value

# NumPy's default `linewidth`, `precision`, `threshold` and `edgeitems`.
_WIDTH = 75
_DIGITS = 8
_MOST_SHOWN = 1000
_EDGE = 3


def plain(a: Value) -> str:
    return _scalar(a) if a.ndim == 0 else _Layout(a, "").text(1, _WIDTH)


def full(a: Value) -> str:
    if a.ndim == 0:
        return f"np.{_scalar(a)}_" if a.dtype is _dtypes.BOOL else f"np.{a.dtype}({_scalar(a)})"
    notes = [f"shape={a.shape}"] if a.size > _MOST_SHOWN or (a.size == 0 and a.ndim > 1) else []
    if a.size == 0 or a.dtype not in (_dtypes.FLOAT64, _dtypes.BOOL):
        notes.append(f"dtype={a.dtype}")
    text = "array(" + _Layout(a, ",").text(len("array(["), _WIDTH - 1)
    if not notes:
        return text + ")"
    end = ", ".join(notes) + ")"
    fits = len(text.rpartition("\n")[2]) + len(end) + 2 <= _WIDTH
    return text + (", " if fits else ",\n      ") + end


def _shortest(value: float, dtype: DType) -> float:
    """The number of fewest digits that stands for the same element."""
    if dtype is _dtypes.FLOAT32 and math.isfinite(value):
        for digits in range(9):
            short = float(f"{value:.{digits}e}")
            if abs(short) < 3.4028236e38 and struct.pack("f", short) == struct.pack("f", value):
                return short
    return value


def _scientific(value: float, most: int) -> tuple[str, str]:
    """The mantissa, with as few decimals as tell the value, and the exponent."""
    texts = (f"{value:#.{digits}e}" for digits in range(most + 1))
    text = next((text for text in texts if float(text) == value), f"{value:.{most}e}")
    mantissa, _, exponent = text.partition("e")
    return mantissa.rstrip("0"), exponent


def _scalar(a: Value) -> str:
    value = _shortest(a.item(), a.dtype)
    if a.dtype is _dtypes.FLOAT32 and 1e6 <= abs(value) < 1e16:
        mantissa, exponent = _scientific(value, _DIGITS)
        return f"{mantissa.rstrip('.')}e{exponent}"
    return str(value)


def _reals(values: list[float], dtype: DType) -> list[str]:
    """Texts that line up at the point."""
    finite = [value for value in values if math.isfinite(value)]
    shorts = [_shortest(value, dtype) for value in finite]
    sizes = [abs(value) for value in shorts if value]
    limit = 1e6 if dtype is _dtypes.FLOAT32 else 1e8
    if sizes and (max(sizes) >= limit or min(sizes) < 1e-4 or max(sizes) / min(sizes) > 1e3):
        parts = [_scientific(value, _DIGITS) for value in shorts]
        decimals = max(len(mantissa.partition(".")[2]) for mantissa, _ in parts)
        digits = max(len(exponent) for _, exponent in parts)
        pairs = (f"{value:#.{decimals}e}".split("e") for value in finite)
        texts = [f"{mantissa}e{int(exponent):+0{digits}}" for mantissa, exponent in pairs]
    else:
        rounded = (short if round(short, _DIGITS) == short else value for short, value in zip(shorts, finite))
        texts = [f"{value:.{_DIGITS}f}".rstrip("0") for value in rounded]
        decimals = max((len(text.partition(".")[2]) for text in texts), default=0)
        texts = [text + " " * (decimals - len(text.partition(".")[2])) for text in texts]
    rest = iter(texts)
    return [next(rest) if math.isfinite(value) else str(value) for value in values]


class _Layout:
    """Fetches only the elements that are shown."""

    def __init__(self, a: Value, comma: str) -> None:
        self.comma = comma
        self.is_cut = [a.size > _MOST_SHOWN and length > 2 * _EDGE for length in a.shape]
        raw = a.raw
        for axis in (axis for axis, is_cut in enumerate(self.is_cut) if is_cut):
            before = [_host.subscript(slice(None))] * axis
            ends = [
                call(raw.index, [*before, _host.subscript(end)])
                for end in (slice(_EDGE), slice(-_EDGE, None))
            ]
            raw = call(arrays.concatenate, ends, axis)
        shown = Value(raw)
        values: list[Any] = _dtypes.decode(shown.tobytes(), a.dtype)
        texts = _reals(values, a.dtype) if a.dtype.kind == "f" else list(map(str, values))
        width = len("False") if a.dtype is _dtypes.BOOL else max(map(len, texts), default=0)
        self.shape = shown.shape
        self.words: Iterator[str] = (text.rjust(width) for text in texts)

    def text(self, indent: int, width: int, axis: int = 0) -> str:
        """The next block, whose lines after the first start at `indent`, and end by `width`."""
        if 0 in self.shape:
            return "[]"
        below = len(self.shape) - axis - 1
        parts = [
            self.text(indent + 1, width - 1, axis + 1) if below else next(self.words)
            for _ in range(self.shape[axis])
        ]
        if self.is_cut[axis]:
            parts.insert(_EDGE, "...")
        if below:
            return "[" + (self.comma + "\n" * below + " " * indent).join(parts) + "]"
        lines = [""]
        for part in parts:
            if lines[-1] and indent + len(lines[-1]) + len(part) > width - 1:
                lines.append("")
            lines[-1] += f"{part}{self.comma} "
        last = lines.pop().removesuffix(f"{self.comma} ")
        return "[" + ("\n" + " " * indent).join([*map(str.rstrip, lines), last]) + "]"
