"""The kinds of line that a random program has. Each function adds one, or raises `Unsuitable`."""

import math

import numpy as np
from choices import DTYPES, INTEGERS, REALS, Choices
from program import Unsuitable

EXACT = """negative positive absolute sign square reciprocal logical_not invert bitwise_count floor ceil trunc round
    rint sqrt isnan isinf isfinite fabs nan_to_num"""
ROUGH = """cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh
    arctanh erf erfc radians degrees"""
OPERATORS = "+ - * / + - * / // % & | ^ << >>"
COMPARISONS = "< <= > >= == !="
BINARY = "fmod logical_and logical_or logical_xor subtract true_divide gcd nextafter heaviside"


def source(p):
    rng = p.rng
    dtype = rng.choice(DTYPES)
    shape = tuple(side if rng.random() < 0.85 else 1 for side in p.sides[rng.choice([0, 0, 1, 1, 2, 2, 3]) :])
    if rng.random() < 0.12:
        length = p.sides[2]
        made = [f"full({shape}, {p.element(dtype)}, '{dtype}')", f"ones({shape}, '{dtype}')"]
        made += [f"eye({min(length, 70)})", f"arange(-2, {length - 2})", f"linspace(-1, 2, {length})"]
        p.define(f"np.{rng.choice(made)}")
    elif math.prod(shape) < 400:
        values = [p.element(dtype) for _ in range(math.prod(shape))]
        p.define(f"np.array({values}, np.{dtype}).reshape({shape})")
    else:
        made = p.noise(shape, dtype, rng.choice([5, 200, 30_000]))
        if dtype in REALS and p.flag():
            made = f"np.where({p.noise(shape, 'int64')} == 7, {rng.choice(['nan', 'inf'])}, {made})"
        p.define(made)


def unary(p):
    x, value = p.pick()
    if p.flag():
        p.define(f"np.{p.word(ROUGH)}({x})", scale=0)
        return
    name = p.word(EXACT)
    # NumPy leaves the reciprocal of an integer 0 to the C compiler.
    if name == "reciprocal" and value.dtype.kind != "f" and not value.all():
        raise Unsuitable
    p.define(f"np.{name}({x})", may_raise=True)


def binary(p):
    a, b = p.pair()
    # Of a wrong shape and a wrong type, either may be reported.
    may_raise = p.evaluate(f"np.ndim({a}) * np.ndim({b})") == 0
    match p.rng.randrange(6):
        case 0 | 1 | 2:
            p.define(f"{a} {p.word(OPERATORS)} {b}", may_raise=may_raise)
        case 3:
            p.define(f"{a} {p.word(COMPARISONS)} {b}", may_raise=True)
        case 4:
            name = p.word(BINARY)
            if name == "nextafter":
                p.avoid_negative_zeros(a, b)
            p.define(f"np.{name}({a}, {b})")
        case _:
            function = p.word("power power arctan2 hypot logaddexp")
            # NumPy refuses a negative power of integers only if there are any.
            if function == "power" and p.evaluate(f"np.add({a}, {b})").size == 0:
                raise Unsuitable
            p.define(f"np.{function}({a}, {b})", scale=1000 if function == "logaddexp" else 0)


def choosing(p):
    x, _ = p.pick()
    a = p.operand()
    b = p.pick()[0]
    if p.flag():
        p.avoid(np.isnan, x)
        p.define(p.rng.choice([f"np.signbit({x})", f"np.copysign({a}, {x})", f"-{x}", f"~{x}"]))
    elif p.flag():
        # NumPy wraps an integer that is too large here, and nowhere else.
        p.evaluate(f"np.maximum({a}, {b})")
        p.define(f"np.where({x}, {a}, {b})")
    else:
        p.avoid_negative_zeros(a, b, x)
        lines = [f"np.{p.word('minimum maximum fmin fmax')}({a}, {b})", f"np.clip({x}, -1, 2.5)"]
        p.define(p.rng.choice([*lines, f"np.clip({x}, 1, 300)", f"np.clip({x}, {a}, {b})"]))


def conversion(p):
    x, value = p.pick()
    dtype = p.rng.choice(DTYPES)
    if p.rng.random() < 0.15 and "bool" not in (dtype, value.dtype.name):
        p.avoid(np.isnan, x)
        same_size = [one for one in INTEGERS if np.dtype(one).itemsize == value.itemsize]
        p.define(f"{x}.view(np.{p.rng.choice(same_size)}).copy()")
    else:
        p.need_to_fit(x, dtype)
        p.define(f"{x}.astype(np.{dtype})")


def in_bfloat16(p):
    operands = [f"np.asarray({p.pick()[0]}, 'float32')" for _ in range(2)]
    line = p.rng.choice(["{} + {}", "{} * {}", "{} / {}", "np.where({0} < {1}, {0}, {1})", "np.sqrt({})"])
    short = line.format(*(f"{one}.astype(np.bfloat16)" for one in operands))
    rounded = line.format(*(f"nn.to_bfloat16({one})" for one in operands))
    p.define(f"np.asarray({short}, 'float32')", f"nn.to_bfloat16({rounded})")


def need_safe_products(value):
    sizes = np.abs(value[np.isfinite(value) & (value != 0)].astype(float))
    if value.dtype.kind == "f" and np.abs(np.log10(sizes)).sum() > (4 if value.itemsize == 2 else 30):
        raise Unsuitable


def reduction(p):
    x, value = p.pick()
    name = p.word(
        "sum sum prod mean var std min max any all argmin argmax count_nonzero nansum nanmax linalg.norm"
    )
    axis = p.axis(value) if name.startswith("arg") and p.flag() else p.axes(value)
    line = f"np.{name}({x}, axis={axis}, keepdims={p.flag()})"
    if name in ("min", "max", "nanmax"):
        p.avoid_negative_zeros(x)
    if name == "prod":
        need_safe_products(np.asarray(value))
    if name in ("sum", "prod", "mean", "nansum", "linalg.norm"):
        p.define_sum(line)
    elif name in ("var", "std"):
        p.define_sum(line, p.largest(x) ** (2 if name == "var" else 1))
    else:
        p.define(line, may_raise=not isinstance(axis, tuple))


def scan(p):
    x, value = p.pick(1)
    axis = p.axis(value)
    match p.rng.randrange(5):
        case 0 | 1:
            p.define_sum(f"np.cumsum({x}, {p.rng.choice([axis, None])})")
        case 2:
            need_safe_products(value)
            p.define_sum(f"{x}.cumprod({axis})")
        case 3:
            p.avoid_negative_zeros(x)
            p.define(f"np.{p.word('minimum maximum')}.accumulate({x}, {axis})", may_raise=True)
        case _:
            function = p.word("bitwise_or bitwise_and bitwise_xor logical_xor")
            p.define(f"np.{function}.{p.word('reduce accumulate')}({x}, {axis})")


def sorting(p):
    x, value = p.pick(1)
    axis = p.axis(value)
    order = f"nn.stable_order({x}, {axis}, True)"
    kind = p.rng.randrange(6)
    if kind == 3:
        # A sort that need not be stable may put the two zeros, which are equal, in either order.
        p.avoid_negative_zeros(x)
    match kind:
        case 0 | 1:
            function = "argsort" if kind else "sort"
            p.define(f"np.{function}({x}, {p.rng.choice([axis, None])}, stable=True)", may_raise=True)
        case 2:
            p.define(f"np.argsort({x}, {axis}, descending=True)", order)
        case 3:
            p.define(f"np.sort({x}, {axis}, descending=True)", f"np.take_along_axis({x}, {order}, {axis})")
        case 4:
            k = min(p.rng.choice([1, 2, 5, 40]), value.shape[axis % value.ndim])
            p.define(f"nn.top_k({x}, {k}, {axis}, largest={p.flag()})[{p.rng.randrange(2)}]")
        case _:
            p.define(f"np.take_along_axis({x}, np.argsort({x}, {axis}, stable=True), {axis})")


def searching(p):
    x, value = p.pick(1)
    y, _ = p.pick()
    p.avoid_negative_zeros(x)
    lines = [
        f"np.unique({x}, True, True, True)[{p.rng.randrange(4)}]",
        f"np.unique({x}, equal_nan={p.flag()})",
        f"np.nonzero({x})[{p.rng.randrange(value.ndim)}]",
        f"np.argwhere({x} > 1)",
        f"np.searchsorted(np.sort({x}, None), {y}, '{p.word('left right')}')",
        f"np.isin({y}, {x}[..., :50])",
    ]
    p.define(p.rng.choice(lines))


def counting(p):
    x, value = p.pick(1)
    most = p.rng.choice([3, 300, 20_000])
    bins = p.integers((value.size,), 0, most)
    match p.rng.randrange(5):
        case 0:
            p.define(f"np.bincount({bins}, minlength={p.rng.choice([0, most + 5])})")
        case 1:
            p.define_sum(f"np.bincount({bins}, {x}.ravel()).astype(float)")
        case 2:
            p.define(f"np.histogram({x}.astype(float), {p.rng.choice([1, 7, 256, 5000])}, (-3, 4.5))[0]")
        case 3:
            p.define(f"np.histogram({x}.astype(float), [-100, -1, 0, 0.25, 3, 100])[0]")
        case _:
            p.need_finite(x)
            p.define(f"np.histogram({x}.astype('{p.word('float32 float64')}'), 12)[0]")


def quantile(p):
    x, value = p.pick(1, "iuf")
    p.avoid_infinities(x)
    p.avoid_negative_zeros(x)
    # NumPy subtracts neighbours in their own type, which may wrap or overflow.
    if value.size == 0 or p.largest(x) > 60:
        raise Unsuitable
    q = p.rng.choice([0, 0.25, 0.5, 1.0, [0.125, 0.75]])
    method = p.word("linear linear lower higher nearest midpoint")
    axis = p.axes(value)
    lines = [f"np.quantile({x}, {q}, {axis}, method='{method}')", f"np.median({x}, {axis})"]
    if axis == () or (q == 0 and value.dtype.kind != "f"):
        raise Unsuitable
    p.define(p.rng.choice(lines), scale=p.largest(x) * (1000 if value.itemsize == 2 else 1))


def product(p):
    a, first = p.pick(1)
    b, second = p.pick(1)
    # BLAS may skip a product by 0.
    p.need_finite(a, b)
    turned = f"{b}.swapaxes(-1, -2)" if second.ndim > 1 else b
    if first.size * second.size > 2e7 * max(first.shape[-1], 1) / 100:
        raise Unsuitable
    left = "abcdef"[: first.ndim]
    right = "".join(p.rng.choice([letter, letter, letter.upper()]) for letter in "abcdef"[: second.ndim])
    kept = "".join(p.rng.sample(sorted(set(left + right)), p.rng.randint(0, min(first.ndim, 2))))
    lines = [
        f"{a} @ {b}",
        f"{a} @ {turned}",
        f"{a} @ {turned}",
        f"np.dot({a}, {turned})",
        f"np.inner({a}, {b})",
    ]
    lines += [f"np.einsum('{left},{right}->{kept}', {a}, {b})", f"np.einsum('...i,...i', {a}, {b})"]
    lines.append(
        f"np.{p.word('convolve correlate')}({a}.ravel(), {b}.ravel()[:9], '{p.word('full same valid')}')"
    )
    p.define_sum(p.rng.choice(lines))


def matrices(p):
    """A product of the sizes that fill tiles, or just fail to, with operations before and after it."""
    rng = p.rng
    dtype = rng.choice(REALS)
    m, n, k = (rng.choice([1, 8, 16, 33, 64, 130]) for _ in range(3))
    a = p.define(p.noise((m, k), dtype, 60))
    b = p.define(p.noise((n, k), dtype, 60))
    line = rng.choice([f"{a} @ {b}.T", f"({a} * 2) @ {b}.T.copy()", f"np.maximum({a} @ {b}.T, 0) * 2"])
    p.define_sum(line)


def network(p):
    rng = p.rng
    dtype = rng.choice(REALS)
    # Short types round what one step hands to the next.
    scale = 2000 if dtype == "float16" else 10
    match rng.randrange(5):
        case 0:
            x, value = p.pick(1, "f")
            p.need_finite(x)
            p.define(f"nn.softmax({x}, {p.axis(value)})", scale=1)
        case 1:
            x, _ = p.pick(0, "f")
            p.need_finite(x)
            p.define(f"nn.gelu({x})", scale=1)
        case 2:
            shape = [max(side, 2) for side in p.sides[1:]]
            operands = ", ".join(p.noise(one, dtype) for one in (shape, shape[1:], shape[1:]))
            p.define(f"nn.layer_norm({operands})", scale=100)
        case 3:
            queries = rng.choice([1, 5, 33, 70])
            keys = queries + rng.choice([0, 0, 3, 64])
            width = rng.choice([3, 16, 64])
            batch = rng.choice([(), (2,), (2, 2)])
            operands = ", ".join(
                p.noise((*batch, tokens, width), dtype, 64) for tokens in (queries, keys, keys)
            )
            p.define(f"nn.attention({operands}, causal={p.flag()})", scale=scale)
        case _:
            count = rng.choice([1, 2, 2])
            groups = rng.choice([1, 1, 2])
            channels = rng.choice([1, 3, 8])
            x = p.noise((rng.randint(1, 2), groups * channels, *rng.choices([6, 9, 17], k=count)), dtype, 64)
            weight = p.noise(
                (groups * rng.choice([1, 5]), channels, *rng.choices([1, 2, 3], k=count)), dtype, 64
            )
            padding = [(rng.randint(0, 2), rng.randint(0, 2)) for _ in range(count)]
            steps = f"stride={rng.choices([1, 2], k=count)}, dilation={rng.choices([1, 2], k=count)}"
            p.define(f"nn.conv({x}, {weight}, padding={padding}, {steps}, groups={groups})", scale=scale)


def linear_algebra(p):
    """Of matrices that are well conditioned, and in forms that do not depend on the signs of vectors."""
    side = p.rng.choice([1, 2, 5, 12])
    dtype = p.word("float32 float64")
    noise = p.define(p.noise((*p.rng.choice([(), (2,)]), side, side), dtype, 60))
    a = p.define(f"{noise} + {noise}.mT + {4 * side} * np.eye({side}, dtype='{dtype}')")
    lines = [f"solve({a}, {noise})", f"inv({a})", f"det({a})", f"slogdet({a})[1]", f"cholesky({a})"]
    lines += [f"eigvalsh({a})", f"svdvals({noise}[..., 1:, :])", f"qr({a})[1].__abs__()", f"pinv({a})"]
    p.define(f"np.linalg.{p.rng.choice(lines)}", scale=100)


def view(p):
    rng = p.rng
    x, value = p.pick(1)
    axis = p.axis(value)
    if p.flag():
        p.define(f"{x}[{p.plain_key(value)}]", may_raise=True)
        return
    lines = [
        f"{x}.T",
        f"{x}.transpose({rng.sample(range(value.ndim), value.ndim)})",
        f"{x}.squeeze()",
        f"{x}.ravel()",
        f"{x}.reshape(-1, {rng.randint(1, 3)})",
        f"{x}.reshape({rng.sample(value.shape, value.ndim)})",
        f"np.expand_dims({x}, {axis})",
        f"np.flip({x}, {p.axes(value)})",
        f"np.moveaxis({x}, {axis}, 0)",
        f"np.broadcast_to({x}, {(2, *p.sides)})",
        f"{x}.diagonal({rng.randint(-2, 2)}, 0, -1)",
        f"np.lib.stride_tricks.sliding_window_view({x}, {rng.randint(1, 3)}, {axis})",
    ]
    p.define(rng.choice(lines), may_raise=True)


def gather(p):
    x, value = p.pick(1)
    p.define(f"{x}[{p.array_key(value)}]" if p.rng.random() < 0.85 else f"{x}[{x} > 0]", may_raise=True)


def rearrangement(p):
    rng = p.rng
    x, value = p.pick(1)
    y, _ = p.pick()
    axis = rng.randrange(value.ndim)
    widths = [(rng.randint(0, 4), rng.randint(0, 9)) for _ in value.shape]
    lines = [
        f"{x}.flatten()",
        f"np.stack([{x}, {y}], -1)",
        f"np.concatenate([{x}, {y}, {x}], {axis})",
        f"np.tile({x}, {rng.choices([0, 1, 2, 2, 3], k=rng.randint(1, 3))})",
        f"np.repeat({x}, {rng.randint(0, 3)}, {rng.choice([axis, None])})",
        f"np.repeat({x}, {p.integers(value.shape[axis : axis + 1], 0, 3)}, {axis})",
        f"np.roll({x}, {rng.randint(-9, 9)}, {rng.choice([axis, None])})",
        f"np.diff({x}, {rng.randint(1, 3)}, {axis})",
        f"np.pad({x}, {widths}, '{p.word('constant edge reflect symmetric wrap')}')",
        f"np.pad({x}, {widths}, constant_values=1)",
        f"np.{p.word('tril triu')}({x}[..., :300], {rng.randint(-2, 2)})",
        f"np.delete({x}, [0, -1], {axis})",
    ]
    p.define(rng.choice(lines))


def assignment(p):
    rng = p.rng
    x, value = p.pick(1)
    key = p.array_key(value) if p.flag() else p.plain_key(value)
    y = p.operand()
    if p.flag():
        y = p.noise(p.evaluate(f"{x}[{key}]").shape, rng.choice([value.dtype.name, "int8"]))
    elif p.flag():
        y = f"{x}[::-1][{key}]"
    p.need_to_fit(y, value.dtype.name)
    # A plain number, or a scalar, that does not fit may or may not raise, by how NumPy stores it.
    if p.evaluate(y).ndim == 0 and value.dtype.kind in "iu" and not 0 <= p.evaluate(y) < 100:
        raise Unsuitable
    # An array of bools alone lets one element be set to a sequence.
    if p.evaluate(y).ndim and p.evaluate(f"{x}[{key}]").ndim == 0:
        raise Unsuitable
    # NumPy does not always copy a value that overlaps its target.
    copied = f"({y}).copy()" if y.startswith("t") else y
    line = rng.choice([f"{x}[{key}] = {{}}"] * 2 + [f"{x} {p.word(OPERATORS)}= {{}}", f"{x}[{key}] += {{}}"])
    may_raise = value.flags.writeable and p.evaluate(y).ndim == 0 and "] =" in line
    p.run(line.format(y), line.format(copied), may_raise)


def scatter(p):
    """`add.at` and its kin. Reals are small multiples of 1/64, so that their sums are exact in any order."""
    dtype = p.rng.choice([*INTEGERS, "bool", "float32", "float64"])
    x = p.define(p.noise([max(side, 1) for side in p.sides[p.rng.randrange(3) :]], dtype))
    key = p.array_key(p.values[x])
    functions = "add add subtract minimum maximum"
    if dtype not in REALS:
        functions += " multiply bitwise_and bitwise_or bitwise_xor"
    values = p.noise(p.evaluate(f"{x}[{key}]").shape, dtype, 20) if p.rng.random() < 0.7 else f"np.{dtype}(3)"
    p.run(f"np.{p.word(functions)}.at({x}, np.s_[{key}], {values})")


STEPS = [unary, binary, binary, choosing, conversion, reduction, view, gather, rearrangement, assignment] * 3
STEPS += [scan, sorting, searching, counting, product, assignment, view] * 2
STEPS += [source, in_bfloat16, quantile, matrices, network, linear_algebra, scatter]


def grown(rng):
    program = Choices(rng)
    for _ in range(rng.randint(2, 3)):
        source(program)
    length = len(program.lines) + rng.randint(2, 8)
    while len(program.lines) < length and not program.error:
        try:
            rng.choice(STEPS)(program)
        except Unsuitable:
            continue
    return program
