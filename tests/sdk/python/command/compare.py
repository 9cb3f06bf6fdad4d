"""Runs the cases that `../reference/record.py` wrote, and compares their results with NumPy's.

usage: compare FILE [compiled]
"""

import collections
import io
import json
import math
import random
import sys

import outcomes
import warpbox
import warpbox.numpy as np
from warpbox import nn

NAMES = {"np": np, "nn": nn, "io": io, "json": json, "math": math, "random": random}
NAMES |= {"nan": math.nan, "inf": math.inf}
counts = collections.Counter()


def run_lines(case, values):
    """Says what was wrong with the exception, if there was one or should have been."""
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
    return None


def run_compiled(case, values):
    """The arrays of a program's first two lines are the arguments of a function that has the others."""

    @warpbox.compile
    def rest(t0, t1):
        inner = NAMES | {"t0": t0.copy(), "t1": t1.copy()}
        exec("\n".join(case["lines"][2:]), inner)  # noqa: S102
        return {name: inner[name] for name in case["results"]}

    exec("\n".join(case["lines"][:2]), values)  # noqa: S102
    try:
        # Whatever the first call leaves behind must not show in the second.
        rest(values["t0"], values["t1"])
        values |= rest(values["t0"], values["t1"])
    except warpbox.Error as error:
        if error.details.get("kind") == "traced":
            return run_lines(case, values)
        return f"compiled, it raised {error!r}"
    counts["compiled"] += 1
    return None


def difference(value, result):
    try:
        if found := outcomes.difference(outcomes.describe(np, value), result["value"], result["tolerances"]):
            return found
        for show, text in zip((str, repr), result["texts"]):
            if show(value) != text:
                return f"it is shown as\n{show(value)}\nand not\n{text}"
    except warpbox.Error as error:
        return f"reading it raised {error!r}"
    return None


def fault(case, is_compiled):
    values = dict(NAMES)
    run = run_compiled if is_compiled and not case["error"] else run_lines
    if found := run(case, values):
        return found
    for name, result in case["results"].items():
        if found := difference(values[name], result):
            return f"{name}: {found}"
    return None


is_compiled = "compiled" in sys.argv[2:]
with open(sys.argv[1]) as file:
    for case in map(json.loads, file):
        counts["all"] += 1
        if found := fault(case, is_compiled):
            lines = (line[:400] for line in case["lines"])
            print(f"case {counts['all']}: {found}", *lines, sep="\n    ", flush=True)
        else:
            counts["right"] += 1
print(f"{counts['right']} of {counts['all']} agree")
if is_compiled and counts["compiled"] < counts["all"] / 2:
    sys.exit(f"only {counts['compiled']} could be compiled")
sys.exit(counts["right"] < counts["all"])
