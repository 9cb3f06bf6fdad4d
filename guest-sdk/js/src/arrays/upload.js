// Makes the host's arrays from data in JavaScript or in a buffer.

import { Array as RawArray, apply } from "warpbox:gpu/tensors@0.1.0";
import { mention } from "../checks.js";
import { Buffer } from "../compute/buffer.js";
import { bytesOf, elementCode, isTypedArray, toTyped } from "../compute/elements.js";
import { call } from "../host/call.js";
import { fetched } from "../host/stand-ins.js";
import { upload } from "../host/transfer.js";
import { isScalar, overflowError, rawShape } from "./convert.js";
import { elementNamed, elementOfCode, isBig, isInteger, lacksTypedArray } from "./dtypes.js";
import { flatten } from "./nested.js";

/** @import { TypedArray } from "../compute/elements.js" */
/** @import { DType, Element } from "./dtypes.js" */

/** Up to this size, one call makes the array. A larger one goes through a buffer, which takes it in chunks. */
const SMALL_BYTES = 1 << 20;

/**
 * An array with the elements of a buffer, a typed array, nested arrays or one number.
 * @param {unknown} source
 * @param {DType} [dtype]
 */
export function uploadArray(source, dtype) {
  const wanted = dtype === undefined ? undefined : elementNamed(dtype);
  const data = fetched(source);
  let array;
  if (data instanceof Buffer) array = ofBuffer(data, wanted);
  else if (isTypedArray(data)) array = ofTyped(data, wanted);
  else array = ofNested(data, wanted);

  // The host does the conversions that JavaScript's typed arrays cannot.
  if (wanted === undefined || array.element() === wanted.code) return array;
  try {
    return call(() => apply("astype", [{ tag: "array", val: array }], BigInt64Array.of(BigInt(wanted.code))));
  } finally {
    array[Symbol.dispose]();
  }
}

/**
 * A `Uint8Array` buffer can hold booleans, and a `Uint16Array` one the bits of `bfloat16`.
 * @param {Buffer} buffer
 * @param {Element | undefined} wanted
 */
function ofBuffer(buffer, wanted) {
  const code = wanted?.type === buffer.type ? wanted.code : buffer.elementCode;
  const raw = buffer.raw;
  return call(() => RawArray.fromBuffer(code, rawShape(buffer.length), raw));
}

/**
 * @param {TypedArray} values
 * @param {Element | undefined} wanted
 */
function ofTyped(values, wanted) {
  const own = elementOfCode(elementCode(values.constructor));
  const isConverted = wanted !== undefined && !lacksTypedArray(wanted) && isBig(wanted) === isBig(own);
  if (isConverted) return send(wanted, [values.length], toTyped(values, wanted.type));
  return send(own, [values.length], values);
}

/**
 * @param {unknown} nested
 * @param {Element | undefined} wanted
 */
function ofNested(nested, wanted) {
  const { shape, values } = flatten(nested);
  const own = elementNamed(naturalType(values));
  const element = wanted === undefined || lacksTypedArray(wanted) ? own : wanted;
  if (isInteger(element)) return send(element, shape, toIntegers(values, element));
  const numbers = isBig(own) ? values.map(Number) : values;
  return send(element, shape, toTyped(numbers, element.type));
}

/** @param {readonly unknown[]} values */
function naturalType(values) {
  if (values.length === 0) return "float64";
  if (values.every((it) => typeof it === "bigint")) return "int64";
  return values.every((it) => typeof it === "boolean") ? "bool" : "float64";
}

/**
 * Cuts each number towards zero, and refuses one that a typed array would wrap.
 * @param {readonly unknown[]} values
 * @param {Element} element
 * @returns {TypedArray}
 */
function toIntegers(values, element) {
  const count = 2 ** (8 * element.type.BYTES_PER_ELEMENT);
  const least = element.kind === "signed" ? -count / 2 : 0;
  const convert = isBig(element) ? BigInt : Number;
  return Object(element.type).from(values, (/** @type {unknown} */ value, /** @type {number} */ index) => {
    if (!isScalar(value)) throw new TypeError(`element ${index} must be a number, not ${mention(value)}`);
    const integer = typeof value === "bigint" ? value : Math.trunc(Number(value));
    if (integer >= least && integer < least + count) return convert(integer);
    throw overflowError(`element ${index} is ${value}, which ${element.dtype} cannot hold`);
  });
}

/**
 * @param {Element} element
 * @param {readonly number[]} shape
 * @param {TypedArray} values
 */
function send(element, shape, values) {
  const bytes = bytesOf(values);
  const lengths = rawShape(shape);
  if (bytes.length <= SMALL_BYTES) return call(() => RawArray.fromBytes(element.code, lengths, bytes));
  const buffer = upload(bytes);
  return call(() => RawArray.takeBuffer(element.code, lengths, buffer), false);
}
