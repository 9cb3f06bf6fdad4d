"""A random array program, which runs on NumPy as it grows.

Where IEEE 754 fixes a result it must be the same, to the sign of a zero. Any other gets a tolerance, and no later
line uses it.
"""

import io
import json
import math
import random

import networks
import numpy as np
import outcomes

np.erf = lambda x: networks.special(math.erf, x)
np.erfc = lambda x: networks.special(math.erfc, x)

RELATIVE = {"float16": 2e-3, "float32": 1e-5, "float64": 1e-12}
SMALLEST = {"float16": 2e-7, "float32": 1e-37, "float64": 1e-300}
OF_SCALE = {"float16": 2e-6, "float32": 2e-6, "float64": 1e-13}
"""The error of a sum, as a share of its terms' sizes. Sums of float16 are kept in at least float32."""
MOST_ELEMENTS = 300_000


class Unsuitable(Exception):
    """NumPy does not fix this line's result."""


def namespace():
    modules = {"np": np, "nn": networks, "io": io, "json": json, "math": math, "random": random}
    return modules | {"nan": math.nan, "inf": math.inf}


def root(value):
    while getattr(value, "base", None) is not None:
        value = value.base
    return value


class Program:
    def __init__(self, rng):
        self.rng = rng
        self.lines = []
        self.error = []
        self.values = namespace()
        self.usable = []
        """The names of exact results."""
        self.tolerances = {}
        """For each result."""

    def evaluate(self, expression):
        try:
            return np.asarray(eval(expression, self.values))
        except outcomes.errors(np):
            raise Unsuitable from None

    def run(self, line, reference=None, may_raise=False):
        """`reference` is what NumPy runs, if not the line. If it raises, that may be how the program ends."""
        try:
            exec(reference or line, self.values)  # noqa: S102
        except outcomes.errors(np) as error:
            if not may_raise or self.rng.random() < 0.4:
                raise Unsuitable from None
            self.error = outcomes.error_names(np, error)
        self.lines.append(line)

    def define(self, expression, reference=None, may_raise=False, scale=None):
        """`scale` is None for an exact result, and else what its error is relative to, beside itself."""
        name = f"t{len(self.lines)}"
        self.run(f"{name} = {expression}", f"{name} = {reference or expression}", may_raise)
        if self.error:
            return None
        value = self.values[name]
        if not isinstance(value, np.ndarray | np.generic) or value.size > MOST_ELEMENTS or value.ndim > 6:
            self.lines.pop()
            raise Unsuitable
        # A result that is not a view is row-major in Warpbox, which decides whether a reshape of it is one.
        if value.ndim and not any(root(value) is root(self.values[other]) for other in self.usable):
            is_writable = value.flags.writeable
            self.values[name] = value.copy() if is_writable else value
        dtype = value.dtype.name
        if scale is None or dtype not in RELATIVE:
            self.tolerances[name] = {}
            self.usable.append(name)
        else:
            self.tolerances[name] = {dtype: (RELATIVE[dtype], OF_SCALE[dtype] * scale + SMALLEST[dtype])}
        return name

    def define_sum(self, expression, least_scale=0):
        """A result of many roundings. NumPy works it out in float64, since its own short sums are rougher than ours."""
        used = [name for name in self.usable if name in expression]
        wide = {name: self.values[name].astype(float) for name in used if self.values[name].dtype.kind == "f"}
        sizes = {
            name: abs(np.nan_to_num(self.values[name].astype(float), posinf=0, neginf=0)) for name in used
        }
        own = self.evaluate(expression)
        if own.dtype.kind != "f":
            self.define(expression)
            return
        try:
            precise = eval(expression, self.values | wide)
            bound = np.nan_to_num(eval(expression, self.values | sizes), posinf=np.inf)
        except outcomes.errors(np):
            raise Unsuitable from None
        scale = max(least_scale, float(np.max(bound, initial=0)))
        if scale > np.finfo(own.dtype).max / 2:
            raise Unsuitable
        name = self.define(expression, scale=scale)
        self.values[name] = precise.astype(own.dtype)

    def result(self, name):
        value = self.values[name]
        is_shown = name in self.usable and self.rng.random() < 0.3
        return {
            "value": outcomes.describe(np, value),
            "tolerances": self.tolerances[name],
            "texts": [str(value), repr(value)] if is_shown else [],
        }

    def case(self):
        # The last comes first, so that the lines before it are fused into it.
        results = {name: self.result(name) for name in reversed(self.tolerances)}
        return {"lines": self.lines, "error": self.error, "results": results}
