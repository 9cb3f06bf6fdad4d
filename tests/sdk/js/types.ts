// What the SDK's types must accept and refuse. `cargo xtask lint` checks this file; nothing runs it.

import {
  Buffer,
  GpuError,
  Model,
  Module,
  NDArray,
  arrays,
  compile,
  offload,
  scope,
  store,
  type Shape,
} from "warpbox";
import ptx from "./kernels.ptx";

using x = Buffer.from([1, 2], Float32Array);
export const floats: Float32Array = x.subarray(1).read();
export const big: bigint = x.cast(BigInt64Array).at(0);
export const kept: Buffer<Int32Array> | undefined = store.get("key", Int32Array);
export const sum: NDArray = scope(() => arrays.sqrt([1, 2]).add(x).sum({ axis: 0 }));

const shape: Shape = { threads: [8, 8] };
const kernel = Module.fromPtx(ptx).kernel("saxpy");
kernel.launch(shape, [1, 2n, null, x, x.pointer(1), sum]);

const scale = offload(
  (values: Float64Array, factor: number) => values.map((value) => factor * value),
  (values, factor) => values.mul(factor + 0),
);
export const scaled: Float64Array = scale(new Float64Array(2), 3);

export const place: number = sum.argmax().item();
export const total: bigint = BigInt(sum.sum().item<number | bigint>());
export const order: BigInt64Array = arrays.argsort(sum).read();
arrays.add.at(sum, [Int32Array.of(0), []], 1n);
const layer = compile((input: NDArray, gain: number) => ({ output: arrays.nn.gelu(input.mul(gain)) }));
export const output: NDArray = layer(floats, 2).output;

// @ts-expect-error: complex numbers are left out.
sum.astype("complex64");
// @ts-expect-error: a compiled function keeps its other types.
layer(sum, "2");
// @ts-expect-error: plain numbers need an element type.
Buffer.from([1, 2]);
// @ts-expect-error: the elements are not doubles.
export const doubles: Float64Array = x.read();
// @ts-expect-error: a grid needs a block.
kernel.launch({ grid: 1 }, []);
// @ts-expect-error: text is not an argument.
kernel.launch(shape, ["1"]);
// @ts-expect-error: callers keep the function's own types.
scale(3, 3);
// @ts-expect-error: there is no such code.
export const isLate = (error: GpuError) => error.code === "timeout";
// @ts-expect-error: the bindings are not public.
x.raw;

using model = Model.open("model.onnx");
export const logits: NDArray = model.run({ input_ids: [[101, 102]], mask: arrays.ones([1, 2]) }).logits;
// @ts-expect-error Inputs have names.
model.run([[101, 102]]);
