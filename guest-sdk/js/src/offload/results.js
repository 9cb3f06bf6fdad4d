// Gives a twin's results the form and the types of the function's own.

import { Array as RawArray } from "warpbox:gpu/tensors@0.1.0";
import { rawShape } from "../arrays/convert.js";
import { array } from "../arrays/create.js";
import { elementOfType, isBig } from "../arrays/dtypes.js";
import { mapLeaves } from "../arrays/leaves.js";
import { NDArray } from "../arrays/ndarray.js";
import { nest } from "../arrays/nested.js";
import { Buffer } from "../compute/buffer.js";
import { isTypedArray } from "../compute/elements.js";
import { call } from "../host/call.js";
import { isNumbers } from "./arguments.js";
import { requireEqual } from "./exact.js";
import { standIn } from "./stand-in.js";

/**
 * How the caller gets an array that has axes: as nested arrays, a typed array, or a stand-in for one.
 * @typedef {"plain" | "typed" | "resident"} Form
 */

/**
 * @param {unknown[]} args
 * @param {boolean} isLazy
 * @returns {Form}
 */
export function resultForm(args, isLazy) {
  const hasOnlyPlainArrays =
    args.some(isNumbers) && !args.some((it) => isTypedArray(it) || it instanceof NDArray);
  if (hasOnlyPlainArrays) return "plain";
  return isLazy ? "resident" : "typed";
}

/**
 * Gives each result an array of its own, even if the twin returned an argument or something that it keeps.
 * @param {unknown} results
 * @param {Form} form
 * @param {boolean} givesBigInts
 */
export function ownResults(results, form, givesBigInts) {
  /** @type {Map<Buffer, NDArray>} */
  const taken = new Map();
  return mapLeaves(results, (result) => {
    if (result instanceof Buffer && elementOfType(result.type) !== undefined) {
      const source = taken.get(result) ?? take(result);
      taken.set(result, source);
      return source.copy();
    }
    if (!(result instanceof NDArray)) return result;
    if (isBig(result.element) && !givesBigInts) return asNumbers(result, form);
    return result.dtype === "bfloat16" ? result.astype("float32") : result.copy();
  });
}

/**
 * Sums, counts and indices have 64 bits in a twin, where a function that has no BigInts gives numbers.
 * @param {NDArray} result
 * @param {Form} form
 */
function asNumbers(result, form) {
  if (result.ndim === 0 || form === "plain") return result.astype("float64");
  const narrowed = result.astype(result.dtype === "int64" ? "int32" : "uint32");
  requireEqual(narrowed.raw, result.raw);
  return narrowed;
}

/**
 * A buffer that the twin has just made becomes an array with no copy.
 * @param {Buffer} buffer
 */
function take(buffer) {
  const element = elementOfType(buffer.type);
  const raw = buffer.raw;
  if (element === undefined || !buffer.surrender()) return array(buffer);
  return new NDArray(call(() => RawArray.takeBuffer(element.code, rawShape(buffer.length), raw), false));
}

/**
 * @param {unknown} result From `ownResults`.
 * @param {Form} form
 */
export function toCaller(result, form) {
  if (result instanceof Buffer) return form === "plain" ? [...result.read()] : result.read();
  if (!(result instanceof NDArray)) return result;
  if (result.ndim === 0 || form === "plain") {
    return isBig(result.element) ? nest(result.shape, result.read(), BigInt) : result.toArray();
  }
  return form === "resident" ? standIn(result) : result.read();
}
