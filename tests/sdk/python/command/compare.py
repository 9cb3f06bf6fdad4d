"""Runs the cases that `../reference/record.py` wrote, and compares their results with NumPy's."""

import io
import json
import math
import random
import sys

import outcomes
import warpbox.numpy as np
from warpbox import nn


def fault(case):
    values = {"np": np, "nn": nn, "io": io, "json": json, "math": math, "random": random}
    values |= {"nan": math.nan, "inf": math.inf}
    for number, line in enumerate(case["lines"], 1):
        wanted = case["error"] if number == len(case["lines"]) else []
        try:
            exec(line, values)  # noqa: S102
        except Exception as error:  # noqa: BLE001
            if not wanted or not set(wanted) <= set(outcomes.error_names(np, error)):
                return f"line {number} raised {error!r}, and NumPy {wanted or 'nothing'}"
        else:
            if wanted:
                return f"line {number} did not raise {wanted}"
    for name, result in case["results"].items():
        try:
            found = outcomes.difference(
                outcomes.describe(np, values[name]), result["value"], result["tolerances"]
            )
            for show, text in zip((str, repr), result["texts"]):
                if not found and show(values[name]) != text:
                    found = f"it is shown as\n{show(values[name])}\nand not\n{text}"
        except Exception as error:  # noqa: BLE001
            found = f"reading it raised {error!r}"
        if found:
            return f"{name}: {found}"
    return None


total = 0
faults = 0
with open(sys.argv[1]) as file:
    for total, text in enumerate(file, 1):
        case = json.loads(text)
        if found := fault(case):
            faults += 1
            print(f"case {total}: {found}", *(line[:400] for line in case["lines"]), sep="\n    ", flush=True)
print(f"{total - faults} of {total} agree")
sys.exit(faults > 0)
