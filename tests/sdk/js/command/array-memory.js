// Indexing, assignment, and what shares memory with what.

import { Buffer, arrays as np } from "warpbox";
import { counting, holds, same, throws } from "./expect.js";
import { kernel } from "./launches.js";

export function arrayIndexing() {
  const x = counting(3, 4);
  const rows = np.array([2, -3], "int64");
  holds(x.slice(rows, [1, 3]), [9, 10, 1, 2]);
  holds(x.slice(rows.slice([], null), Uint8Array.of(3, 0)), [11, 8, 3, 0]);
  holds(x.slice(np.array([true, false, true]), [null, null, -3]), [3, 0, 11, 8]);
  same(
    [x.slice(x.gt(8)), x.slice(1n, -1), np.take(x, [11, 0]), np.take(x, 1, 1)],
    [[9, 10, 11], 7, [11, 0], [1, 5, 9]],
  );
  same(throws(() => x.slice(Int32Array.of(3)), "invalid-argument").details.kind, "index");
  throws(() => x.slice(np.array([1])), "invalid-argument");
  throws(() => np.take(x, [0.5]), RangeError, "whole");

  const y = counting(2, 3);
  y.set([0, [1]], [-1, -2]);
  y.set(y.gt(4), -50);
  y.set([Int32Array.of(1, 1), Int32Array.of(0, 0)], [30, 31]);
  holds(y, [0, -1, -2, 31, 4, -50]);
  same(throws(() => y.set(0, 2 ** 40), "invalid-argument").details.kind, "overflow");

  const twice = Int32Array.of(0, 0, 2);
  const z = np.ones(3, "int32");
  np.add.at(z, twice, Int32Array.of(2, 3, 4));
  np.multiply.at(z, twice, 2);
  np.subtract.at(z, 1, 5);
  same(z, [24, -4, 10]);
  np.minimum.at(z, twice, Int32Array.of(9, 12, 11));
  np.maximum.at(z, [[]], 0);
  np.bitwiseOr.at(z, twice, Int32Array.of(2, 4, 1));
  np.bitwiseAnd.at(z, 0, 6);
  np.bitwiseXor.at(z, twice, 1);
  same(z, [6, 0, 10]);
  const seen = np.zeros(3, "bool");
  np.logicalOr.at(seen, twice, true);
  np.logicalXor.at(seen, 1, true);
  np.logicalAnd.at(seen, 2, false);
  same(seen, [true, true, false]);
  throws(() => np.add.at([1], 0, 1), TypeError, "NDArray");
}

export function arrayViews() {
  const x = counting(2, 2);
  const row = x.slice(0);
  const transposed = x.transpose();
  const flat = x.reshape(-1);
  const apart = [x.copy(), np.array(x), x.astype("int32"), x.with([0, 0], 0), x.add(0)];
  row.set(1, 7);
  flat.set(-1, 8);
  holds(x, [0, 7, 2, 8]);
  holds(transposed, [0, 2, 7, 8]);
  for (const it of apart) holds(it, [0, 1, 2, 3]);
  same(np.asarray(x) === x, true);
  throws(() => np.broadcastTo(row, [2, 2]).set(0, 1), "invalid-argument", "read-only");
}

export function arraysInKernels() {
  const scaled = kernel("scaled");
  const x = np.array([1, 2], "float32");
  const out = np.zeros([2, 2], "float32");
  const before = out.add(1);
  scaled.launch({ threads: 2 }, [2, np.flip(x), 1, out.slice(1)]);
  scaled.launch({ threads: 2 }, [2, x, 0, x]);
  holds(out, [0, 0, 5, 3]);
  holds(before, [1, 1, 1, 1]);
  same(x, [2, 4]);
  throws(() => scaled.launch({ threads: 2 }, [2, x, 0, out.slice([], 0)]), "invalid-argument");
}

/** The quota has room for these 16 MiB only once. */
export function arraysInPlace() {
  const buffer = Buffer.zeroed(4 << 20, Float32Array);
  buffer.write([5], 2048);
  const weights = np.array(buffer.readOnly()).reshape(2048, 2048);
  same(weights.transpose().slice(0, [0, 2]), [0, 5]);
  same(weights.slice([1]).toBuffer().at(0), 5);
}
