// The workload MUL of benches/workloads, with the same kernels, launches and protocol.
//
//   mul bench [test] [ordinary]
//
// It uploads from staging arrays, or with `ordinary` from typed arrays that `new` made.

import { Buffer, Module, args, readLine, stagingArray, synchronize } from "warpbox";
import inputsPtx from "./inputs.ptx";
import ptx from "./workloads.ptx";

const PARTS = 16;
const n = args.includes("test") ? 64 : 16384;
const rows = n / PARTS;

const module = Module.fromPtx(ptx);
const product = module.kernel("product_by_threads");
const copyRows = module.kernel("copy_rows");
const units = Module.fromPtx(inputsPtx).kernel("units");

/** The inputs are Rust's. A kernel makes them, since the interpreter would take minutes. */
function input(first, length) {
  using buffer = Buffer.zeroed(length, Float32Array);
  units.launch({ threads: length }, [length, first, buffer]);
  const values = args.includes("ordinary") ? new Float32Array(length) : stagingArray(length, Float32Array);
  for (let at = 0; at < length; at += 1 << 20)
    values.set(buffer.read(at, Math.min(length, at + (1 << 20))), at);
  return values;
}

const parts = Array.from({ length: PARTS }, (_, part) => input(part * rows * n, rows * n));
const y = input(n * n, n);
const wanted = Array.from({ length: PARTS }, (_, part) => {
  const row = Math.floor((part * (rows - 1)) / (PARTS - 1));
  return [part * rows + row, y.reduce((sum, value, k) => sum + parts[part][row * n + k] * value, 0)];
});

function run(buffers, isWhole) {
  if (isWhole) buffers.y = Buffer.from(y);
  for (let part = 0; part < PARTS; part++) {
    if (isWhole) buffers.parts[part] = Buffer.from(parts[part]);
    product.launch({ threads: rows, block: 64 }, [
      rows,
      n,
      buffers.parts[part],
      buffers.y,
      buffers.bands[part],
    ]);
    copyRows.launch({ threads: rows }, [rows, part * rows, buffers.bands[part], buffers.z]);
  }
  return isWhole ? buffers.z.read() : undefined;
}

let buffers;
console.log("ready");
for (let round = readLine(); round !== undefined; round = readLine()) {
  if (!["whole", "resident", "scrubbed"].includes(round)) throw new Error(`no round is called ${round}`);
  if (round === "whole") {
    Object.values(buffers ?? {})
      .flat()
      .forEach((buffer) => buffer.dispose());
    const bands = parts.map(() => Buffer.zeroed(rows, Float32Array));
    buffers = { parts: [], bands, z: Buffer.zeroed(n, Float32Array) };
  }
  if (round === "scrubbed") buffers.z.fill(NaN);
  synchronize();
  const start = performance.now();
  const downloaded = run(buffers, round === "whole");
  synchronize();
  const seconds = (performance.now() - start) / 1000;
  const z = downloaded ?? buffers.z.read();
  for (const [row, value] of wanted) {
    if (!(Math.abs(z[row] - value) <= 1e-4 * value)) throw new Error(`z[${row}] is ${z[row]}, not ${value}`);
  }
  console.log(String(seconds));
}
