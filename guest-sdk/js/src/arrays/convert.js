// From JavaScript's plain values to those of the `tensors` interface.

import { isPlainObject, mention, onlyKeys, signed, whole } from "../checks.js";

/** @import * as raw from "warpbox:gpu/tensors@0.1.0" */

/**
 * @template T
 * @param {T | readonly T[]} value
 * @returns {readonly T[]}
 */
export const listOf = (value) => (Array.isArray(value) ? value : [/** @type {T} */ (value)]);

/** @param {number | readonly number[]} shape */
export const lengthsOf = (shape) => listOf(shape).map((it) => whole("an axis's length", it));

/** @param {number | readonly number[]} shape */
export const rawShape = (shape) => BigUint64Array.from(lengthsOf(shape), BigInt);

/** @param {unknown} axis */
export const axisOf = (axis) => whole("an axis", axis, -(2 ** 31), 2 ** 31 - 1);

/**
 * @param {number | readonly number[] | undefined} axes By default, all of them.
 * @param {{ readonly ndim: number }} array
 */
export const axesOf = (axes, array) =>
  axes === undefined ? [...Array(array.ndim).keys()] : listOf(axes).map(axisOf);

/**
 * Which of `ndim` axes this is, counted from the first.
 * @param {unknown} axis
 * @param {number} ndim
 */
export function positionOf(axis, ndim) {
  const given = whole("an axis", axis, -ndim, ndim - 1);
  return given < 0 ? given + ndim : given;
}

/** @param {unknown} value */
export const flag = (value) => (value ? 1 : 0);

/**
 * The options of a function that also takes an axis alone.
 * @template {object} T
 * @param {number | readonly number[] | T | undefined} given
 * @param {readonly string[]} others The names of its options, apart from `axis`.
 * @returns {Partial<T>}
 */
export function axisOptions(given, others) {
  const options = isPlainObject(given) ? given : { axis: given };
  onlyKeys("the options", options, ["axis", ...others]);
  return /** @type {Partial<T>} */ (options);
}

/**
 * For an integer that its type cannot hold. It has the details of the host's error for the same.
 * @param {string} message
 */
export const overflowError = (message) =>
  Object.assign(new RangeError(message), { details: { kind: "overflow" } });

/**
 * @param {unknown} value
 * @returns {value is number | bigint | boolean}
 */
export const isScalar = (value) =>
  typeof value === "number" || typeof value === "boolean" || typeof value === "bigint";

/**
 * JavaScript cannot tell 2 from 2.0, so a number is an integer wherever `int32` holds it. A larger whole number is
 * one only if `takesLargeIntegers` says so.
 * @param {number | bigint | boolean} value
 * @param {() => boolean} takesLargeIntegers
 * @returns {raw.Operand}
 */
export function rawScalar(value, takesLargeIntegers) {
  if (typeof value === "boolean") return { tag: "boolean", val: value };
  if (typeof value === "bigint") {
    if (BigInt.asIntN(64, value) === value) return { tag: "integer", val: value };
    if (BigInt.asUintN(64, value) === value) return { tag: "natural", val: value };
    throw overflowError(`no integer type holds ${mention(value)}`);
  }
  const isSmall = Object.is(value | 0, value);
  const isInteger = isSmall || (value !== 0 && Number.isSafeInteger(value) && takesLargeIntegers());
  return isInteger ? { tag: "integer", val: BigInt(value) } : { tag: "real", val: value };
}

/**
 * A subscript that is not an array of indices or a mask.
 * @param {unknown} subscript
 * @returns {raw.Subscript}
 */
export function plainSubscript(subscript) {
  if (typeof subscript === "number") return { tag: "at", val: BigInt(signed("an index", subscript)) };
  if (typeof subscript === "bigint") return plainSubscript(Number(subscript));
  if (subscript === null) return { tag: "new-axis" };
  if (subscript === "...") return { tag: "ellipsis" };
  if (!Array.isArray(subscript) || subscript.length > 3) {
    const wanted = 'an index, [start, stop, step], null, "...", an NDArray or a typed array';
    throw new TypeError(`a subscript must be ${wanted}, not ${mention(subscript)}`);
  }
  const [start, stop, step = 1n] = subscript.map((it) =>
    it === null || it === undefined ? undefined : BigInt(signed("a bound", it)),
  );
  return { tag: "span", val: { start, stop, step } };
}
