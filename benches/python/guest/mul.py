"""The workload MUL of benches/workloads, with the same inputs, kernels, launches and protocol."""

import math
import sys
import time
from array import array

import warpbox
from warpbox import Buffer, Module, Shape

PARTS = 16


def units(first: int, count: int) -> array[float]:
    """A kernel makes the inputs, since the interpreter would take minutes."""
    made = Buffer.zeros(count)
    Module.from_file("inputs.ptx").kernel("units").launch(Shape.covering(count), count, first, made)
    return made.toarray()


def serve(n: int) -> None:
    rows = n // PARTS
    module = Module.from_file("workloads.ptx")
    product = module.kernel("product_by_threads")
    copy_rows = module.kernel("copy_rows")
    parts = [units(part * rows * n, rows * n) for part in range(PARTS)]
    vector = units(n * n, n)
    sampled = [(part, part * (rows - 1) // (PARTS - 1)) for part in range(PARTS)]
    wanted = {
        part * rows + row: math.sumprod(parts[part][row * n : (row + 1) * n], vector) for part, row in sampled
    }
    print("ready")
    for line in sys.stdin:
        is_whole = line.strip() == "whole"
        if is_whole:
            matrix: list[Buffer] = []
            bands = [Buffer.zeros(rows) for _ in parts]
            z = Buffer.zeros(n)
        else:
            z.fill(math.nan)
        warpbox.synchronize()
        start = time.perf_counter()
        if is_whole:
            y = Buffer(vector)
        thin = Shape(math.ceil(rows / 64), 64)
        wide = Shape.covering(rows)
        for part, band in enumerate(bands):
            if is_whole:
                matrix.append(Buffer(parts[part]))
            product.launch(thin, rows, n, matrix[part], y, band)
            copy_rows.launch(wide, rows, part * rows, band, z)
        result = z.read() if is_whole else z
        warpbox.synchronize()
        seconds = time.perf_counter() - start
        for row, value in wanted.items():
            if not math.isclose(result[row], value, rel_tol=1e-4):
                sys.exit(f"z[{row}] is {result[row]}, not {value}")
        print(seconds)
