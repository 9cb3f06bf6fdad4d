// JavaScript's numbers and BigInts do not wrap, and a twin's integers do. Callers must not be able to tell.

import { arrays as np, compile, offload } from "warpbox";
import { same } from "./expect.js";

const total = (values, zero = 0) => values.reduce((a, b) => a + b, zero);

/** Checks the answer in each mode, and whether the twin could give it alone. */
function gives(expected, isByTwin, { cpu, twin, args, options }) {
  for (const mode of ["cpu", "gpu", "check", "auto"]) {
    let calls = 0;
    const counted = (...args) => {
      calls++;
      return cpu(...args);
    };
    same([mode, offload(counted, twin, { ...options, mode })(...args)], [mode, expected]);
    if (mode === "gpu") same(calls, isByTwin ? 0 : 1);
  }
}

export function wrappingTwins() {
  const squares = { cpu: (x) => total([...x].map((it) => it * it)), twin: (x) => x.mul(x).sum() };
  gives(25, true, { ...squares, args: [Int32Array.of(3, -4)] });
  gives(2 ** 32 + 1, false, { ...squares, args: [Int32Array.of(65536, 1)] });
  gives(400, false, { ...squares, args: [Uint8Array.of(20)] });
  // With no costs yet, the host chooses the GPU for an argument that is there.
  gives(2 ** 32, false, { ...squares, args: [np.array([65536], "int32")] });
  const compiled = { ...squares, twin: compile(squares.twin) };
  gives(9, true, { ...compiled, args: [Int32Array.of(3)] });
  gives(2 ** 32, false, { ...compiled, args: [Int32Array.of(65536)] });

  const roots = { cpu: (x) => total([...x].map(Math.sqrt)), twin: compile((x) => np.sqrt(x).sum()) };
  gives(15 * 4369, true, { ...roots, args: [new Uint8Array(4369).fill(225)] });

  const sum = { cpu: (x) => total(x), twin: (x) => x.sum() };
  gives(2 ** 32 - 2, true, { ...sum, args: [Int32Array.of(2 ** 31 - 1, 2 ** 31 - 1)] });
  const product = { cpu: (x) => x.reduce((a, b) => a * b), twin: (x) => x.prod() };
  gives(2 ** 60, true, { ...product, args: [Int32Array.of(2 ** 30, 2 ** 30)] });
  gives(2 ** 90, false, { ...product, args: [new Int32Array(3).fill(2 ** 30)] });
  gives(2 ** 90, false, { ...product, args: [new Uint32Array(3).fill(2 ** 30)] });

  const one = (cpu, twin, x) => ({ cpu: (x) => cpu(x[0]), twin: (x) => twin(x.slice(0)), args: [x] });
  gives(
    NaN,
    false,
    one(
      (x) => x % 0,
      (x) => x.mod(0),
      Int32Array.of(1),
    ),
  );
  gives(
    -1,
    false,
    one(
      (x) => x - 1,
      (x) => x.sub(1),
      Uint32Array.of(0),
    ),
  );
  gives(
    301,
    false,
    one(
      (x) => x + 300,
      (x) => x.add(300),
      Uint8Array.of(1),
    ),
  );
  gives(
    256,
    false,
    one(
      (x) => x << 8,
      (x) => np.leftShift(x, 8),
      Uint8Array.of(1),
    ),
  );
  gives(
    2,
    false,
    one(
      (x) => (x > 0) + (x > 1),
      (x) => x.gt(0).add(x.gt(1)),
      Float64Array.of(2),
    ),
  );
  gives(
    5,
    false,
    one(
      (x) => x | 0,
      (x) => x.astype("int32"),
      Float64Array.of(2 ** 32 + 5),
    ),
  );
  const hash = one(
    (x) => Math.imul(x, 65537),
    (x) => x.mul(65537),
    Int32Array.of(65536),
  );
  gives(65536, true, { ...hash, options: { wraps: true } });
}

export function bigIntTwins() {
  const squares = {
    cpu: (x) =>
      total(
        [...x].map((it) => it * it),
        0n,
      ),
    twin: (x) => x.mul(x).sum(),
  };
  gives(25n, true, { ...squares, args: [BigInt64Array.of(3n, -4n)] });
  gives(2n ** 62n + 1n, true, { ...squares, args: [[2n ** 31n, 1n]] });
  gives(2n ** 64n, false, { ...squares, args: [[2n ** 32n]] });
  gives(2n ** 64n, false, { ...squares, args: [BigUint64Array.of(2n ** 32n)] });
  gives(2n ** 140n, false, { ...squares, args: [[2n ** 70n]] });

  const compiled = { ...squares, twin: compile(squares.twin) };
  gives(9n, true, { ...compiled, args: [[3n]] });
  gives(2n ** 64n, false, { ...compiled, args: [[2n ** 32n]] });
  const shifted = { cpu: (x) => x.map((it) => it << 62n), twin: (x) => np.leftShift(x, 62n) };
  gives([2n ** 64n], false, { ...shifted, args: [[4n]] });

  const halves = { cpu: (x) => x.map((it) => it / 2n), twin: (x) => x.div(2n) };
  gives([-3n, 2n ** 60n + 1n], true, { ...halves, args: [[-7n, 2n ** 61n + 3n]] });

  // Where the function has no BigInts, a twin's counts and indices are numbers.
  const running = (x) => x.map((_, index) => total(x.slice(0, index + 1)));
  const sums = { cpu: running, twin: (x) => x.cumsum() };
  gives(Int32Array.of(1, 3), true, { ...sums, args: [Int32Array.of(1, 2)] });
  gives(Int32Array.of(2 ** 30, -(2 ** 31)), false, { ...sums, args: [Int32Array.of(2 ** 30, 2 ** 30)] });
  const order = { cpu: (x) => [...x.keys()].sort((a, b) => x[a] - x[b]), twin: (x) => np.argsort(x) };
  gives([1, 0], true, { ...order, args: [[5, 4]] });
  const widen = { cpu: (x) => BigInt64Array.from(x, BigInt), twin: (x) => x.astype("int64") };
  gives(BigInt64Array.of(7n), true, { ...widen, args: [Int32Array.of(7)], options: { bigint: true } });

  // A twin may assign to its arguments, and the caller's do not change.
  const x = np.array([1, 2]);
  const zeroFirst = (x) => {
    x.set(0, 0);
    return x.sum();
  };
  gives(2, true, { cpu: (x) => x[1], twin: zeroFirst, args: [x] });
  same(x, [1, 2]);
}

/** It runs with few handles, so it fails if a call keeps one. */
export function steadyTwins() {
  const twin = (x) => x.add(Int32Array.of(1)).mul(x).sum();
  const cpu = ([x]) => (x + 1) * x;
  const all = [twin, compile(twin), compile((x) => twin(x.astype("float64")))].map((it) =>
    offload(cpu, it, { mode: "gpu" }),
  );
  for (let round = 0; round < 60; round++) {
    const x = round % 2 === 0 ? round : round << 20;
    for (const offloaded of all) same(offloaded(Int32Array.of(x)), (x + 1) * x);
  }
}
