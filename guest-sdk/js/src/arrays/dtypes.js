// The types of an array's elements.

import { choice } from "../checks.js";
import { GpuError } from "../errors.js";

/** @import { ElementType, TypedArray } from "../compute/elements.js" */

/**
 * @typedef {"bool" | "int8" | "uint8" | "int16" | "uint16" | "int32" | "uint32" | "int64" | "uint64" | "float16"
 *   | "bfloat16" | "float32" | "float64"} DType
 */

/**
 * @typedef {object} Element
 * @property {DType} dtype
 * @property {number} code By which the host knows it.
 * @property {"bool" | "signed" | "unsigned" | "real"} kind
 * @property {ElementType<TypedArray>} type What holds its bytes.
 */

/** @type {readonly Element[]} */
const ELEMENTS = [
  { dtype: "bool", code: 1, kind: "bool", type: Uint8Array },
  { dtype: "int8", code: 2, kind: "signed", type: Int8Array },
  { dtype: "uint8", code: 3, kind: "unsigned", type: Uint8Array },
  { dtype: "int16", code: 4, kind: "signed", type: Int16Array },
  { dtype: "uint16", code: 5, kind: "unsigned", type: Uint16Array },
  { dtype: "int32", code: 6, kind: "signed", type: Int32Array },
  { dtype: "uint32", code: 7, kind: "unsigned", type: Uint32Array },
  { dtype: "int64", code: 8, kind: "signed", type: BigInt64Array },
  { dtype: "uint64", code: 9, kind: "unsigned", type: BigUint64Array },
  { dtype: "float16", code: 10, kind: "real", type: Float16Array },
  { dtype: "bfloat16", code: 11, kind: "real", type: Uint16Array },
  { dtype: "float32", code: 12, kind: "real", type: Float32Array },
  { dtype: "float64", code: 13, kind: "real", type: Float64Array },
];

const BY_NAME = Object.fromEntries(ELEMENTS.map((it) => [it.dtype, it]));

/**
 * @internal
 * @param {string} what
 */
export const leftOut = (what) =>
  new GpuError(
    "unsupported",
    `there is no ${what}: complex numbers and FFTs are left out of Warpbox's arrays`,
  );

/**
 * @internal
 * @param {unknown} dtype
 */
export function elementNamed(dtype) {
  if (typeof dtype === "string" && dtype.startsWith("complex")) throw leftOut(dtype);
  return choice("a dtype", dtype, BY_NAME);
}

/**
 * @internal
 * @param {number} code
 */
export const elementOfCode = (code) => ELEMENTS[code - 1];

/**
 * Whether no typed array has this type, so that its `type` holds only its bits.
 * @internal
 * @param {Element} element
 */
export const lacksTypedArray = (element) => element.dtype === "bool" || element.dtype === "bfloat16";

/**
 * The element that is read as exactly this class. There is none for `Uint8ClampedArray`.
 * @internal
 * @param {unknown} type
 */
export const elementOfType = (type) => ELEMENTS.find((it) => it.type === type && !lacksTypedArray(it));

/**
 * @internal
 * @param {Element} element
 */
export const isInteger = (element) => element.kind === "signed" || element.kind === "unsigned";

/**
 * Whether its typed array has BigInts.
 * @internal
 * @param {Element} element
 */
export const isBig = (element) => element.dtype === "int64" || element.dtype === "uint64";
