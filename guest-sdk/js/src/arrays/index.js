// Arrays without kernels. Unless a `dtype` is given, plain numbers make `float64`.

import * as raw from "warpbox:gpu/arrays@0.1.0";
import { mention, real, whole } from "../checks.js";
import { call } from "../host/call.js";
import { scope } from "../resource.js";
import { elementNamed, rawAxis, rawShape } from "./convert.js";
import { maximum, minimum } from "./functions.js";
import { NDArray, derive, residentOf } from "./ndarray.js";
import { uploadArray } from "./upload.js";

export * from "./functions.js";

/** @import { DType, Operand } from "./ndarray.js" */

/**
 * A snapshot of a typed array, nested arrays or a `Buffer`.
 * @param {Operand} source
 * @param {DType} [dtype]
 * @returns {NDArray}
 */
export function array(source, dtype) {
  const resident = residentOf(source);
  return resident?.astype(dtype ?? resident.dtype) ?? new NDArray(uploadArray(source, dtype));
}

/**
 * `value`, broadcast. It takes no memory.
 * @param {number | readonly number[]} shape
 * @param {Operand} value
 * @param {DType} [dtype]
 */
export function full(shape, value, dtype = typeof value === "number" ? "float64" : undefined) {
  const element = dtype === undefined ? undefined : elementNamed(dtype).raw;
  return derive((use) => raw.Array.full(element, rawShape(shape), use.operand(value)));
}

/**
 * @param {number | readonly number[]} shape
 * @param {DType} [dtype]
 */
export const zeros = (shape, dtype) => full(shape, 0, dtype);

/**
 * @param {number | readonly number[]} shape
 * @param {DType} [dtype]
 */
export const ones = (shape, dtype) => full(shape, 1, dtype);

/**
 * From `start` up to `stop`, which is left out. With one number, from 0 up to that.
 * @param {number} start
 * @param {number} [stop]
 * @param {DType} [dtype]
 */
export function arange(start, stop, step = 1, dtype = "float64") {
  const first = stop === undefined ? 0 : real("`start`", start);
  const end = stop === undefined ? start : stop;
  if (real("`step`", step) === 0) throw new RangeError("`step` must not be 0");
  const length = whole("the length", Math.max(0, Math.ceil((real("`stop`", end) - first) / step)));
  return derive(() => raw.Array.arange(elementNamed(dtype).raw, first, step, BigInt(length)));
}

/**
 * @param {Operand} condition
 * @param {Operand} ifTrue
 * @param {Operand} ifFalse
 */
export const where = (condition, ifTrue, ifFalse) =>
  derive((use) => raw.select(use.operand(condition), use.operand(ifTrue), use.operand(ifFalse)));

/**
 * @param {Operand} a
 * @param {Operand} least
 * @param {Operand} most
 */
export const clip = (a, least, most) => scope(() => minimum(maximum(a, least), most));

/**
 * Vectors count as one row or column, and leading axes are broadcast as a batch.
 * @param {Operand} a
 * @param {Operand} b
 */
export const matmul = (a, b) => derive((use) => raw.matmul(use.array(a), use.array(b)));

/** @param {readonly Operand[]} parts */
export const concatenate = (parts, axis = 0) =>
  derive((use) => raw.concatenate(parts.map(use.array), rawAxis(axis)));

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
