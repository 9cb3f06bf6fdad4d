"""Arrays as text, laid out as NumPy does."""

import contextlib
import dataclasses
import math
from collections.abc import Iterator
from typing import Any

from .. import _dtypes
from .._dtypes import BFLOAT16, BOOL, FLOAT16, FLOAT32, FLOAT64, INT64, DType
from . import _state
from ._array import Base
from ._host import along
from ._joining import concatenate
from ._sources import convert, held


@dataclasses.dataclass(frozen=True)
class _Options:
    precision: int = 8
    threshold: float = 1000
    edgeitems: int = 3
    linewidth: int = 75
    suppress: bool = False

    def but(self, **changes: Any) -> _Options:
        return dataclasses.replace(
            self, **{name: value for name, value in changes.items() if value is not None}
        )


_options = _Options()
_POSITIONAL_BELOW = {FLOAT16: 1e3, BFLOAT16: 1e3, FLOAT32: 1e6}
"""Beyond this, a short type would show digits that it does not have."""


def get_printoptions() -> dict[str, Any]:
    return dataclasses.asdict(_options)


def set_printoptions(precision: int | None = None, **options: Any) -> None:
    global _options
    _options = _options.but(precision=precision, **options)


@contextlib.contextmanager
def printoptions(precision: int | None = None, **options: Any) -> Iterator[dict[str, Any]]:
    before = get_printoptions()
    set_printoptions(precision, **options)
    try:
        yield get_printoptions()
    finally:
        set_printoptions(**before)


def array2string(
    a: Any,
    max_line_width: int | None = None,
    precision: int | None = None,
    suppress_small: bool | None = None,
    separator: str = " ",
    *,
    threshold: int | None = None,
) -> str:
    options = _options.but(
        linewidth=max_line_width, precision=precision, suppress=suppress_small, threshold=threshold
    )
    return _Layout(held(a), separator, options).text(1, options.linewidth)


def plain(a: Base) -> str:
    if _state.is_tracing:
        return _unknown(a)
    return _scalar(a) if a.ndim == 0 else array2string(a)


def full(a: Base) -> str:
    if _state.is_tracing:
        return _unknown(a)
    if a._is_scalar:
        return f"np.{_scalar(a)}_" if a.dtype is BOOL else f"np.{a.dtype}({_scalar(a)})"
    notes = []
    if a.size > _options.threshold or (a.size == 0 and a.ndim > 1):
        notes.append(f"shape={a.shape}")
    if a.size == 0 or a.dtype not in (FLOAT64, INT64, BOOL):
        notes.append(f"dtype={a.dtype}")
    text = "array(" + _Layout(a, ", ", _options).text(len("array(["), _options.linewidth - 1)
    if not notes:
        return text + ")"
    end = ", ".join(notes) + ")"
    fits = len(text.rpartition("\n")[2]) + len(end) + 2 <= _options.linewidth
    return text + (", " if fits else ",\n      ") + end


def _unknown(a: Base) -> str:
    return f"<traced {a.dtype} of shape {a.shape}>"


def _stored(value: float, dtype: DType) -> float:
    stored: float = _dtypes.decode(_dtypes.encode([value], dtype)[0], dtype)[0]
    return stored


def _shortest(value: float, dtype: DType) -> float:
    """The number of fewest digits that stands for the same element."""
    if dtype in _POSITIONAL_BELOW and math.isfinite(value):
        for digits in range(9):
            short = float(f"{value:.{digits}e}")
            # The gap below a power of two is half of that above, so the nearest number may miss, and the next fit.
            beyond = float(
                f"{value + math.copysign(0.5, value) * 10.0 ** (_exponent(value) - digits):.{digits}e}"
            )
            for candidate in (short, beyond):
                if _stored(candidate, dtype) == value:
                    return candidate
    return value


def _exponent(value: float) -> int:
    return int(f"{value:.16e}".partition("e")[2])


def _scientific(short: float, value: float, most: int) -> tuple[str, str]:
    """The mantissa, with as few decimals as tell the value, and the exponent."""
    texts = (f"{short:#.{digits}e}" for digits in range(most + 1))
    text = next((text for text in texts if float(text) == short), f"{value:#.{most}e}")
    mantissa, _, exponent = text.partition("e")
    return mantissa.rstrip("0"), exponent


def _positional(short: float, value: float, most: int) -> str:
    texts = (f"{short:#.{digits}f}" for digits in range(most + 1))
    return next((text for text in texts if float(text) == short), f"{value:#.{most}f}").rstrip("0")


def _scalar(a: Base) -> str:
    value = a.item()
    short = _shortest(value, a.dtype)
    is_plain = value == 0 or not math.isfinite(value) or a.dtype not in _POSITIONAL_BELOW
    if is_plain or 1e-4 <= abs(value) < _POSITIONAL_BELOW[a.dtype]:
        return str(short)
    mantissa, exponent = _scientific(short, value, 9)
    return f"{mantissa.rstrip('.')}e{exponent}"


def _needs_exponents(values: list[float], dtype: DType, options: _Options) -> bool:
    sizes = [abs(value) for value in values if value]
    if not sizes:
        return False
    if max(sizes) >= _POSITIONAL_BELOW.get(dtype, 1e8):
        return True
    is_spread = min(sizes) < _stored(1e-4, dtype) or _stored(max(sizes) / min(sizes), dtype) > 1e3
    return is_spread and not options.suppress


def _reals(values: list[float], dtype: DType, options: _Options) -> list[str]:
    """Texts that line up at the point."""
    finite = [value for value in values if math.isfinite(value)]
    pairs = [(_shortest(value, dtype), value) for value in finite]
    if _needs_exponents(finite, dtype, options):
        parts = [_scientific(short, value, options.precision) for short, value in pairs]
        decimals = max(len(mantissa.partition(".")[2]) for mantissa, _ in parts)
        digits = max(len(exponent) for _, exponent in parts)
        texts = []
        for value, (mantissa, exponent) in zip(finite, parts):
            if len(mantissa.partition(".")[2]) < decimals:
                mantissa, exponent = f"{value:#.{decimals}e}".split("e")
            texts.append(f"{mantissa}e{int(exponent):+0{digits}}")
    else:
        texts = [_positional(short, value, options.precision) for short, value in pairs]
        decimals = max((len(text.partition(".")[2]) for text in texts), default=0)
        texts = [text + " " * (decimals - len(text.partition(".")[2])) for text in texts]
    rest = iter(texts)
    return [next(rest) if math.isfinite(value) else str(value) for value in values]


class _Layout:
    """Fetches only the elements that are shown."""

    def __init__(self, a: Base, separator: str, options: _Options) -> None:
        self.separator = separator
        self.edge = options.edgeitems
        self.is_cut = [a.size > options.threshold and length > 2 * self.edge for length in a.shape]
        shown = convert(a)
        for axis, is_cut in enumerate(self.is_cut):
            if is_cut:
                ends = slice(self.edge), slice(a.shape[axis] - self.edge, None)
                shown = concatenate([shown[along(axis, end)] for end in ends], axis)
        values: list[Any] = _dtypes.decode(shown.tobytes(), a.dtype)
        texts = _reals(values, a.dtype, options) if a.dtype.kind == "f" else list(map(str, values))
        width = len("False") if a.dtype is BOOL and a.ndim else max(map(len, texts), default=0)
        self.shape = shown.shape
        self.words: Iterator[str] = (text.rjust(width) for text in texts)

    def text(self, indent: int, width: int, axis: int = 0) -> str:
        """The next block, whose lines after the first start at `indent`, and end by `width`."""
        if not self.shape:
            return next(self.words)
        if 0 in self.shape:
            return "[]"
        below = len(self.shape) - axis - 1
        parts = [
            self.text(indent + 1, width - 1, axis + 1) if below else next(self.words)
            for _ in range(self.shape[axis])
        ]
        if self.is_cut[axis]:
            parts.insert(self.edge, "...")
        if below:
            return "[" + (self.separator.rstrip() + "\n" * below + " " * indent).join(parts) + "]"
        lines = [""]
        for part in parts:
            if lines[-1] and indent + len(lines[-1]) + len(part) > width - 1:
                lines.append("")
            lines[-1] += part + self.separator
        last = lines.pop().removesuffix(self.separator)
        return "[" + ("\n" + " " * indent).join([*map(str.rstrip, lines), last]) + "]"
