// Makes the host's arrays from data in JavaScript or in a buffer.

import { Array as RawArray } from "warpbox:gpu/arrays@0.1.0";
import { Buffer } from "../compute/buffer.js";
import { bytesOf, isTypedArray, toTyped } from "../compute/elements.js";
import { call } from "../host/call.js";
import { fetched } from "../host/stand-ins.js";
import { upload } from "../host/transfer.js";
import { elementNamed, elementOfType, flatten, rawShape } from "./convert.js";

/** @import { DType } from "./ndarray.js" */

/** Up to this size, one call makes the array. A larger one goes through a buffer, which takes it in chunks. */
const SMALL_BYTES = 1 << 20;

/**
 * An array with the elements of a buffer, a typed array, nested arrays or one number.
 * @param {unknown} source
 * @param {DType} [dtype]
 */
export function uploadArray(source, dtype) {
  source = fetched(source);
  if (source instanceof Buffer) {
    const element = dtype === undefined ? elementOfType(source.type) : elementNamed(dtype);
    if (element === undefined || element.type !== source.type) {
      throw new TypeError(`a buffer of ${source.type.name} cannot be an array of ${dtype ?? "any dtype"}`);
    }
    const shape = rawShape(source.length);
    const raw = source.raw;
    return call(() => RawArray.fromBuffer(element.raw, shape, raw));
  }
  const { shape, values } = isTypedArray(source)
    ? { shape: [source.length], values: source }
    : flatten(source);
  const isBoolean =
    Array.isArray(values) && values.length > 0 && values.every((it) => typeof it === "boolean");
  dtype ??= isBoolean ? "bool" : (elementOfType(values.constructor)?.dtype ?? "float64");
  const element = elementNamed(dtype);
  const typed =
    dtype === "bool"
      ? Uint8Array.from(toTyped(values, Float64Array), (it) => Number(it !== 0))
      : toTyped(values, element.type);
  if (dtype === "int32" && Array.isArray(values)) {
    const odd = values.findIndex((it, index) => typed[index] !== Math.trunc(it));
    if (odd >= 0)
      throw new RangeError(`element ${odd} is ${values[odd]}, which int32 cannot hold; use float64`);
  }
  const bytes = bytesOf(typed);
  const lengths = rawShape(shape);
  if (bytes.length <= SMALL_BYTES) return call(() => RawArray.fromBytes(element.raw, lengths, bytes));
  const buffer = upload(bytes);
  return call(() => RawArray.takeBuffer(element.raw, lengths, buffer), false);
}
