"""Tables of numbers in text files."""

import io
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from .._dtypes import DType
from .._errors import InvalidArgument, Lacking
from . import _host, _shapes, _storage
from ._array import ndarray
from ._sources import convert, held


def _rows(lines: Iterable[Any], skipped: int, comments: str | None, delimiter: str | None) -> Iterable[Any]:
    """The number and the fields of each line that has any."""
    for number, line in itertools.islice(enumerate(lines, 1), skipped, None):
        text = line.decode() if isinstance(line, bytes) else line
        if comments:
            text = text.partition(comments)[0]
        if text.strip():
            yield number, text.split(delimiter)


def _read_table(
    fname: Any,
    dtype: DType,
    parse: Callable[[str], float],
    comments: str | None,
    delimiter: str | None,
    skipped: int,
    *,
    usecols: Any = None,
    unpack: bool = False,
    ndmin: int = 0,
    encoding: str | None = None,
    max_rows: int | None = None,
) -> ndarray:
    columns = None if usecols is None else _host.integers(usecols)
    table: list[list[float]] = []
    with _storage.opened(fname, "r", encoding or "utf-8-sig") as lines:
        for number, fields in itertools.islice(_rows(lines, skipped, comments, delimiter), max_rows):
            try:
                chosen = fields if columns is None else [fields[column] for column in columns]
                row = list(map(parse, chosen))
            except (ValueError, IndexError) as error:
                raise InvalidArgument(f"line {number} is not a row of {dtype}: {error}") from None
            if table and len(row) != len(table[0]):
                raise InvalidArgument(
                    f"line {number} has {len(row)} columns, and the first had {len(table[0])}"
                )
            table.append(row)
    made = convert(table, dtype)
    if ndmin < 2:
        made = _shapes.with_axes(made.squeeze(), ndmin)
    elif not table:
        made = made.reshape(0, 1)
    return made.T if unpack else made


def loadtxt(
    fname: Any,
    dtype: Any = float,
    comments: str | None = "#",
    delimiter: str | None = None,
    *,
    skiprows: int = 0,
    **options: Any,
) -> ndarray:
    dtype = DType(dtype)
    parse = float if dtype.kind == "f" else int
    return _read_table(fname, dtype, parse, comments, delimiter, skiprows, **options)


def genfromtxt(
    fname: Any,
    dtype: Any = float,
    comments: str | None = "#",
    delimiter: str | None = None,
    skip_header: int = 0,
    *,
    filling_values: float = math.nan,
    **options: Any,
) -> ndarray:
    """As `loadtxt`, but a field that is not a number becomes `filling_values`."""
    if dtype is None or DType(dtype).kind != "f":
        raise Lacking("`genfromtxt` reads real numbers; for integers, use `loadtxt`")

    def parse(field: str) -> float:
        try:
            return float(field)
        except ValueError:
            return filling_values

    return _read_table(fname, DType(dtype), parse, comments, delimiter, skip_header, **options)


def savetxt(
    fname: Any,
    X: Any,
    fmt: str | Sequence[str] = "%.18e",
    delimiter: str = " ",
    newline: str = "\n",
    header: str = "",
    footer: str = "",
    comments: str = "# ",
) -> None:
    table = held(X)
    if table.ndim not in (1, 2):
        raise InvalidArgument(f"a table is a vector or a matrix, not an array of shape {table.shape}")
    if table.ndim == 1:
        table = table[:, None]
    if isinstance(fmt, str):
        fmt = [fmt] * table.shape[1] if fmt.count("%") == 1 else [fmt]
    pattern = delimiter.join(fmt)
    lines = [pattern % tuple(row) for row in table.tolist()]
    if header:
        lines.insert(0, comments + header.replace("\n", f"\n{comments}"))
    if footer:
        lines.append(comments + footer.replace("\n", f"\n{comments}"))
    text = "".join(line + newline for line in lines)
    with _storage.opened(fname, "w", "utf-8") as target:
        target.write(text if isinstance(target, io.TextIOBase) else text.encode())
