"""What the benchmarks share. The first two arguments of each are the binary and the device."""

import contextlib
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator

WARPBOX, DEVICE = sys.argv[1:3]
ON_GPU = not DEVICE.startswith("cpu")
WARM_UPS = 1
ROUNDS = 10 if ON_GPU else 3
# Time for a few runs of the assembler, one after another.
SETTLING_SECONDS = 1.0
# Code is loaded only while no kernel runs.
PAUSE_SECONDS = 0.05

Ask = Callable[[str], list[str]]
Side = Callable[[], float]


@contextlib.contextmanager
def guest(*args: str) -> Iterator[Ask]:
    """Starts a guest, and gives the function that sends it a line and returns its answer's words."""
    command = [WARPBOX, "run", "--device", DEVICE]
    with subprocess.Popen(
        [*command, *args], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as child:

        def ask(line: str) -> list[str]:
            assert child.stdin and child.stdout
            print(line, file=child.stdin, flush=True)
            while (answer := child.stdout.readline()) == "ready\n":
                pass
            return answer.split() or sys.exit("the guest stopped; its own error is above")

        yield ask


def settle(*sides: Side) -> None:
    """Runs guests with pauses, while their lean variants are compiled and loaded in the background."""
    for side in sides:
        side()
    end = time.perf_counter() + SETTLING_SECONDS
    while time.perf_counter() < end:
        for side in sides:
            side()
        time.sleep(PAUSE_SECONDS)


def race(*sides: Side) -> list[list[float]]:
    rounds = [[side() for side in sides] for _ in range(WARM_UPS + ROUNDS)]
    return [list(times) for times in zip(*rounds[WARM_UPS:])]


def cell(times: list[float]) -> str:
    low, middle, high = (f"{1000 * seconds:.4g}" for seconds in statistics.quantiles(times, n=4))
    return f"{middle} ({low}–{high})"


def speedup(ours: list[float], theirs: list[float]) -> float:
    return statistics.median(theirs) / statistics.median(ours)


def row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def heading(*cells: str) -> None:
    row(*cells)
    print("|---" * len(cells) + "|")
