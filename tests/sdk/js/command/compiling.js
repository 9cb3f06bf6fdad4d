import { arrays as np, compile, scope } from "warpbox";
import { same, throws } from "./expect.js";

export function compiledTraces() {
  let runs = 0;
  const offsets = np.array([10, 20]);
  const scaled = compile((x, factor) => {
    runs++;
    return x.mul(factor).add(offsets);
  });
  // A trace outlives the scope of the call that made it.
  same(
    scope(() => scaled(np.array([1, 2]), 2).toArray()),
    [12, 24],
  );
  same([scaled(np.flip([3, 4]), 2), scaled(Float64Array.of(0, 1), 2), runs], [[18, 26], [10, 22], 1]);
  same([scaled(np.ones(1), 2), scaled(np.ones(1), 3), runs], [[12, 22], [13, 23], 3]);
  same([scaled(np.ones(1, "int8"), 3), runs], [[13, 23], 4]);

  const twice = compile((x) => scaled(scaled(x, 2), 2));
  same([twice(np.array([1, 2])), twice(offsets), runs], [[34, 68], [70, 140], 6]);
  offsets.set(0, 0);
  same([scaled(np.array([1, 2]), 2), runs], [[2, 24], 6]);

  for (let factor = 100; factor < 164; factor++) scaled(offsets, factor).dispose();
  scaled(offsets, 100);
  same(runs, 70);
  scaled(offsets, 2);
  same(runs, 71);
}

export function compiledForms() {
  const summary = compile(({ parts, axis }, act) => ({
    all: [act(np.concatenate(parts, axis))],
    count: parts.length,
  }));
  const parts = [np.array([4]), Float64Array.of(9)];
  same(summary({ parts, axis: 0 }, np.sqrt), { all: [[2, 3]], count: 2 });
  same(summary({ parts, axis: 0 }, np.negative), { all: [[-4, -9]], count: 2 });

  const shift = compile(function (x) {
    return x.add(this.by);
  });
  same([shift.call({ by: 1 }, parts[0]), shift.call({ by: 2 }, parts[0])], [[5], [6]]);

  const [x] = parts;
  const generator = np.random.defaultRng(0);
  same(throws(() => compile((x) => x.add(x.item()))(x), "invalid-argument").details.kind, "traced");
  same(throws(() => compile((x) => x.set(0, 1))(x), "invalid-argument").details.kind, "traced");
  same(throws(() => compile((x) => x.add(generator.random()))(x), "invalid-argument").details.kind, "traced");
  throws(() => compile((x) => x)(new Date()), TypeError, "Date");
  throws(() => compile((x) => new Set([x]))(x), TypeError, "Set");
  throws(() => compile(1), TypeError, "function");
  const pick = compile((x, at) => x.slice(at));
  same(pick(x, Int32Array.of(0)), [4]);
  same(throws(() => pick(x, Int32Array.of(1)), "invalid-argument").details.kind, "index");
}
