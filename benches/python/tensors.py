"""Array jobs from a Python guest, with their data on the device, against their peers. Every result is checked.

usage: tensors.py WARPBOX DEVICE GUEST.wasm [networks | primitives | examples | gemm]...

On a GPU it needs CuPy, and for `networks` and `gemm` PyTorch. The CPU device gets small sizes, and NumPy.
"""

import json
import sys
import time
from typing import Any, NamedTuple

import peers
from timing import ON_GPU, Ask, Side, cell, guest, heading, race, row, settle, speedup


class Group(NamedTuple):
    jobs: list[tuple[str, str]]
    in_a_row: int
    flags: tuple[str, ...] = ()


GROUPS = {
    "networks": Group(
        [(job, one) for job in ("softmax", "layer_norm", "linear") for one in ("float16", "float32")], 20
    ),
    "primitives": Group(
        [(job, "float32") for job in ("sort", "cumsum", "gather", "scatter_add", "histogram")], 10
    ),
    "examples": Group([("kmeans", "float32"), ("group_by", "int64"), ("pca", "float32")], 1),
    # This variant keeps cuBLAS out.
    "gemm": Group([("gemm", "float16")], 10, ("--variant", "lean")),
}
TOLERANCES = {"float16": 5e-3, "float32": 1e-3}
"""As a share of a result's largest element. Long sums in float32 depend this much on their order."""


class WrongResults(Exception):
    pass


def check(got: list[list[Any]], wanted: list[list[Any]], dtype: str) -> None:
    for ours, theirs in zip(got, wanted, strict=True):
        room = TOLERANCES[dtype] * max(map(abs, theirs)) if isinstance(theirs[0], float) else 0
        if len(ours) != len(theirs) or not all(abs(a - b) <= room for a, b in zip(ours, theirs)):
            raise WrongResults(f"{ours[:4]} ... {ours[-1]}, and not {theirs[:4]} ... {theirs[-1]}")


def one_job(ask: Ask, job: str, dtype: str, count: int) -> None:
    ask(f"load {job} {dtype}")
    others = peers.peers(job, dtype)
    wanted = peers.digest(others[0].run())

    def ours() -> float:
        seconds, digest = ask(f"run {count}")
        check(json.loads(digest), wanted, dtype)
        return float(seconds) / count

    def theirs(peer: peers.Peer) -> Side:
        def side() -> float:
            peers.wait()
            start = time.perf_counter()
            for _ in range(count):
                results = peer.run()
            peers.wait()
            seconds = time.perf_counter() - start
            check(peers.digest(results), wanted, dtype)
            return seconds / count

        return side

    settle(ours)
    times, *rest = race(ours, *map(theirs, others))
    for peer, other in zip(others, rest):
        row(job, dtype, cell(times), f"{cell(other)}, {peer.name}", f"{speedup(times, other):.2f}×")


def main(component: str, *names: str) -> None:
    heading("Job", "Type", "Warpbox, ms a call", "Peer, ms a call", "Speed")
    has_failed = False
    for name in names or GROUPS:
        group = GROUPS[name]
        with guest(*group.flags, component, "jobs", *([] if ON_GPU else ["test"])) as ask:
            for job, dtype in group.jobs:
                try:
                    one_job(ask, job, dtype, group.in_a_row if ON_GPU else 1)
                except WrongResults as error:
                    row(job, dtype, f"wrong results: {error}", "", "")
                    has_failed = True
    sys.exit(has_failed)


if __name__ == "__main__":
    main(*sys.argv[3:])
