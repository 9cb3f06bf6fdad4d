// These run with a quota of 64 MiB, and little guest memory.

import { Buffer, arrays, scope } from "warpbox";
import { same, throws } from "./expect.js";

const large = () => Buffer.zeroed(40 << 20, Uint8Array);

export function disposal() {
  const x = Buffer.from([1, 2], Int8Array);
  const view = x.subarray(1);
  x.dispose();
  x.dispose();
  throws(() => x.read(), TypeError, "disposed");
  same(view.at(0), 2);

  for (let round = 0; round < 3; round++) scope(() => large().length);
  throws(() => scope(() => large().at(0.5)), RangeError);
  let lost, kept, inner;
  const { list } = scope(() => {
    lost = view.readOnly();
    kept = view.readOnly().keep();
    inner = scope(() => view.readOnly());
    same(inner.disposed, false);
    return { list: [scope(() => view.readOnly()), view] };
  });
  same(
    [lost, kept, inner, ...list].map((it) => it.disposed),
    [true, false, true, false, false],
  );
  throws(() => scope(async () => {}), TypeError, "async");

  using held = large();
  throws(large, "quota-exceeded");
  same(held.at(-1), 0);
}

export async function collection() {
  const kept = Buffer.from([7], Int8Array);
  for (let round = 0; round < 3; round++) {
    large();
    await new Promise((resolve) => setTimeout(resolve));
    // Garbage makes the engine collect.
    for (let i = 0; i < 4000; i++) globalThis.garbage = new ArrayBuffer(100_000);
  }
  same(kept.at(0), 7);
}

export function steadiness() {
  const values = new Uint8Array(4 << 20);
  const x = Buffer.from(values);
  for (let round = 0; round < 200; round++) x.write(values.fill(round, 0, 1));
  same(x.at(0), 199);

  let sum = arrays.zeros(2);
  for (let round = 0; round < 100; round++) {
    using old = sum;
    sum = scope(() => old.add([1, 2]).mul(2).div(2));
  }
  same(sum.toArray(), [100, 200]);
  throws(() => Array.from({ length: 100 }, () => sum.add(1)), "quota-exceeded", "`scope`");
}
