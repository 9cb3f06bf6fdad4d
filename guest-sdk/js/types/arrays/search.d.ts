import type { NDArray, Operand } from "./ndarray.js";
export type Order = number | {
    axis?: number;
    descending?: boolean;
};
/**
 * A sorted copy.
 * @param {Operand} a
 * @param {Order} [order]
 */
export declare const sort: (a: Operand, order?: Order) => NDArray;
/**
 * The indices that would sort it.
 * @param {Operand} a
 * @param {Order} [order]
 */
export declare const argsort: (a: Operand, order?: Order) => NDArray;
/**
 * The `k` greatest elements and their indices, the best first.
 * @param {Operand} a
 * @param {number} k
 * @param {number | { axis?: number, largest?: boolean }} [along] By default, the last axis. With `largest: false`,
 *   the least elements.
 */
export declare function topK(a: Operand, k: number, along?: number | {
    axis?: number;
    largest?: boolean;
}): {
    values: NDArray;
    indices: NDArray;
};
/**
 * For each axis, the indices of the elements that are not zero. It waits, since their number depends on the elements.
 * @param {Operand} a
 */
export declare const nonzero: (a: Operand) => NDArray[];
/**
 * Of the flattened array: its distinct `values`, sorted; the `indices` where they first occur; each element's place
 * among them, as `inverse`; and their `counts`. All NaNs count as one. It waits too.
 * @param {Operand} a
 */
export declare function uniqueAll(a: Operand): {
    values: NDArray;
    indices: NDArray;
    inverse: NDArray;
    counts: NDArray;
};
/**
 * Only the `values` of `uniqueAll`.
 * @param {Operand} a
 */
export declare const unique: (a: Operand) => NDArray;
/**
 * For each value, how many elements of a sorted vector are less; or with `"right"`, less or equal.
 * @param {Operand} sorted
 * @param {Operand} values
 * @param {"left" | "right"} [side]
 */
export declare const searchsorted: (sorted: Operand, values: Operand, side?: "left" | "right") => NDArray;
/**
 * How often each of 0, 1, 2 and so on occurs in a vector, or the sum of its `weights`.
 * @param {Operand} a
 * @param {{ weights?: Operand, minlength?: number }} [options]
 */
export declare const bincount: (a: Operand, options?: {
    weights?: Operand;
    minlength?: number;
}) => NDArray;
export type Bins = {
    /**
     * A number of equal bins, 10 by default; or their rising edges.
     */
    bins?: Operand;
    /**
     * What equal bins cover. By default, from the least element to the
     * greatest, which must be waited for.
     */
    range?: readonly [number, number];
    /**
     * How much each element counts.
     */
    weights?: Operand;
};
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
export declare const histogram: (a: Operand, options?: Bins) => {
    counts: NDArray;
    edges: NDArray;
};
