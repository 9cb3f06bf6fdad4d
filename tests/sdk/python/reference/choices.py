"""The random parts of a program's lines: types, numbers, operands, axes and keys."""

import math

import numpy as np
from program import Program, Unsuitable

INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
REALS = ["float16", "float32", "float64"]
DTYPES = ["bool", *INTEGERS, "int64", *REALS, *REALS, "float64"]
ODD_REALS = [math.nan, math.inf, -math.inf, 0.0, -0.0, 1.0, -1.0, 0.5, 2.5, 1e-7, 3e9]
LARGE_SHAPES = [
    (1, 1, 5003),
    (1, 1, 70_001),
    (1, 3, 4099),
    (1, 2, 33_000),
    (1, 4100, 3),
    (5, 40, 257),
    (1, 300, 129),
]


class Choices(Program):
    def __init__(self, rng):
        super().__init__(rng)
        self.sides = [rng.choice([0, 1, 2, 3, 3, 4, 5, 7, 7]) for _ in range(3)]
        chance = rng.random()
        if chance < 0.06:
            self.sides = list(rng.choice(LARGE_SHAPES))
        elif chance < 0.18:
            self.sides = [rng.choice([1, 2]), rng.choice([3, 33]), rng.choice([64, 67, 257])]

    def word(self, words):
        return self.rng.choice(words.split())

    def flag(self):
        return self.rng.random() < 0.4

    def element(self, dtype):
        rng = self.rng
        if dtype == "bool":
            return rng.random() < 0.5
        if dtype in INTEGERS:
            limits = np.iinfo(dtype)
            if rng.random() < 0.1:
                return rng.choice([limits.min, limits.max, limits.max // 3, limits.bits - 1, limits.bits])
            return rng.randint(max(limits.min, -9), 9)
        return rng.choice(ODD_REALS) if rng.random() < 0.12 else round(rng.uniform(-4, 4), rng.randint(0, 6))

    def noise(self, shape, dtype, spread=200):
        """An expression for a finite array that is too large to write out. Its reals are multiples of 1/64."""
        data = f"random.Random({self.rng.randrange(1000)}).randbytes({4 * math.prod(shape)})"
        whole = f"(np.frombuffer({data}, np.int32).reshape({tuple(shape)}) % {2 * spread} - {spread})"
        if dtype == "bool":
            return f"({whole} > 0)"
        return f"({whole} / 64).astype('{dtype}')" if dtype in REALS else f"{whole}.astype('{dtype}')"

    def integers(self, shape, least, most):
        """An expression for an array of integers between two bounds, which are included."""
        dtype = self.rng.choice(["int64", "int64", "int32", "uint32" if least >= 0 else "int64"])
        if math.prod(shape) > 40:
            return f"({self.noise(shape, 'int64', 1 << 20)} % {most - least + 1} + {least}).astype('{dtype}')"
        values = [self.rng.randint(least, most) for _ in range(math.prod(shape))]
        return f"np.array({values}, '{dtype}').reshape({tuple(shape)})"

    def number(self):
        return f"({self.element(self.rng.choice(['bool', 'int8', 'int8', 'int32', 'float64', 'float64']))})"

    def pick(self, least_axes=0, kinds="biuf"):
        """The name and the value of an exact result. The latest are the likeliest."""
        fit = [name for name in self.usable if self.values[name].ndim >= least_axes]
        fit = [name for name in fit if self.values[name].dtype.kind in kinds]
        if not fit:
            raise Unsuitable
        name = self.rng.choice(fit[-3:] + fit)
        return name, self.values[name]

    def operand(self):
        return self.number() if self.rng.random() < 0.3 else self.pick()[0]

    def pair(self):
        other = str(self.rng.choice([2**40, 2**63, 2**70])) if self.rng.random() < 0.02 else self.operand()
        return self.rng.sample([self.pick()[0], other], 2)

    def axis(self, x):
        return self.rng.randint(-x.ndim, x.ndim - 1) if x.ndim and self.rng.random() < 0.97 else x.ndim + 1

    def axes(self, x):
        several = tuple(self.rng.sample(range(x.ndim), self.rng.randint(0, x.ndim)))
        return self.rng.choice([None, self.axis(x), self.axis(x), several])

    def plain_item(self, length):
        rng = self.rng
        if rng.random() < 0.3:
            return str(rng.randint(-length, length - (rng.random() < 0.9) * bool(length)))
        start, stop = (rng.choice(["", "", rng.randint(-length - 1, length + 1)]) for _ in range(2))
        return f"{start}:{stop}:{rng.choice(['', '', 2, -1, -2, 3])}"

    def with_extras(self, items):
        if self.rng.random() < 0.3 or not items:
            items.insert(self.rng.randint(0, len(items)), self.word("None None ..."))
        return ", ".join(items)

    def plain_key(self, x):
        return self.with_extras(
            [self.plain_item(length) for length in x.shape[: self.rng.randint(0, x.ndim)]]
        )

    def array_key(self, x):
        """A key with a mask or with arrays of indices, among plain items. Now and then an index is out of range.

        NumPy does not check an empty mask, nor indices that are broadcast with empty ones, so those always fit.
        """
        rng = self.rng
        items = [self.plain_item(length) for length in x.shape[: rng.randint(1, x.ndim)]]
        first = rng.randrange(len(items))
        if rng.random() < 0.35:
            last = rng.randint(first + 1, len(items))
            items[first:last] = [self.noise(x.shape[first:last], "bool")]
            return self.with_extras(items) if x.size else ", ".join(items)
        count = rng.choice([0, 1, 2, 3, 5, 6000 if x.size > 4000 else 4])
        for axis in {first, rng.randrange(len(items))}:
            length = x.shape[axis]
            most = max(length - (rng.random() < 0.93), 0)
            shape = rng.choice([(count,), (count,), (2, min(count, 1)), (2, count)])
            items[axis] = self.integers(shape, rng.choice([0, -length]), most)
        return self.with_extras(items)

    def avoid(self, has, *expressions):
        """Gives up the line if a real element of these is one for which NumPy's answer depends on the machine."""
        for value in map(self.evaluate, expressions):
            if value.dtype.kind == "f" and has(value).any():
                raise Unsuitable

    def avoid_negative_zeros(self, *expressions):
        self.avoid(lambda x: (x == 0) & np.signbit(x), *expressions)

    def avoid_infinities(self, *expressions):
        self.avoid(np.isinf, *expressions)

    def need_finite(self, *expressions):
        self.avoid(lambda x: ~np.isfinite(x), *expressions)

    def need_to_fit(self, expression, dtype):
        """C leaves a real that an integer type cannot hold to the machine."""
        if dtype in INTEGERS:
            limits = np.iinfo(dtype)
            self.avoid(
                lambda x: ~((x.astype(float) >= limits.min) & (x.astype(float) < limits.max)), expression
            )

    def largest(self, expression):
        sizes = abs(self.evaluate(expression).astype(float))
        return float(sizes[np.isfinite(sizes)].max(initial=0))
