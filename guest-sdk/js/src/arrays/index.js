// Arrays without kernels: what `import { arrays } from "warpbox"` has.

import * as raw from "warpbox:gpu/tensors@0.1.0";
import { mention } from "../checks.js";
import { call } from "../host/call.js";
import { leftOut } from "./dtypes.js";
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
export const fft = Object.fromEntries(
  [
    "fft",
    "ifft",
    "fft2",
    "ifft2",
    "fftn",
    "ifftn",
    "rfft",
    "irfft",
    "rfft2",
    "irfft2",
    "rfftn",
    "irfftn",
  ].map((name) => [
    name,
    () => {
      throw leftOut(`\`fft.${name}\``);
    },
  ]),
);

/**
 * Queues the computing of arrays, which then keep their elements on the device. What they share is computed once.
 * @param {...NDArray} arrays
 */
export function evaluate(...arrays) {
  const handles = arrays.map((it) => {
    if (it instanceof NDArray) return it.raw;
    throw new TypeError(`only an NDArray can be evaluated, not ${mention(it)}`);
  });
  call(() => raw.evaluate(handles));
}
