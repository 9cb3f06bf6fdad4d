"""Times the jobs of `jobs.py` with `warpbox.numpy`.

`load JOB DTYPE` makes its inputs on the device. `run COUNT` runs it so many times and waits, and answers with the
seconds and the digest of the last results.
"""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

import jobs
import warpbox
import warpbox.numpy as np
from group_by import group_by
from kmeans import kmeans
from pca import pca
from warpbox import nn

FUNCTIONS: dict[str, Callable[..., Any]] = {
    "softmax": warpbox.compile(nn.softmax),
    "layer_norm": warpbox.compile(nn.layer_norm),
    "linear": warpbox.compile(lambda x, weight, bias: nn.gelu(x @ weight + bias)),
    "gemm": np.matmul,
    "kmeans": lambda points: kmeans(points, jobs.CLUSTERS),
    "group_by": group_by,
    "pca": lambda samples: pca(samples, jobs.COMPONENTS),
    **jobs.primitives(np),
}


def run(function: Callable[..., Any], inputs: list[Any], count: int) -> None:
    warpbox.synchronize()
    start = time.perf_counter()
    for _ in range(count):
        given = function(*inputs)
        results = given if isinstance(given, tuple) else (given,)
        np.evaluate(*results)
    warpbox.synchronize()
    seconds = time.perf_counter() - start
    print(seconds, json.dumps(jobs.digest(np, results), separators=(",", ":")))


def serve(is_small: bool) -> None:
    print("ready")
    for line in sys.stdin:
        verb, *words = line.split()
        if verb == "load":
            job, dtype = words
            inputs = jobs.inputs(np, job, dtype, is_small)
            np.evaluate(*inputs)
            print("done")
        else:
            run(FUNCTIONS[job], inputs, int(words[0]))
