// These run in each mode that WARPBOX_OFFLOAD can name, and must not be able to tell which.

import { Buffer, arrays as np, env, offload } from "warpbox";
import { same, throws } from "./expect.js";
import { kernel } from "./launches.js";

const doubling = (options) =>
  offload(
    (x) => x.map((it) => 2 * it),
    (x) => x.mul(2),
    options,
  );

export async function callers() {
  const twice = doubling();
  const total = offload(
    (x) => x.reduce((a, b) => a + b, 0),
    (x) => x.sum(),
  );
  for (let round = 0; round < 20; round++)
    same(total(twice(twice(Float64Array.of(1, round)))), 4 + 4 * round);
  same(
    [twice([1, 2]), twice(Int32Array.of(3)), twice(Float32Array.of())],
    [[2, 4], Int32Array.of(6), Float32Array.of()],
  );

  const y = await twice(Float64Array.of(1, 2, 3));
  same(
    [y instanceof Float64Array, y.length, y[1], y[3], 2 in y, Math.max(...y)],
    [true, 3, 4, undefined, true, 6],
  );
  same([JSON.stringify(y), y.subarray(1), `${y}`], ['{"0":2,"1":4,"2":6}', Float64Array.of(4, 6), "2,4,6"]);
  y[0] = 10;
  same([total(y), Buffer.from(twice(y)).at(0), np.array(twice(y)).sum()], [20, 20, 40]);

  const split = offload(
    (x, limit) => ({
      parts: [x.map((it) => Math.min(it, limit)), x.slice()],
      any: x.some((it) => it > limit),
    }),
    (x, limit) => ({ parts: [np.minimum(x, limit), x], any: x.gt(limit).any() }),
  );
  const input = twice(Float64Array.of(1, 5));
  same(split(input, 3), { parts: [Float64Array.of(2, 3), Float64Array.of(2, 10)], any: true });
  same(input, Float64Array.of(2, 10));

  const scaled = offload((x, offset) => x.map((it) => 2 * it + offset), kernel("scaled"));
  same(scaled(twice(Float32Array.of(1, 2)), 0.5), Float32Array.of(4.5, 8.5));
  const invert = offload((x) => x.map((it) => 255 - it), kernel("invert"));
  same(invert(Uint8Array.of(0, 200)), Uint8Array.of(255, 55));
  same(ArrayBuffer.isView(doubling({ lazy: false })(Int32Array.of(1))), true);

  const ran = new Set();
  const spy = offload(
    (x) => {
      ran.add("cpu");
      return x.slice();
    },
    (x) => {
      ran.add("gpu");
      return x;
    },
  );
  spy([1]);
  const mode = env.WARPBOX_OFFLOAD;
  same(mode === "auto" ? ran.size : [...ran].sort(), { auto: 1, check: ["cpu", "gpu"] }[mode] ?? [mode]);
}

export function mismatches() {
  const checked = (twin, tolerance) =>
    offload((x) => x.slice(), twin, { mode: "check", name: "copy", tolerance });
  const x = Float64Array.of(1, NaN, 3);
  for (const twin of [
    (x) => x.with([2], 3.001),
    (x) => x.slice([1]),
    (x) => x.astype("float32"),
    (x) => [x],
    () => {},
  ]) {
    same(throws(() => checked(twin)(x), "other", "copy").details.kind, "mismatch");
  }
  same(checked((x) => x.add(0.001), { absolute: 0.01 })(x), x);
  throws(() => doubling({ mode: "fast" }), TypeError, "auto, cpu, gpu, check");
  throws(() => offload(Math.abs, 1), TypeError, "twin");
}

/** The test counts the warnings. */
export function failingTwins() {
  const scaled = kernel("scaled");
  const twins = {
    throwing() {
      throw new RangeError("no such thing");
    },
    refused: (x) => x.slice(1000),
    faulting(x) {
      const y = Buffer.zeroed(1, Float32Array);
      scaled.launch({ threads: 3 }, [3, x, 0, y]);
      return y;
    },
  };
  const failures = { throwing: RangeError, refused: "invalid-argument", faulting: "kernel-fault" };
  // With no costs yet, the host chooses the GPU for an argument that is there.
  const x = np.array([1, 2, 3], "float32");
  for (const [name, twin] of Object.entries(twins)) {
    let calls = 0;
    const total = (values) => {
      calls++;
      return values.reduce((a, b) => a + b, 0);
    };
    const offloaded = offload(total, twin, { name });
    for (let round = 0; round < 5; round++) same(offloaded(x), 6);
    same(calls, 5);
    for (const mode of ["gpu", "check"]) {
      throws(() => offload(total, twin, { mode, lazy: false })(x), failures[name]);
    }
  }
}

/** Its totals show that only the ends of the chain cross. */
export function residence() {
  const twice = doubling({ mode: "gpu" });
  same(twice(twice(twice(new Float64Array(1000).fill(1))))[999], 8);
}

/** Results that nobody reads add up to more than the quota. */
export function abandonment() {
  const grow = offload(
    () => {},
    (x) => np.full(1 << 17, x),
    { mode: "gpu" },
  );
  const results = Array.from({ length: 24 }, (_, round) => grow(round));
  same([results[0][5], results[23][5]], [0, 23]);
}
