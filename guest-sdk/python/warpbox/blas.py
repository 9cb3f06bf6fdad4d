"""Matrix products on buffers. They run on cuBLAS where the host has it."""

from dataclasses import KW_ONLY, dataclass

from wit_world.imports import blas as _host

from ._buffer import Buffer, checked
from ._errors import call
from ._handles import unsigned

__all__ = ["Matrix", "gemm"]

_TYPES = {
    "float16": _host.NumberType.REAL16,
    "bfloat16": _host.NumberType.BFLOAT16,
    "float32": _host.NumberType.REAL32,
    "float64": _host.NumberType.REAL64,
}


@dataclass(frozen=True)
class Matrix:
    """A matrix, or a batch of them, stored row by row. Strides count elements, and by default leave no gaps."""

    data: Buffer
    _: KW_ONLY
    transposed: bool = False
    """Whether `data` holds the matrix column by column."""
    row_stride: int | None = None
    batch_stride: int | None = None
    """An input with 0 serves the whole batch."""

    def _lower(self, rows: int, columns: int) -> _host.Matrix:
        if self.transposed:
            rows, columns = columns, rows
        row = unsigned(columns if self.row_stride is None else self.row_stride, 64, "row_stride")
        batch = unsigned(rows * row if self.batch_stride is None else self.batch_stride, 64, "batch_stride")
        return _host.Matrix(self.data.raw, bool(self.transposed), row, batch)


def gemm(
    a: Buffer | Matrix,
    b: Buffer | Matrix,
    c: Buffer | Matrix,
    *,
    m: int,
    n: int,
    k: int,
    batches: int = 1,
    alpha: float = 1.0,
    beta: float = 0.0,
) -> None:
    """Queues `c = alpha * a @ b + beta * c`, where `a` is `m` by `k`, and `b` is `k` by `n`."""
    a, b, c = (one if isinstance(one, Matrix) else Matrix(one) for one in (a, b, c))
    names = [checked(one.data, "a matrix").dtype.name for one in (a, b, c)]
    if len(set(names)) > 1 or names[0] not in _TYPES:
        raise TypeError(f"the matrices must share one floating-point type, and are {', '.join(names)}")
    m, n, k, batches = (unsigned(size, 32, "each of m, n, k and batches") for size in (m, n, k, batches))
    product = _host.Product(_TYPES[names[0]], m, n, k, batches, float(alpha), float(beta))
    call(_host.gemm, product, a._lower(m, k), b._lower(k, n), c._lower(m, n))
