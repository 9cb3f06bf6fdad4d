"""Benchmarks of Python guests. The sides take turns, and every result is checked.

usage: run.py WARPBOX DEVICE arrays GUEST.wasm
       run.py WARPBOX DEVICE mul RUST.wasm NAME=GUEST.wasm[,ARGUMENT]...

`arrays` needs NumPy, and on a GPU SciPy and CuPy. The CPU device gets small sizes.
"""

import contextlib
import functools
import math
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from guest.formulas import FORMULAS
from timing import ON_GPU, Ask, Side, cell, guest, heading, race, row, settle, speedup

IN_A_ROW = 50 if ON_GPU else 2
SAMPLES = 16
TOLERANCE = 1e-9


@functools.cache
def units(n: int) -> Any:
    """SplitMix64 from seed 1, as in benches/workloads."""
    z = np.arange(1, 5 * n + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(1)
    z = (z ^ z >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ z >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return (((z ^ z >> np.uint64(31)) >> np.uint64(40)) / 2**24).reshape(5, n)


def make_inputs(name: str, n: int) -> list[Any]:
    u = units(n)
    if name == "black_scholes":
        return [10 + 90 * u[0], 10 + 90 * u[1], 0.25 + u[2], 0.1 * u[3], 0.1 + 0.4 * u[4]]
    if name == "haversine":
        return [3 * u[0] - 1.5, 6 * u[1] - 3]
    return [1e6 * u[0], 1e6 * u[0] * u[1], 500 * u[2]]


def sample(results: Sequence[Any]) -> list[float]:
    return [value for one in results for value in one.ravel()[:: max(one.size // SAMPLES, 1)].tolist()]


def check(got: Any, wanted: Any) -> None:
    if np.shape(got) != np.shape(wanted) or not np.allclose(got, wanted, TOLERANCE, TOLERANCE):
        sys.exit(f"wrong results: {got}, and not {wanted}")


def native(run: Callable[[], Sequence[Any]], wanted: list[float], count: int = 1, wait: Any = int) -> Side:
    def side() -> float:
        start = time.perf_counter()
        for _ in range(count):
            results = run()
        wait()
        seconds = time.perf_counter() - start
        check(sample(results), wanted)
        for result in results:
            if result.ndim:
                result.fill(math.nan)
        wait()
        return seconds / count

    return side


def gpu_baselines(name: str, inputs: list[Any], wanted: list[float], count: int) -> list[Side]:
    """CuPy as usually written, and one kernel."""
    import cupy
    from cupyx.scipy.special import erf

    resident = [cupy.asarray(values) for values in inputs]
    n = inputs[0].size
    kernel = cupy.RawKernel(Path(__file__).with_name("by_hand.cu").read_text(), name)
    is_sum = name == "crime_index"
    outputs = [cupy.empty(1 if is_sum else n) for _ in range(2 if name == "black_scholes" else 1)]
    blocks = 8 * cupy.cuda.Device().attributes["MultiProcessorCount"] if is_sum else math.ceil(n / 256)

    def by_hand() -> list[Any]:
        if is_sum:
            outputs[0].fill(0)
        kernel((blocks,), (256,), (np.int32(n), *resident, *outputs))
        return outputs

    runs = (lambda: FORMULAS[name](cupy, erf, *resident), by_hand)
    return [native(run, wanted, count, cupy.cuda.Device().synchronize) for run in runs]


def one_formula(name: str, ask: Ask, folder: Path) -> float:
    if ON_GPU:
        from scipy.special import erf
    else:
        erf = np.vectorize(math.erf)
    inputs = make_inputs(name, 1 << (24 if ON_GPU else 12))
    for place, values in enumerate(inputs):
        values.tofile(folder / f"input-{place}")
    ask(f"load {name} " + " ".join(f"input-{place}" for place in range(len(inputs))))
    results = FORMULAS[name](np, erf, *inputs)
    wanted = sample(results)

    def ours(line: str, count: int = 1) -> Side:
        def side() -> float:
            seconds, *got = map(float, ask(line))
            check(got, wanted)
            return seconds / count

        return side

    settle(ours("resident 1"), ours("compiled 1"))
    whole, numpy = race(ours("whole"), native(lambda: FORMULAS[name](np, erf, *inputs), wanted))
    ask("save")
    for place, result in enumerate(results):
        check(np.fromfile(folder / f"result-{place}"), result.ravel())
    row(name, "with transfers", cell(whole), f"{cell(numpy)}, NumPy", f"{speedup(whole, numpy):.1f}×")
    for label, verb, count in (
        ("resident, one call", "resident", 1),
        ("compiled, one call", "compiled", 1),
        ("compiled, one call after another", "again", 1),
        (f"resident, {IN_A_ROW} in a row", "resident", IN_A_ROW),
    ):
        baselines = gpu_baselines(name, inputs, wanted, count) if ON_GPU else []
        side = ours(f"{verb} {count}", count)
        if baselines and verb != "again":
            # The GPU takes a while to change from one process to another. So a call of ours that is not
            # counted comes before the kernel, which then follows another process's work, as ours does.
            times, by_cupy, _, by_hand = race(side, baselines[0], side, baselines[1])
            others = [by_cupy, by_hand]
        else:
            times, *others = race(side, *baselines)
        for other, whose in zip(others, ("CuPy", "one kernel")):
            row(name, label, cell(times), f"{cell(other)}, {whose}", f"{speedup(times, other):.2f}×")
        if not others:
            row(name, label, cell(times), "needs a GPU", "")
    return float(speedup(whole, numpy))


def arrays(component: str) -> None:
    heading("Formula", "Data", "Warpbox, ms a call", "Baseline, ms a call", "Speed")
    with tempfile.TemporaryDirectory() as folder, guest("--dir", f"{folder}::.", component, "arrays") as ask:
        speedups = [one_formula(name, ask, Path(folder)) for name in FORMULAS]
    row("median", "with transfers", "", "NumPy", f"{statistics.median(speedups):.1f}×")


def mul(rust: str, *others: str) -> None:
    guests = {"Rust": rust} | dict(pair.split("=", 1) for pair in others)
    commands = [command.split(",") for command in guests.values()]
    size = [] if ON_GPU else ["test"]
    heading("MUL from", "Data", "ms", "Rust, ms", "Speed")
    with contextlib.ExitStack() as stack:
        asks = [stack.enter_context(guest(path, "mul", "bench", *size, *more)) for path, *more in commands]

        def side(ask: Ask, line: str) -> Side:
            return lambda: float(ask(line)[0])

        for ask in asks:
            ask("whole")
        settle(*(side(ask, "scrubbed") for ask in asks))
        for line, label in (("whole", "with transfers"), ("scrubbed", "resident")):
            baseline, *rest = race(*(side(ask, line) for ask in asks))
            for name, times in zip(list(guests)[1:], rest):
                row(name, label, cell(times), cell(baseline), f"{speedup(times, baseline):.0%}")


if __name__ == "__main__":
    verbs: dict[str, Callable[..., None]] = {"arrays": arrays, "mul": mul}
    verbs[sys.argv[3]](*sys.argv[4:])
