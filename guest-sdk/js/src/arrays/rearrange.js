// Copies that are joined, repeated, shifted, padded or picked from.

import { onlyKeys, signed, whole } from "../checks.js";
import { scope } from "../resource.js";
import { axisOf, lengthsOf, listOf, positionOf } from "./convert.js";
import { asIntegers, asarray } from "./create.js";
import { apply } from "./ndarray.js";
import { Text } from "./operands.js";
import { expandDims, sliceOn } from "./views.js";

/** @import { NDArray, Operand } from "./ndarray.js" */

/**
 * As in NumPy, a function that is given no axis works on the flattened array. Call it in a `scope`.
 * @internal
 * @param {Operand} a
 * @param {number | undefined} axis
 * @returns {NDArray}
 */
export const flatUnless = (a, axis) => (axis === undefined ? asarray(a).reshape(-1) : asarray(a));

/** @param {readonly Operand[]} parts */
export const concatenate = (parts, axis = 0) => apply("concatenate", parts, [axisOf(axis)]);

/**
 * Joins arrays of one shape along a new axis.
 * @param {readonly Operand[]} parts
 */
export const stack = (parts, axis = 0) =>
  scope(() => {
    const expanded = parts.map((part) => expandDims(part, axis));
    return concatenate(expanded, axis);
  });

/**
 * The whole array, so many times along each axis.
 * @param {Operand} a
 * @param {number | readonly number[]} counts
 */
export const tile = (a, counts) => scope(() => apply("tile", [asarray(a)], lengthsOf(counts)));

/**
 * Each element, so many times.
 * @param {Operand} a
 * @param {Operand} counts A number, or one for each element along the axis.
 * @param {number} [axis] By default, the array is flattened.
 */
export const repeat = (a, counts, axis) =>
  scope(() => {
    const times = typeof counts === "number" ? BigInt(whole("a count", counts)) : asIntegers(counts);
    return apply("repeat", [flatUnless(a, axis), times], [axisOf(axis ?? 0)]);
  });

/**
 * Moves the elements `shift` places on. Those that pass the end come back at the start.
 * @param {Operand} a
 * @param {number} shift
 * @param {number} [axis] By default, they move in row-major order.
 */
export const roll = (a, shift, axis) =>
  scope(() => {
    const array = asarray(a);
    const rolled = apply("roll", [flatUnless(array, axis)], [signed("`shift`", shift), axisOf(axis ?? 0)]);
    return axis === undefined ? rolled.reshape(array.shape) : rolled;
  });

/**
 * The differences between neighbours, taken `times` times.
 * @param {Operand} a
 */
export const diff = (a, times = 1, axis = -1) => apply("diff", [a], [whole("`times`", times), axisOf(axis)]);

/**
 * @param {Operand} a
 * @param {Operand} indices
 * @param {number} [axis] By default, the array is flattened.
 */
export const take = (a, indices, axis) =>
  scope(() => {
    const array = flatUnless(a, axis);
    return sliceOn(array, positionOf(axis ?? 0, array.ndim), asIntegers(indices));
  });

/**
 * Picks from each line along `axis` by that line of `indices`, such as `argsort` gives.
 * @param {Operand} a
 * @param {Operand} indices
 */
export const takeAlongAxis = (a, indices, axis = -1) =>
  scope(() => apply("take_along_axis", [a, asIntegers(indices)], [axisOf(axis)]));

/**
 * @param {Operand} a
 * @param {number | readonly number[] | readonly (readonly number[])[]} widths How many elements to add: a number,
 *   `[before, after]`, or such a pair for each axis.
 * @param {{ mode?: "constant" | "edge" | "reflect" | "symmetric" | "wrap",
 *   value?: number | bigint | boolean }} [options] By default, the constant 0.
 */
export const pad = (a, widths, options = {}) =>
  scope(() => {
    onlyKeys("the options", options, ["mode", "value"]);
    const { mode = "constant", value } = options;
    const array = asarray(a);
    const isForEachAxis = Array.isArray(widths) && Array.isArray(widths[0]);
    const pairs = (isForEachAxis ? widths : Array(array.ndim).fill(widths)).flatMap(pairOf);
    const operands = value === undefined ? [array, new Text(mode)] : [array, new Text(mode), value];
    return apply("pad", operands, pairs);
  });

/**
 * `[before, after]`, from that or from one number for both.
 * @internal
 * @param {number | readonly number[]} widths
 */
export function pairOf(widths) {
  const list = listOf(widths);
  if (list.length > 2)
    throw new RangeError(`padding is a number or [before, after], not ${list.length} numbers`);
  return [list[0], list.at(-1)].map((it) => whole("the padding", it));
}
