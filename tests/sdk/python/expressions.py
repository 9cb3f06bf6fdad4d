"""Makes random array programs, runs them on NumPy, and writes them with their results as JSON.

usage: expressions.py SEED COUNT FILE

`command/compare.py` runs the same lines in a guest. Where IEEE 754 fixes a result it must be the same, to
the sign of a zero. Any other gets a tolerance, and no later line uses it.
"""

import json
import math
import random
import sys
import warnings

import numpy as np

warnings.simplefilter("ignore", RuntimeWarning)
np.erf = lambda x: special(math.erf, x)
np.erfc = lambda x: special(math.erfc, x)

DTYPES = ["bool", "int32", "float32", "float64"]
EXACT = """negative positive absolute sign square reciprocal logical_not invert floor ceil trunc round rint sqrt
    isnan isinf isfinite"""
ROUGH = """cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan sinh cosh tanh erf erfc
    radians degrees"""
OPERATORS = "+ - * / + - * / // % & | ^ << >>"
COMPARISONS = "< <= > >= == !="
BINARY = "fmod logical_and logical_or logical_xor subtract true_divide isclose"
ERRORS = (IndexError, TypeError, OverflowError, ValueError)


def special(function, x):
    dtype = "float32" if np.asarray(x).dtype.name in ("bool", "float32") else "float64"
    return np.vectorize(function, otypes=[float])(x).astype(dtype)


class Unsuitable(Exception):
    """NumPy does not fix this line's result."""


class Program:
    def __init__(self, rng):
        self.rng = rng
        self.lines = []
        self.error = None
        self.values = {"np": np, "nan": math.nan, "inf": math.inf}
        self.usable = []
        self.tolerances = {}
        self.sides = [rng.choice([0, 1, 2, 3, 3, 5, 7, 7]) for _ in range(3)]
        if rng.random() < 0.1:
            self.sides = [rng.choice([1, 2]), rng.choice([3, 33]), rng.choice([67, 257])]

    def word(self, words):
        return self.rng.choice(words.split())

    def element(self, dtype):
        rng = self.rng
        if dtype == "bool":
            return rng.random() < 0.5
        if dtype == "int32":
            return (
                rng.choice([0, -1, 31, 32, 2**31 - 1, -(2**31)]) if rng.random() < 0.1 else rng.randint(-9, 9)
            )
        if rng.random() < 0.15:
            return rng.choice([math.nan, math.inf, -math.inf, 0.0, -0.0, 1.0, -1.0, 0.5, 2.5, 1e-7, 3e9])
        return round(rng.uniform(-4, 4), rng.randint(0, 6))

    def number(self):
        return f"({self.element(self.rng.choice(DTYPES))})"

    def pick(self):
        name = self.rng.choice(self.usable[-3:] + self.usable)
        return name, self.values[name]

    def operand(self):
        return self.number() if self.rng.random() < 0.3 else self.pick()[0]

    def pair(self):
        name, value = self.pick()
        # Beside a bool, NumPy's int64 would hold it.
        is_huge = value.dtype.kind != "b" and self.rng.random() < 0.02
        return self.rng.sample([name, str(2**40) if is_huge else self.operand()], 2)

    def axis(self, x):
        return self.rng.randint(-x.ndim, x.ndim - 1) if x.ndim and self.rng.random() < 0.95 else x.ndim + 1

    def key(self, x):
        rng = self.rng

        def item(length):
            bound = lambda: rng.choice(["", "", rng.randint(-length - 1, length + 1)])
            if rng.random() < 0.3:
                return str(rng.randint(-length, length - (rng.random() < 0.9) * bool(length)))
            return f"{bound()}:{bound()}:{rng.choice(['', '', 2, -1, -2, 3])}"

        items = [item(length) for length in x.shape[: rng.randint(0, x.ndim)]]
        if rng.random() < 0.3 or not items:
            items.insert(rng.randint(0, len(items)), self.word("None ..."))
        return ", ".join(items)

    def define(self, expression, scale=None):
        """`scale` is None for an exact result, and else what its error is relative to, beside itself."""
        name = f"t{len(self.lines)}"
        if not self.run(f"{name} = {expression}"):
            return
        value = self.values[name]
        relative = {"float16": 2e-3, "float32": 1e-5, "float64": 1e-13}.get(value.dtype.name, 0)
        if value.dtype.name == "float16":
            scale = scale or 0
        if value.dtype.name not in DTYPES:
            value = value.astype("float32" if value.dtype.kind == "f" else "int32")
        # Whether a reshape is a view depends on the order in memory.
        self.values[name] = value.copy() if value.base is None and not value.flags.c_contiguous else value
        is_exact = scale is None or relative == 0
        self.tolerances[name] = (0, 0) if is_exact else (relative, relative * scale + 1e-37)
        if is_exact:
            self.usable.append(name)

    def run(self, line):
        self.lines.append(line)
        try:
            exec(line, self.values)  # noqa: S102
        except ERRORS as error:
            if self.rng.random() < 0.8:
                self.lines.pop()
                raise Unsuitable from None
            self.error = [kind.__name__ for kind in ERRORS if isinstance(error, kind)]
        return self.error is None

    def evaluate(self, *expressions):
        return [np.asarray(eval(expression, self.values)) for expression in expressions]

    def avoid(self, has, *expressions):
        if any(value.dtype.kind == "f" and has(value).any() for value in self.evaluate(*expressions)):
            raise Unsuitable

    def avoid_negative_zeros(self, *expressions):
        self.avoid(lambda x: (x == 0) & np.signbit(x), *expressions)

    def size(self, *expressions):
        """Bounds the sum of any products of their finite elements."""
        magnitudes = [np.abs(value.astype(float)) for value in self.evaluate(*expressions)]
        bound = math.prod(float(x[np.isfinite(x)].sum()) for x in magnitudes)
        if bound > 1e18:
            raise Unsuitable
        return bound

    def source(self):
        rng = self.rng
        dtype = self.rng.choice(DTYPES + DTYPES[1:])
        shape = tuple(side if rng.random() < 0.8 else 1 for side in self.sides[rng.choice([0, 1, 1, 2, 3]) :])
        if rng.random() < 0.15:
            choices = [
                f"full({shape}, {self.element(dtype)}, '{dtype}')",
                f"ones({shape})",
                f"eye({self.sides[2]})",
            ]
            return self.define("np." + rng.choice([*choices, f"arange(-2, {self.sides[2] - 2})"]))
        values = [self.element(dtype) for _ in range(math.prod(shape))]
        return self.define(f"np.array({values}, np.{dtype}).reshape({shape}).copy()")

    def elementwise(self):
        rng = self.rng
        x, value = self.pick()
        a, b = self.pair()
        match rng.randrange(14):
            case 0 | 1:
                name = self.word(EXACT)
                # NumPy leaves the reciprocal of an integer 0 to the C compiler.
                if name == "reciprocal" and value.dtype.kind != "f" and not value.all():
                    raise Unsuitable
                self.define(f"np.{name}({x})")
            case 2 | 3:
                self.define(f"np.{self.word(ROUGH)}({x})", 0)
            case 4 | 5 | 6:
                self.define(f"{a} {self.word(OPERATORS)} {b}")
            case 7:
                self.define(f"{a} {self.word(COMPARISONS)} {b}")
            case 8:
                self.define(f"np.{self.word(BINARY)}({a}, {b})")
            case 9:
                # NumPy raises for a negative power of an integer only as it meets one, which is too late here.
                base, power = self.evaluate(a, b)
                is_whole = base.dtype.kind != "f" and power.dtype.kind == "i"
                if is_whole and (base.size == 0 or (b in self.usable and (power < 0).any())):
                    self.define(f"np.abs({x}) ** 3", 0)
                    return
                self.define(rng.choice([f"{a} ** {b}", f"np.arctan2({a}, {b})", f"np.hypot({a}, {b})"]), 0)
            case 10:
                self.avoid(np.isnan, x)
                self.define(rng.choice([f"np.signbit({x})", f"np.copysign({a}, {x})", f"-{x}", f"~{x}"]))
            case 11:
                self.avoid_negative_zeros(a, b, x)
                self.define(
                    rng.choice([f"np.minimum({a}, {b})", f"np.maximum({a}, {b})", f"np.clip({x}, -1, 2.5)"])
                )
            case 12:
                # NumPy wraps an integer that is too large here, and nowhere else.
                if str(2**40) in (a, b):
                    raise Unsuitable
                self.define(f"np.where({x}, {a}, {b})")
            case _:
                dtype = rng.choice(DTYPES)
                if dtype == "int32":
                    self.avoid(lambda real: ~(np.abs(real) < 2e9), x)
                self.define(f"{x}.astype(np.{dtype})")

    def reduction(self):
        rng = self.rng
        x, value = self.pick()
        name = self.word("sum prod mean var min max any all argmin argmax")
        axis = rng.choice([None, self.axis(value), self.axis(value), (self.axis(value), self.axis(value))])
        scale = None
        if name.startswith("arg") and isinstance(axis, tuple):
            raise Unsuitable
        if name in ("min", "max"):
            self.avoid_negative_zeros(x)
        elif name == "prod" and value.dtype.kind == "f":
            sizes = np.abs(value[np.isfinite(value) & (value != 0)])
            if np.abs(np.log10(sizes)).sum() > 30:
                raise Unsuitable
            scale = 0
        elif name in ("sum", "mean", "var"):
            scale = self.size(x, x) if name == "var" else self.size(x)
        call = rng.choice([f"np.{name}({x}, ", f"{x}.{name}("])
        self.define(f"{call}axis={axis}, keepdims={rng.random() < 0.3})", scale)

    def product(self):
        a, first = self.pick()
        b, value = self.pick()
        # With a single number, `dot` lets BLAS skip a product by 0, and a scalar has no `@`.
        if first.size == 1 or value.size == 1:
            self.avoid(lambda x: ~np.isfinite(x), a, b)
        if first.ndim == value.ndim == 0:
            raise Unsuitable
        turned = f"{b}.swapaxes(-1, -2)" if value.ndim > 1 else b
        self.define(
            self.rng.choice([f"{a} @ {b}", f"{a} @ {turned}", f"np.dot({a}, {turned})"]), self.size(a, b)
        )

    def arrangement(self):
        rng = self.rng
        x, value = self.pick()
        y, _ = self.pick()
        order = rng.sample(range(value.ndim), value.ndim)
        owner = x if value.base is None and value.ndim else f"{x}.copy()"
        views = [f"{x}[{self.key(value)}]"] * 5 + [f"{x}.T", f"{x}.transpose({order})", f"{x}.squeeze()"]
        views += [f"np.expand_dims({x}, {self.axis(value)})", f"{owner}.reshape(-1, {rng.randint(1, 3)})"]
        rows = [rng.randint(-3, 2) for _ in range(rng.randint(1, 3))]
        copies = [
            f"{x}.flatten()",
            f"np.broadcast_to({x}, {(2, *self.sides)}).copy()",
            f"np.stack([{x}, {y}], -1)",
        ]
        copies += [
            f"np.concatenate([{x}, {y}], {self.axis(value)})",
            f"{x}[{x} > 0].copy()",
            f"{x}[{rows}].copy()",
        ]
        if value.ndim == 0 or value.ndim > 4:
            raise Unsuitable
        self.define(rng.choice(views + copies))

    def assignment(self):
        rng = self.rng
        x, value = self.pick()
        y = self.operand()
        [given] = self.evaluate(y)
        if value.ndim == 0 or np.shares_memory(value, given):
            raise Unsuitable
        if value.dtype.name == "int32":
            self.avoid(lambda other: ~(np.abs(other) < 2e9), y)
        # Of a wrong shape and a wrong type, either may be reported.
        if value.dtype.kind != "f" and given.shape != value.shape[value.ndim - given.ndim :]:
            raise Unsuitable
        mask = f"{x} > {rng.randint(-1, 2)}"
        choices = [f"{x}[{self.key(value)}] = {y}", f"{x} {self.word(OPERATORS)}= {y}"] * 2
        choices.append(f"{x}[{mask}] *= 2")
        if given.ndim == 0:
            choices += [f"{x}[{mask}] = {y}"] * 2
        self.run(rng.choice(choices))

    def grow(self):
        for _ in range(self.rng.randint(2, 3)):
            self.source()
        steps = (
            [self.elementwise] * 5 + [self.reduction, self.arrangement, self.assignment] * 2 + [self.product]
        )
        length = len(self.lines) + self.rng.randint(2, 8)
        while len(self.lines) < length and self.error is None:
            try:
                self.rng.choice(steps)()
            except Unsuitable:
                continue

    def result(self, name):
        value = self.values[name]
        tolerance = self.tolerances[name]
        texts = []
        if name in self.usable and value.ndim:
            texts = [str(value), repr(value)]
        elif not any(tolerance):
            texts = [str(value)]
        return {
            "dtype": value.dtype.name,
            "shape": value.shape,
            "tolerance": tolerance,
            "texts": texts,
            "values": value.ravel().tolist(),
        }

    def case(self):
        # The last comes first, so that the lines before it are fused into it.
        results = {name: self.result(name) for name in reversed(self.tolerances)}
        return {"lines": self.lines, "error": self.error, "results": results}


def main():
    seed, count, path = sys.argv[1:]
    programs = [Program(random.Random(f"{seed} {number}")) for number in range(int(count))]
    for program in programs:
        program.grow()
    with open(path, "w") as file:
        json.dump([program.case() for program in programs], file)


main()
