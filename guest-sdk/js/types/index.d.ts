export * as arrays from "./arrays/index.js";
export { NDArray } from "./arrays/ndarray.js";
export * as blas from "./blas.js";
export { compile } from "./compile/index.js";
export { NumberInput, Struct } from "./compute/arguments.js";
export { Buffer, Pointer } from "./compute/buffer.js";
export { limits, synchronize } from "./compute/device.js";
export { stagingArray } from "./compute/elements.js";
export { Kernel, Module, Timing } from "./compute/kernel.js";
export { Inputs, Plan } from "./compute/plan.js";
export { TensorMap } from "./compute/tensor-map.js";
export { GpuError } from "./errors.js";
export { Model } from "./model.js";
export { offload } from "./offload/index.js";
export { args, env, exit, readLine } from "./process.js";
export { scope } from "./resource.js";
export * as store from "./store.js";
export type Argument = import("./compute/kernel.js").Argument;
export type DType = import("./arrays/dtypes.js").DType;
export type ErrorCode = import("./errors.js").ErrorCode;
export type Port = import("./model.js").Port;
export type Shape = import("./compute/shape.js").Shape;
export type TypedArray = import("./compute/elements.js").TypedArray;
/** @typedef {import("./compute/kernel.js").Argument} Argument */
/** @typedef {import("./arrays/dtypes.js").DType} DType */
/** @typedef {import("./errors.js").ErrorCode} ErrorCode */
/** @typedef {import("./model.js").Port} Port */
/** @typedef {import("./compute/shape.js").Shape} Shape */
/** @typedef {import("./compute/elements.js").TypedArray} TypedArray */
