// Walks arguments and results: values alone, or in arrays and plain objects.

import { isPlainObject } from "../checks.js";
import { NDArray } from "./ndarray.js";

/**
 * The same arrays and objects, with each value in them replaced.
 * @param {unknown} value
 * @param {(leaf: unknown) => unknown} change
 * @returns {unknown}
 */
export function mapLeaves(value, change) {
  if (Array.isArray(value)) return value.map((it) => mapLeaves(it, change));
  if (!isPlainObject(value)) return change(value);
  return Object.fromEntries(Object.entries(value).map(([key, it]) => [key, mapLeaves(it, change)]));
}

/**
 * The `NDArray`s in a value, in the order in which `mapLeaves` comes to them.
 * @param {unknown} value
 */
export function arraysIn(value) {
  /** @type {NDArray[]} */
  const arrays = [];
  mapLeaves(value, (it) => {
    if (it instanceof NDArray) arrays.push(it);
  });
  return arrays;
}
