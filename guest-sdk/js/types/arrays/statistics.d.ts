import type { Along, NDArray, Operand, Spread } from "./ndarray.js";
export type Reduction = (a: Operand, along?: Along) => NDArray;
export type Deviation = (a: Operand, along?: Spread) => NDArray;
export type Scan = (a: Operand, axis?: number) => NDArray;
/** @type {Reduction} */
export declare const sum: Reduction;
/** @type {Reduction} */
export declare const prod: Reduction;
/** @type {Reduction} */
export declare const min: Reduction;
/** @type {Reduction} */
export declare const max: Reduction;
/** @type {Reduction} */
export declare const mean: Reduction;
/** @type {Reduction} */
export declare const any: Reduction;
/** @type {Reduction} */
export declare const all: Reduction;
/** @type {Reduction} */
export declare const argmin: Reduction;
/** @type {Reduction} */
export declare const argmax: Reduction;
/** @type {Deviation} */
export declare const std: Deviation;
/** @type {Deviation} */
declare const variance: Deviation;
export { variance as var };
/** @type {Scan} */
export declare const cumsum: Scan;
/** @type {Scan} */
export declare const cumprod: Scan;
/** @type {Scan} */
export declare const cummin: Scan;
/** @type {Scan} */
export declare const cummax: Scan;
/**
 * @param {Operand} a
 * @param {Operand} q From 0 to 1. If it is an array, its axes come first in the result.
 * @param {number | { axis?: number, method?: "linear" | "lower" | "higher" | "nearest" | "midpoint" }} [along] By
 *   default, the array is flattened, and the method is `linear`.
 */
export declare const quantile: (a: Operand, q: Operand, along?: number | {
    axis?: number;
    method?: "linear" | "lower" | "higher" | "nearest" | "midpoint";
}) => NDArray;
/**
 * @param {Operand} a
 * @param {number} [axis] By default, the array is flattened.
 */
export declare const median: (a: Operand, axis?: number) => NDArray;
