import { Buffer, GpuError, Module, Struct, arrays } from "warpbox";
import { same, throws } from "./expect.js";
import ptx from "./kernels.ptx";

const ONE = { grid: 1, block: 1 };
export const kernel = (name) => Module.fromPtx(ptx).kernel(name);

export function numbers() {
  const integers = kernel("integers");
  const out = Buffer.zeroed(7, BigInt64Array);
  const good = [-128, 65535, -(2 ** 31), 2 ** 32 - 1, -(2 ** 53 - 1), 2n ** 64n - 1n, true, out];
  integers.launch(ONE, good);
  same(out.read(), BigInt64Array.from([...good.slice(0, 5), -1, 1], BigInt));
  const bad = [
    [0, -129],
    [0, 256],
    [1, 65536n],
    [2, 1.5],
    [2, NaN],
    [3, 2 ** 32],
    [4, 2 ** 53],
    [5, 2n ** 64n],
    [4, -(2n ** 63n) - 1n],
  ];
  for (const [index, value] of bad) {
    const error = throws(() => integers.launch(ONE, good.with(index, value)), RangeError, "`integers`");
    same([error.code, error.details.argument], ["invalid-argument", `${index}`]);
  }
  for (const [index, value] of [
    [2, "1"],
    [2, undefined],
    [7, new Float32Array(2)],
  ]) {
    throws(() => integers.launch(ONE, good.with(index, value)), TypeError, `argument ${index}`);
  }
  throws(() => integers.launch(ONE, good.with(7, 64)), "invalid-argument", "takes a buffer");
  throws(() => integers.launch(ONE, good.slice(1)), "invalid-argument", "takes 8 arguments");

  const wide = kernel("wide");
  const three = out.subarray(0, 3);
  for (const values of [
    [-1, -2, 3],
    [2 ** 31 - 1, 2 ** 31 - 1, 2 ** 31],
    [-(2 ** 31), 2 ** 40, 0],
  ]) {
    wide.launch(ONE, [...values, three]);
    same(three.read(), BigInt64Array.from(values, BigInt));
  }
  throws(() => wide.launch(ONE, [0.5, 0, 0, three]), RangeError, "argument 0");
  throws(() => wide.launch(ONE, [three, 0, 0, three]), "invalid-argument", "argument 0");

  const reals = out.cast(Float64Array);
  kernel("reals").launch(ONE, [0.1, -3, reals]);
  same(reals.read(0, 2), Float64Array.of(Math.fround(0.1), -3));
  types();
}

function types() {
  const out = Buffer.zeroed(1, Float32Array);
  const widen = kernel("widen");
  for (const [given, expected] of [
    [0.75, 0.75],
    [-2, -2],
    [0x3f80n, 1],
    [Uint16Array.of(0x4000), 2],
  ]) {
    widen.launch(ONE, [out, given]);
    same(out.at(0), expected);
  }
  throws(() => widen.launch(ONE, [out, 1e39]), RangeError, "bfloat16");
  throws(() => kernel("pair").launch(ONE, [1.5, out]), "invalid-argument", "pass the value's bytes");

  const scaled = kernel("scaled");
  const ones = Buffer.from([0x3f80_0000], Int32Array);
  for (const wrong of [ones, ones.pointer(0), arrays.array([1])]) {
    throws(() => scaled.launch(ONE, [1, wrong, 0, out]), GpuError, "float32 elements as argument 1");
  }
  for (const type of [Float32Array, Uint8Array]) {
    out.fill(0);
    scaled.launch(ONE, [1, ones.cast(type), 0, out]);
    same(out.at(0), 2);
  }
  const snapshot = arrays.array([1], "float32").toBuffer();
  throws(() => scaled.launch(ONE, [1, out, 0, snapshot]), "invalid-argument", "given an array");
}

export function pointers() {
  const x = Buffer.from([5, 6], Int32Array);
  const out = Buffer.zeroed(1, Int32Array);
  const before = kernel("before");
  before.launch(ONE, [x.pointer(2), out]);
  same(out.at(0), 6);
  before.launch(ONE, [null, out]);
  same(out.at(0), -1);
  const bytes = new DataView(new ArrayBuffer(16));
  bytes.setInt32(0, 7, true);
  kernel("job").launch(ONE, [new Struct(bytes, { 8: x.pointer(1) })]);
  same(x.read(), Int32Array.of(5, 42));
  kernel("pair").launch(ONE, [Float32Array.of(5, 1.5), out.cast(Float32Array)]);
  same(out.cast(Float32Array).at(0), 3.5);

  const timing = before.launchTimed(ONE, [x, out]);
  const error = throws(() => timing.elapsed(), GpuError, "before");
  same([error.name, error.code, error.details.argument], ["GpuError", "kernel-fault", "0"]);
}

export function shapes() {
  const shape = kernel("shape");
  const out = Buffer.zeroed(7, Uint32Array);
  for (const [given, expected] of [
    [{ threads: 257 }, [2, 1, 1, 256, 1, 1, 0]],
    [{ threads: [32, 17] }, [2, 2, 1, 16, 16, 1, 0]],
    [{ threads: [9, 1, 5] }, [2, 1, 2, 8, 8, 4, 0]],
    [{ threads: 65, block: 32, sharedBytes: 64 }, [3, 1, 1, 32, 1, 1, 64]],
    [{ threads: 65, block: 32 }, [3, 1, 1, 32, 1, 1, 0]],
    [{ grid: 5, block: 2 }, [5, 1, 1, 2, 1, 1, 0]],
    [{ grid: [1, 2, 3], block: [4, 5] }, [1, 2, 3, 4, 5, 1, 0]],
  ]) {
    shape.launch(given, [out]);
    same([...out.read()], expected);
  }
  shape.launch({ threads: 0 }, [out]);
  for (const wrong of [
    3,
    null,
    {},
    { grid: 1 },
    { threads: 1, blok: 1 },
    { ...ONE, threads: 1 },
    { ...ONE, shared: 4 },
  ]) {
    throws(() => shape.launch(wrong, [out]), TypeError);
  }
  for (const wrong of [{ threads: -1 }, { threads: 2 ** 41 }, { grid: 2 ** 32, block: 1 }, { threads: [] }]) {
    throws(() => shape.launch(wrong, [out]), RangeError);
  }
  throws(() => shape.launch({ threads: 1, block: 0 }, [out]), "invalid-argument");
}

export function modules() {
  const module = Module.fromPtx(ptx);
  const y = Buffer.zeroed(2, Float32Array);
  module.variable("scale", Float32Array).fill(10);
  const timing = module
    .kernel("scaled")
    .launchTimed({ threads: 2 }, [2, arrays.array([1, 2], "float32").add(1), 1, y]);
  same([timing.elapsed() >= 0, y.read()], [true, Float32Array.of(21, 31)]);
  same(module.kernelNames.length, 10);
  throws(() => module.kernel("né"), "not-found", "né");
  throws(() => Module.fromPtx("not PTX"), "compile-failed");
  throws(() => Module.fromPtx(undefined), TypeError, "string");
}

export function cuda() {
  const source = `#include "a.h"\ntemplate <int N> __global__ void sum(int* out) { *out = A + B + N; }`;
  const options = { flags: ["-DB=20"], headers: { "a.h": "#define A 100" }, instantiations: ["sum<3>"] };
  const out = Buffer.zeroed(1, Int32Array);
  Module.fromCuda(source, options).kernel("sum<3>").launch(ONE, [out]);
  same(out.at(0), 123);
}
