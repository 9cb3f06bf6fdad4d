"""Times a formula with `warpbox.numpy`.

`load NAME FILE...` reads its inputs. `whole` runs it from the guest's memory and back. `resident COUNT`
runs it so many times on the device, and waits. `compiled COUNT` does so through `warpbox.compile`, and
`again COUNT` straight after a call that is not timed. Each answers with its seconds and a sample of its
results, and `save` writes all of the last ones to files.
"""

import functools
import sys
import time
from array import array
from pathlib import Path
from typing import Any

import warpbox
import warpbox.numpy as np
from formulas import FORMULAS

SAMPLES = 16


def serve() -> None:
    results: list[Any] = []
    print("ready")
    for line in sys.stdin:
        verb, *words = line.split()
        if verb == "load":
            formula = functools.partial(FORMULAS[words[0]], np, np.erf)
            compiled = warpbox.compile(formula)
            inputs = [array("d", Path(name).read_bytes()) for name in words[1:]]
            resident = [np.asarray(values) for values in inputs]
        elif verb == "save":
            for place, result in enumerate(results):
                Path(f"result-{place}").write_bytes(result)
        else:
            results = []
            if verb == "again":
                compiled(*resident)
            warpbox.synchronize()
            start = time.perf_counter()
            for _ in range(int(words[0]) if words else 1):
                if verb in ("compiled", "again"):
                    results = list(compiled(*resident))
                else:
                    results = list(formula(*(map(np.asarray, inputs) if verb == "whole" else resident)))
                    np.evaluate(*results)
            if verb == "whole":
                results = [memoryview(result.ravel()) for result in results]
            warpbox.synchronize()
            seconds = time.perf_counter() - start
            flat = (result if verb == "whole" else result.ravel() for result in results)
            print(seconds, *(value for one in flat for value in one[:: max(len(one) // SAMPLES, 1)].tolist()))
            continue
        print("done")
