import type { Axes, NDArray, Operand } from "./ndarray.js";
/**
 * Reverses the order of the elements along some axes, or all.
 * @param {Operand} a
 * @param {Axes} [axes]
 */
export declare const flip: (a: Operand, axes?: Axes) => NDArray;
/**
 * @param {Operand} a
 * @param {number} first
 * @param {number} second
 */
export declare const swapaxes: (a: Operand, first: number, second: number) => NDArray;
/**
 * Adds an axis of length 1, which is `axis` of the result.
 * @param {Operand} a
 * @param {number} axis
 */
export declare const expandDims: (a: Operand, axis: number) => NDArray;
/**
 * It is read-only.
 * @param {Operand} a
 * @param {number | readonly number[]} shape
 */
export declare const broadcastTo: (a: Operand, shape: number | readonly number[]) => NDArray;
/**
 * It is read-only. A positive `offset` is above the main diagonal.
 * @param {Operand} a
 */
export declare const diagonal: (a: Operand, offset?: number, rowAxis?: number, columnAxis?: number) => NDArray;
/**
 * Every run of `length` elements along `axis`, in a new last axis. It is read-only.
 * @param {Operand} a
 * @param {number} length
 */
export declare const slidingWindowView: (a: Operand, length: number, axis?: number) => NDArray;
/**
 * @param {Operand} a
 * @param {number | readonly number[]} sections A number of equal parts, or the places between the parts.
 * @returns {NDArray[]}
 */
export declare const split: (a: Operand, sections: number | readonly number[], axis?: number) => NDArray[];
