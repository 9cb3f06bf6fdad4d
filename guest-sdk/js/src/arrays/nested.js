// Between nested arrays, and a shape with the elements in row-major order.

import { isTypedArray } from "../compute/elements.js";

/** @param {unknown} nested */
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
  return { shape, values: /** @type {(number | bigint)[]} */ (level) };
}

/**
 * @param {readonly number[]} shape
 * @param {ArrayLike<number | bigint>} elements
 * @param {(element: number | bigint) => number | bigint | boolean} convert
 */
export function nest(shape, elements, convert) {
  let next = 0;
  /** @type {(axis: number) => import("./base.js").Nested} */
  const along = (axis) =>
    axis === shape.length
      ? convert(elements[next++])
      : Array.from({ length: shape[axis] }, () => along(axis + 1));
  return along(0);
}
