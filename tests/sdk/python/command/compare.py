"""Runs the programs that `../expressions.py` wrote, and compares their results with NumPy's."""

import builtins
import json
import math
import sys

import warpbox.numpy as np


def is_close(got, wanted, relative, absolute):
    if isinstance(wanted, float) and math.isnan(wanted):
        return math.isnan(got)
    if relative and math.isfinite(wanted):
        return abs(got - wanted) <= absolute + relative * abs(wanted)
    return type(got) is type(wanted) and got == wanted and math.copysign(1, got) == math.copysign(1, wanted)


def difference(got, wanted):
    if (got.dtype, list(got.shape)) != (wanted["dtype"], wanted["shape"]):
        return f"{got.dtype} {got.shape}, not {wanted['dtype']} {wanted['shape']}"
    for place, pair in enumerate(zip(got.ravel().tolist(), wanted["values"], strict=True)):
        if not is_close(*pair, *wanted["tolerance"]):
            return f"{pair[0]} at {place}, not {pair[1]}"
    for show, text in zip((str, repr), wanted["texts"]):
        if show(got) != text:
            return f"shown as\n{show(got)}\nand not\n{text}"
    return None


def fault(case):
    values = {"np": np, "nan": math.nan, "inf": math.inf}
    for line in case["lines"]:
        errors = case["error"] if line is case["lines"][-1] else None
        try:
            exec(line, values)  # noqa: S102
        except Exception as error:  # noqa: BLE001
            if not (errors and all(isinstance(error, getattr(builtins, name)) for name in errors)):
                return f"`{line[:80]}` raised {error!r}, and NumPy {errors}"
        else:
            if errors:
                return f"`{line[:80]}` did not raise {errors}"
    for name, wanted in case["results"].items():
        if found := difference(values[name], wanted):
            return f"{name} is {found}"
    return None


with open(sys.argv[1]) as file:
    cases = json.load(file)
faults = 0
for number, case in enumerate(cases):
    if found := fault(case):
        faults += 1
        print(f"case {number}: {found}", *(line[:400] for line in case["lines"]), sep="\n    ", flush=True)
print(f"{len(cases) - faults} of {len(cases)} agree")
sys.exit(faults > 0)
