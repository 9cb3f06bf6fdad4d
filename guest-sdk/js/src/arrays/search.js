// Sorting, searching and counting. Sorts are stable, and NaN is the greatest.

import { choice, onlyKeys, whole } from "../checks.js";
import { scope } from "../resource.js";
import { axisOf, axisOptions, flag } from "./convert.js";
import { array, asIntegers, asarray, linspace } from "./create.js";
import { apply, applyMany } from "./ndarray.js";

/** @import { NDArray, Operand } from "./ndarray.js" */

/** @typedef {number | { axis?: number, descending?: boolean }} Order By default, rising along the last axis. */

/** @param {Order} [order] */
function orderOptions(order) {
  const { axis = -1, descending } = axisOptions(order, ["descending"]);
  return [axisOf(axis), flag(descending)];
}

/**
 * A sorted copy.
 * @param {Operand} a
 * @param {Order} [order]
 */
export const sort = (a, order) => apply("sort", [a], orderOptions(order));

/**
 * The indices that would sort it.
 * @param {Operand} a
 * @param {Order} [order]
 */
export const argsort = (a, order) => apply("argsort", [a], orderOptions(order));

/**
 * The `k` greatest elements and their indices, the best first.
 * @param {Operand} a
 * @param {number} k
 * @param {number | { axis?: number, largest?: boolean }} [along] By default, the last axis. With `largest: false`,
 *   the least elements.
 */
export function topK(a, k, along) {
  const { axis = -1, largest = true } = axisOptions(along, ["largest"]);
  const [values, indices] = applyMany("top_k", [a], [whole("`k`", k), axisOf(axis), flag(largest)]);
  return { values, indices };
}

/**
 * For each axis, the indices of the elements that are not zero. It waits, since their number depends on the elements.
 * @param {Operand} a
 */
export const nonzero = (a) => applyMany("nonzero", [a]);

/**
 * Of the flattened array: its distinct `values`, sorted; the `indices` where they first occur; each element's place
 * among them, as `inverse`; and their `counts`. All NaNs count as one. It waits too.
 * @param {Operand} a
 */
export function uniqueAll(a) {
  const [values, indices, inverse, counts] = applyMany("unique", [a], [flag(true)]);
  return { values, indices, inverse, counts };
}

/**
 * Only the `values` of `uniqueAll`.
 * @param {Operand} a
 */
export const unique = (a) => scope(() => uniqueAll(a).values);

/**
 * For each value, how many elements of a sorted vector are less; or with `"right"`, less or equal.
 * @param {Operand} sorted
 * @param {Operand} values
 * @param {"left" | "right"} [side]
 */
export const searchsorted = (sorted, values, side = "left") =>
  apply("searchsorted", [sorted, values], [choice("`side`", side, { left: 0, right: 1 })]);

/**
 * How often each of 0, 1, 2 and so on occurs in a vector, or the sum of its `weights`.
 * @param {Operand} a
 * @param {{ weights?: Operand, minlength?: number }} [options]
 */
export const bincount = (a, options = {}) =>
  scope(() => {
    onlyKeys("the options", options, ["weights", "minlength"]);
    const { weights, minlength = 0 } = options;
    const operands = weights === undefined ? [asIntegers(a)] : [asIntegers(a), weights];
    return apply("bincount", operands, [whole("`minlength`", minlength)]);
  });

/**
 * @typedef {object} Bins
 * @property {Operand} [bins] A number of equal bins, 10 by default; or their rising edges.
 * @property {readonly [number, number]} [range] What equal bins cover. By default, from the least element to the
 *   greatest, which must be waited for.
 * @property {Operand} [weights] How much each element counts.
 */

/**
 * How many elements fall in each bin. Only the last bin has its upper edge.
 * @param {Operand} a
 * @param {Bins} [options]
 * @returns {{ counts: NDArray, edges: NDArray }}
 */
export const histogram = (a, options = {}) =>
  scope(() => {
    onlyKeys("the options", options, ["bins", "range", "weights"]);
    const { bins = 10, range, weights } = options;
    const values = asarray(a);
    const isEven = typeof bins === "number";
    const edges = isEven ? evenEdges(bins, range ?? extremes(values)) : array(bins);
    const operands = weights === undefined ? [values, edges] : [values, edges, weights];
    return { counts: apply("histogram", operands, [flag(isEven)]), edges };
  });

/** @param {NDArray} values */
const extremes = (values) =>
  values.size === 0 ? [0, 1] : [values.min(), values.max()].map((it) => Number(it.item()));

/**
 * @param {number} bins
 * @param {readonly number[]} range
 */
function evenEdges(bins, [least, most]) {
  if (!Number.isFinite(least) || !Number.isFinite(most) || least > most) {
    throw new RangeError(`bins cannot go from ${least} to ${most}`);
  }
  // As in NumPy, a range with no width gets one of 1.
  const margin = least === most ? 0.5 : 0;
  return linspace(least - margin, most + margin, whole("`bins`", bins, 1) + 1);
}
