// Views: the same memory in another shape or order.

import { signed, whole } from "../checks.js";
import { scope } from "../resource.js";
import { axesOf, axisOf, lengthsOf, positionOf } from "./convert.js";
import { asarray } from "./create.js";
import { apply } from "./ndarray.js";

/** @import { Axes, NDArray, Operand, Subscript } from "./ndarray.js" */

/**
 * One subscript on an axis, with the axes before it kept whole.
 * @internal
 * @param {NDArray} a
 * @param {number} position
 * @param {Subscript} subscript
 */
export const sliceOn = (a, position, subscript) => a.slice(...Array(position).fill([]), subscript);

/**
 * Reverses the order of the elements along some axes, or all.
 * @param {Operand} a
 * @param {Axes} [axes]
 */
export const flip = (a, axes) =>
  scope(() => {
    const array = asarray(a);
    return apply("flip", [array], axesOf(axes, array));
  });

/**
 * @param {Operand} a
 * @param {number} first
 * @param {number} second
 */
export const swapaxes = (a, first, second) =>
  scope(() => {
    const array = asarray(a);
    const order = axesOf(undefined, array);
    order[positionOf(first, array.ndim)] = second;
    order[positionOf(second, array.ndim)] = first;
    return array.transpose(order);
  });

/**
 * Adds an axis of length 1, which is `axis` of the result.
 * @param {Operand} a
 * @param {number} axis
 */
export const expandDims = (a, axis) =>
  scope(() => {
    const array = asarray(a);
    return sliceOn(array, positionOf(axis, array.ndim + 1), null);
  });

/**
 * It is read-only.
 * @param {Operand} a
 * @param {number | readonly number[]} shape
 */
export const broadcastTo = (a, shape) => scope(() => apply("broadcast_to", [asarray(a)], lengthsOf(shape)));

/**
 * It is read-only. A positive `offset` is above the main diagonal.
 * @param {Operand} a
 */
export const diagonal = (a, offset = 0, rowAxis = 0, columnAxis = 1) =>
  apply("diagonal", [a], [signed("`offset`", offset), axisOf(rowAxis), axisOf(columnAxis)]);

/**
 * Every run of `length` elements along `axis`, in a new last axis. It is read-only.
 * @param {Operand} a
 * @param {number} length
 */
export const slidingWindowView = (a, length, axis = -1) =>
  apply("sliding_window", [a], [axisOf(axis), whole("a window's length", length)]);

/**
 * @param {Operand} a
 * @param {number | readonly number[]} sections A number of equal parts, or the places between the parts.
 * @returns {NDArray[]}
 */
export const split = (a, sections, axis = 0) =>
  scope(() => {
    const array = asarray(a);
    const position = positionOf(axis, array.ndim);
    const places = Array.isArray(sections) ? sections : equalCuts(array.shape[position], sections);
    return [0, ...places].map((start, part) => sliceOn(array, position, [start, places[part]]));
  });

/**
 * @param {number} length
 * @param {unknown} sections
 */
function equalCuts(length, sections) {
  const count = whole("the number of parts", sections, 1);
  if (length % count !== 0)
    throw new RangeError(`an axis of length ${length} does not have ${count} equal parts`);
  return Array.from({ length: count - 1 }, (_, part) => ((part + 1) * length) / count);
}
