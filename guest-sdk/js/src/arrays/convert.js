// From JavaScript's values to those of the `arrays` interface.

import { choice, mention, signed, whole } from "../checks.js";
import { isTypedArray } from "../compute/elements.js";

/** @import * as raw from "warpbox:gpu/arrays@0.1.0" */
/** @import { DType, Operand, Subscript } from "./ndarray.js" */

/**
 * @typedef {object} Element
 * @property {DType} dtype
 * @property {raw.ElementType} raw
 * @property {import("../compute/elements.js").ElementType<import("./ndarray.js").Elements>} type
 */

/** @typedef {{ array(value: Operand): raw.Array, operand(value: Operand): raw.Operand }} Operands */

/** @type {Record<DType, Element>} */
const ELEMENTS = {
  bool: { dtype: "bool", raw: "boolean", type: Uint8Array },
  int32: { dtype: "int32", raw: "int32", type: Int32Array },
  float32: { dtype: "float32", raw: "real32", type: Float32Array },
  float64: { dtype: "float64", raw: "real64", type: Float64Array },
};

/** @param {unknown} dtype */
export const elementNamed = (dtype) => choice("a dtype", dtype, ELEMENTS);

/** @param {raw.ElementType} name */
export const elementOfRaw = (name) =>
  /** @type {Element} */ (Object.values(ELEMENTS).find((it) => it.raw === name));

/**
 * Bytes are not taken for booleans.
 * @param {unknown} type A typed array's class.
 */
export const elementOfType = (type) =>
  Object.values(ELEMENTS).find((it) => it.type === type && it.dtype !== "bool");

/**
 * @template T
 * @param {T | readonly T[]} value
 * @returns {readonly T[]}
 */
export const listOf = (value) => (Array.isArray(value) ? value : [/** @type {T} */ (value)]);

/** @param {number | readonly number[]} shape */
export const rawShape = (shape) =>
  BigUint64Array.from(listOf(shape), (it) => BigInt(whole("an axis's length", it)));

/** @param {unknown} axis */
export const rawAxis = (axis) => whole("an axis", axis, -(2 ** 31), 2 ** 31 - 1);

/** @param {number | readonly number[] | undefined} axes */
export const rawAxes = (axes) => (axes === undefined ? undefined : Int32Array.from(listOf(axes), rawAxis));

/**
 * JavaScript cannot tell 2 from 2.0, so a number is an integer wherever `int32` holds it.
 * @param {number | boolean} value
 * @returns {raw.Operand}
 */
export function rawScalar(value) {
  if (typeof value === "boolean") return { tag: "boolean", val: value };
  return Object.is(value | 0, value) ? { tag: "integer", val: BigInt(value) } : { tag: "real", val: value };
}

/**
 * @param {Subscript} subscript
 * @returns {raw.Subscript}
 */
export function rawSubscript(subscript) {
  if (typeof subscript === "number") return { tag: "at", val: BigInt(signed("an index", subscript)) };
  if (subscript === null) return { tag: "new-axis" };
  if (subscript === "...") return { tag: "ellipsis" };
  if (!Array.isArray(subscript) || subscript.length > 3) {
    throw new TypeError(
      `a subscript must be an index, [start, stop, step], null or "...", not ${mention(subscript)}`,
    );
  }
  const [start, stop, step = 1n] = subscript.map((it) =>
    it === null || it === undefined ? undefined : BigInt(signed("a bound", it)),
  );
  return { tag: "span", val: { start, stop, step } };
}

/**
 * The shape of nested arrays, and their numbers in row-major order.
 * @param {unknown} nested
 */
export function flatten(nested) {
  /** @param {unknown} value */
  const isRow = (value) => Array.isArray(value) || isTypedArray(value);
  const shape = [];
  let level = [nested];
  while (isRow(level[0])) {
    const length = level[0].length;
    shape.push(length);
    if (shape.length > 16) throw new RangeError("an array can have at most 16 axes");
    level = level.flatMap((row) => {
      if (isRow(row) && row.length === length) return Array.from(/** @type {ArrayLike<unknown>} */ (row));
      throw new RangeError(`the rows along axis ${shape.length - 1} must all have ${length} elements`);
    });
  }
  return { shape, values: /** @type {number[]} */ (level) };
}
