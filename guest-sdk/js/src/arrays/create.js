// New arrays. Unless a `dtype` is given, plain numbers make `float64`, and BigInts `int64`.

import { real, whole } from "../checks.js";
import { Buffer } from "../compute/buffer.js";
import { isTypedArray } from "../compute/elements.js";
import { scope } from "../resource.js";
import { lengthsOf } from "./convert.js";
import { elementNamed, isInteger } from "./dtypes.js";
import { where } from "./functions.js";
import { NDArray, apply } from "./ndarray.js";
import { residentOf } from "./operands.js";
import { uploadArray } from "./upload.js";

/** @import { DType } from "./dtypes.js" */
/** @import { Operand } from "./ndarray.js" */

/**
 * A snapshot of a typed array, nested arrays, another array or a `Buffer`. A stored or read-only buffer is not copied,
 * so the array shows what is later written through another view of that buffer.
 * @param {Operand} source
 * @param {DType} [dtype]
 * @returns {NDArray}
 */
export function array(source, dtype) {
  const resident = residentOf(source);
  if (resident === undefined) return new NDArray(uploadArray(source, dtype));
  return dtype === undefined ? resident.copy() : resident.astype(dtype);
}

/**
 * The same, but an `NDArray` is returned as it is.
 * @param {Operand} source
 * @returns {NDArray}
 */
export const asarray = (source) => (source instanceof NDArray ? source : array(source));

/**
 * For indices and counts, which plain numbers would make `float64`. Call it in a `scope`.
 * @internal
 * @param {Operand} source
 * @returns {NDArray}
 */
export function asIntegers(source) {
  const hasType = source instanceof NDArray || source instanceof Buffer || isTypedArray(source);
  if (hasType) return asarray(source);
  const integers = array(source, "int64");
  const fraction = [source]
    .flat(/** @type {1} */ (Infinity))
    .find((it) => typeof it === "number" && it % 1 !== 0);
  if (fraction !== undefined) throw new RangeError(`an index or a count must be whole, not ${fraction}`);
  return integers;
}

/**
 * A whole number goes to an integer type as an integer, so that the host checks its range and keeps it exact.
 * @param {Operand} value
 * @param {DType | undefined} dtype
 */
function exactFor(value, dtype) {
  const isWanted = dtype !== undefined && isInteger(elementNamed(dtype));
  return isWanted && Number.isSafeInteger(value) ? BigInt(Number(value)) : value;
}

/**
 * `value`, broadcast. It takes no memory until it is computed.
 * @param {number | readonly number[]} shape
 * @param {Operand} value
 * @param {DType} [dtype]
 */
export function full(shape, value, dtype = typeof value === "number" ? "float64" : undefined) {
  const code = dtype === undefined ? 0 : elementNamed(dtype).code;
  return apply("full", [exactFor(value, dtype)], [code, ...lengthsOf(shape)]);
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
  return apply("arange", [exactFor(first, dtype), exactFor(step, dtype)], [elementNamed(dtype).code, length]);
}

/**
 * `count` evenly spaced numbers, from `first` to exactly `last`.
 * @param {number} first
 * @param {number} last
 * @param {DType} [dtype]
 */
export function linspace(first, last, count = 50, dtype = "float64") {
  const span = real("`last`", last) - real("`first`", first);
  if (whole("`count`", count) < 2) return full(count, first, dtype);
  return scope(() => {
    const places = arange(count);
    const spaced = places.mul(span / (count - 1)).add(first);
    return where(places.eq(count - 1), last, spaced).astype(dtype);
  });
}

/**
 * The square matrix with ones on its diagonal.
 * @param {number} length
 * @param {DType} [dtype]
 */
export const eye = (length, dtype = "float64") =>
  scope(() => {
    const places = arange(0, whole("the length", length), 1, "int64");
    return places.slice([], null).eq(places).astype(dtype);
  });
