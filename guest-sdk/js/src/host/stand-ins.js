/**
 * @typedef {object} Source
 * @property {import("../arrays/ndarray.js").NDArray | undefined} array The elements, while only the device has them.
 * @property {() => import("../compute/elements.js").TypedArray} fetch
 */

/**
 * The results of offloaded calls, which stand in for typed arrays.
 * @type {WeakMap<object, Source>}
 */
export const standIns = new WeakMap();

/**
 * The typed array that a value stands in for, or else the value.
 * @template T
 * @param {T} value
 * @returns {T}
 */
export const fetched = (value) =>
  /** @type {T} */ (standIns.get(/** @type {object} */ (value))?.fetch() ?? value);
