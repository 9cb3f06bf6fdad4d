// Moves a call's arguments to a side, and gives the twin's results the form of the function's own.

import { Array as RawArray } from "warpbox:gpu/arrays@0.1.0";
import { elementNamed, elementOfType, rawShape } from "../arrays/convert.js";
import { array } from "../arrays/index.js";
import { NDArray, residentOf } from "../arrays/ndarray.js";
import { isPlainObject } from "../checks.js";
import { Buffer } from "../compute/buffer.js";
import { isTypedArray } from "../compute/elements.js";
import { call } from "../host/call.js";
import { fetched } from "../host/stand-ins.js";
import { standIn } from "./stand-in.js";

/**
 * An array of numbers, or of rows of them, as opposed to a list of results.
 * @param {unknown} value
 * @returns {value is unknown[]}
 */
export function isNumbers(value) {
  if (!Array.isArray(value)) return false;
  return (
    value.length === 0 || typeof value[0] === "number" || typeof value[0] === "boolean" || isNumbers(value[0])
  );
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
      downloadBytes += resident.size * elementNamed(resident.dtype).type.BYTES_PER_ELEMENT;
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
  if (resident !== undefined) return resident;
  if (isTypedArray(value))
    return elementOfType(value.constructor) === undefined ? Buffer.from(value) : array(value);
  return isNumbers(value) ? array(Object(value)) : value;
}

/**
 * Replaces each result, in arrays and plain objects too.
 * @param {unknown} value
 * @param {(result: unknown) => unknown} change
 * @returns {unknown}
 */
export function mapResults(value, change) {
  if (Array.isArray(value)) return value.map((it) => mapResults(it, change));
  if (!isPlainObject(value)) return change(value);
  return Object.fromEntries(Object.entries(value).map(([key, it]) => [key, mapResults(it, change)]));
}

/**
 * Gives each result an array of its own, even if the twin returned an argument or something that it keeps.
 * @param {unknown} results
 */
export function ownResults(results) {
  /** @type {Map<Buffer, NDArray>} */
  const taken = new Map();
  return mapResults(results, (result) => {
    if (result instanceof Buffer && elementOfType(result.type) !== undefined) {
      const source = taken.get(result) ?? take(result);
      taken.set(result, source);
      return array(source);
    }
    return result instanceof NDArray ? array(result) : result;
  });
}

/**
 * A buffer that the twin has just made becomes an array with no copy.
 * @param {Buffer} buffer
 */
function take(buffer) {
  const element = elementOfType(buffer.type);
  const raw = buffer.raw;
  if (element === undefined || !buffer.surrender()) return array(buffer);
  return new NDArray(call(() => RawArray.takeBuffer(element.raw, rawShape(buffer.length), raw), false));
}

/**
 * @param {unknown} result
 * @param {"plain" | "typed" | "resident"} form
 */
export function toCaller(result, form) {
  if (result instanceof Buffer) return form === "plain" ? [...result.read()] : result.read();
  if (!(result instanceof NDArray)) return result;
  if (result.ndim === 0 || form === "plain") return result.toArray();
  return form === "resident" ? standIn(result) : result.read();
}
