// Measures a call's arguments, and moves them to a side.

import { isScalar } from "../arrays/convert.js";
import { array } from "../arrays/create.js";
import { elementOfType, isBig } from "../arrays/dtypes.js";
import { NDArray } from "../arrays/ndarray.js";
import { residentOf } from "../arrays/operands.js";
import { Buffer } from "../compute/buffer.js";
import { isTypedArray } from "../compute/elements.js";
import { fetched } from "../host/stand-ins.js";

/**
 * An array of numbers, or of rows of them, as opposed to a list of results.
 * @param {unknown} value
 * @returns {value is unknown[]}
 */
export function isNumbers(value) {
  if (!Array.isArray(value)) return false;
  return value.length === 0 || isScalar(value[0]) || isNumbers(value[0]);
}

/**
 * Whether the function gets BigInts for this argument.
 * @param {unknown} value
 * @returns {boolean}
 */
export function hasBigInts(value) {
  if (Array.isArray(value)) return hasBigInts(value[0]);
  if (value instanceof NDArray) return isBig(value.element);
  return typeof value === "bigint" || value instanceof BigInt64Array || value instanceof BigUint64Array;
}

/** @param {readonly unknown[]} args */
export function measure(args) {
  /** @type {NDArray[]} */
  const inputs = [];
  let size = 0;
  let uploadBytes = 0;
  let downloadBytes = 0;
  for (const value of args) {
    if (typeof value !== "object") continue;
    const resident = residentOf(value);
    if (resident !== undefined) {
      inputs.push(resident);
      size += resident.size;
      downloadBytes += resident.size * resident.element.type.BYTES_PER_ELEMENT;
    } else if (isTypedArray(value)) {
      size += value.length;
      uploadBytes += value.byteLength;
    } else if (isNumbers(value)) {
      let count = 1;
      for (let /** @type {unknown} */ row = value; Array.isArray(row); row = row[0]) count *= row.length;
      size += count;
      uploadBytes += 8 * count;
    }
  }
  return { size, uploadBytes, downloadBytes, inputs };
}

/** @param {unknown} value */
export const toCpu = (value) => (value instanceof NDArray ? value.read() : fetched(value));

/** @param {unknown} value */
export function toGpu(value) {
  const resident = residentOf(value);
  // A copy is free, and keeps the caller's array as it is if the twin assigns to its argument.
  if (resident !== undefined) return resident.copy();
  if (isTypedArray(value))
    return elementOfType(value.constructor) === undefined ? Buffer.from(value) : array(value);
  return isNumbers(value) ? array(Object(value)) : value;
}
