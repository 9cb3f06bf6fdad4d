import { NDArray } from "./ndarray.js";
export { arange, array, asarray, eye, full, linspace, ones, zeros } from "./create.js";
export * from "./functions.js";
export * as linalg from "./linalg.js";
export * as nn from "./nn.js";
export * from "./products.js";
export * as random from "./random.js";
export { concatenate, diff, pad, repeat, roll, stack, take, takeAlongAxis, tile } from "./rearrange.js";
export * from "./search.js";
export * from "./statistics.js";
export { broadcastTo, diagonal, expandDims, flip, slidingWindowView, split, swapaxes } from "./views.js";
/**
 * FFTs are left out. Each function of NumPy's `fft` says so when it is called.
 * @type {Readonly<Record<string, (...args: unknown[]) => never>>}
 */
export declare const fft: Readonly<Record<string, (...args: unknown[]) => never>>;
/**
 * Queues the computing of arrays, which then keep their elements on the device. What they share is computed once.
 * @param {...NDArray} arrays
 */
export declare function evaluate(...arrays: NDArray[]): void;
