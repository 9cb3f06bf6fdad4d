import { Buffer, arrays as np, scope } from "warpbox";
import { pattern, same, throws } from "./expect.js";

export function arrayBasics() {
  const a = np.arange(6).reshape([2, -1]);
  same([a.shape, a.dtype, a.size, a.ndim, `${a}`], [[2, 3], "float64", 6, 2, "NDArray<float64>[2, 3]"]);
  same(a.add([10, 20, 30]).mul(-1), [
    [-10, -21, -32],
    [-13, -24, -35],
  ]);
  same(a.slice(-1, [null, null, -2]), [5, 3]);
  same(a.slice("...", [-2], null).shape, [2, 2, 1]);
  same(a.transpose().slice([1, 2]), [[1, 4]]);
  same(a.with([[], 0], -0.5).with(a.gt(4), 9), [
    [-0.5, 1, 2],
    [-0.5, 4, 9],
  ]);
  same(
    [a.sum(0), a.max({ axis: -1, keepdims: true }), a.argmin(), a.sum([0, 1]) + 1],
    [[3, 5, 7], [[2], [5]], 0, 16],
  );
  same(
    [a.mean(1), a.add(1).prod(), a.min(), a.argmax(1), a.all(1), a.any()],
    [[1, 4], 720, 0, [2, 2], [false, true], true],
  );
  same(
    [a.matmul(a.transpose()), np.matmul([1, 1], a)],
    [
      [
        [5, 14],
        [14, 50],
      ],
      [3, 5, 7],
    ],
  );
  same(np.concatenate([a, [[7], [8]]], -1), [
    [0, 1, 2, 7],
    [3, 4, 5, 8],
  ]);
  same(np.clip(a, 1, 3.5).read(), Float64Array.of(1, 1, 2, 3, 3.5, 3.5));
  same(np.arange(1, -1, -0.5, "float32").read(), Float32Array.of(1, 0.5, 0, -0.5));
  same([np.ones(2, "int32").div(2).dtype, np.ones(2, "int32").add(1).dtype], ["float64", "int32"]);
  same([np.ones(2, "float32").mul(0.1).dtype, np.array([true]).dtype], ["float32", "bool"]);
  same(
    [np.array([256, 0.5, 0], "bool"), np.zeros([2, 0]), np.array([]).sum()],
    [[true, true, false], [[], []], 0],
  );
  same([np.full(1, -(2 ** 40)), np.array(3), np.divide(1, -0)], [[-(2 ** 40)], 3, -Infinity]);
  same(
    [a.reshape(-1, 1).shape, a.reshape(1, 2, 3).transpose(1, 0, 2).shape],
    [
      [6, 1],
      [2, 1, 3],
    ],
  );
  same(
    [[4, 9].map(np.sqrt), [1, 2, 3].reduce(np.add), np.array([-0.5, 2.9, true], "int32")],
    [[2, 3], 6, [0, 2, 1]],
  );

  for (const extra of [
    () => np.round(a, 2),
    () => np.maximum(a, 1, 2),
    () => a.sum(1, true),
    () => a.read(0, 1),
  ]) {
    throws(extra, TypeError, "at most");
  }
  throws(() => np.array([1, 2 ** 31], "int32"), RangeError, "element 1");
  throws(() => a.max(a), TypeError, "an axis");
  same(throws(() => a.slice(2), "invalid-argument").details.kind, "index");
  throws(() => a.add([1, 2]), "invalid-argument");
  throws(() => a + a, TypeError, "`add`");
  throws(() => a.add("1"), TypeError);
  throws(() => a.astype("f32"), TypeError, "float32");
  throws(() => a.sum({ keepDims: true }), TypeError, "keepdims");
  throws(() => np.array([[1], [2, 3]]), RangeError, "axis 1");
}

export function arrayTransfers() {
  const buffer = Buffer.from([1, 2], Int32Array);
  const snapshot = np.array(buffer);
  buffer.fill(0);
  same(snapshot.neg().toBuffer().read(), Int32Array.of(-1, -2));

  const length = (1 << 20) + 5;
  const back = np
    .array(pattern(new Float64Array(length)))
    .add(1)
    .read();
  same(back.length, length);
  for (let i = length - 1; i >= 0; i -= 4099) same(back[i], (i % 251) + 1);
}

const UNARY = [
  [(a) => a.neg(), (x) => -x],
  [np.abs, Math.abs],
  [np.floor, Math.floor],
  [np.sqrt, Math.sqrt],
  [np.exp, Math.exp],
  [np.log, Math.log],
  [np.sin, Math.sin],
  [np.arctan, Math.atan],
  [np.tanh, Math.tanh],
];
const BINARY = [
  [(a, b) => a.add(b), (x, y) => x + y],
  [(a, b) => a.sub(b), (x, y) => x - y],
  [(a, b) => a.mul(b), (x, y) => x * y],
  [(a, b) => a.div(b), (x, y) => x / y],
  [np.hypot, Math.hypot],
  [(a, b) => np.where(a.lt(b).or(a.ne(a)), a, b), (x, y) => (x < y || Number.isNaN(x) ? x : y)],
  [(a, b) => np.where(a.ge(b).and(a.eq(b).not()), 1.5, b), (x, y) => (x > y ? 1.5 : y)],
  [(a, b) => np.where(a.le(b), b, -2), (x, y) => (x <= y ? y : -2)],
];

/** Seeded expressions over a matrix, a row, a column and numbers, each against JavaScript's own arithmetic. */
export function arrayExpressions() {
  let state = 1;
  // The MINSTD generator.
  const random = () => {
    state = (state * 48271) % 2147483647;
    return state / 2147483647;
  };
  const pick = (list) => list[Math.floor(random() * list.length)];
  const number = () => (random() < 0.1 ? pick([NaN, Infinity, -Infinity, 0, 2, -1]) : 4 * random() - 2);

  for (let round = 0; round < 40; round++) {
    const rows = pick([0, 1, 3, 7]);
    const columns = pick([1, 5, 33]);
    const leaf = (height, width) => {
      const values = Float64Array.from({ length: height * width }, number);
      return [
        np.array(values).reshape([height, width]),
        (i, j) => values[(i % height) * width + (j % width)],
      ];
    };
    const grow = (depth) => {
      if (depth === 0) return leaf(pick([rows, 1]), pick([columns, 1]));
      const [a, f] = grow(depth - 1);
      if (random() < 0.4) {
        const [onGpu, onCpu] = pick(UNARY);
        return [onGpu(a), (i, j) => onCpu(f(i, j))];
      }
      const constant = number();
      const [onGpu, onCpu] = pick(BINARY);
      const [b, g] = random() < 0.3 ? [constant, () => constant] : grow(depth - 1);
      return [onGpu(a, b), (i, j) => onCpu(f(i, j), g(i, j))];
    };
    scope(() => {
      const [a, f] = grow(3);
      const actual = a.add(np.zeros([rows, columns])).read();
      same(actual.length, rows * columns);
      for (const [index, value] of actual.entries()) {
        const expected = f(Math.floor(index / columns), index % columns);
        const isClose =
          Number.isFinite(expected) && Math.abs(value - expected) <= 1e-9 * (1 + Math.abs(expected));
        if (!isClose) same([round, index, value], [round, index, expected]);
      }
    });
  }
  same(
    [np.array([-7, 7], "int32").mod(3), np.array([-2, 3]).pow(2)],
    [
      [-7 % 3, 7 % 3],
      [4, 9],
    ],
  );
}
