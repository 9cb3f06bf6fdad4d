import type { NDArray, Operand } from "./ndarray.js";
/** @param {readonly Operand[]} parts */
export declare const concatenate: (parts: readonly Operand[], axis?: number) => NDArray;
/**
 * Joins arrays of one shape along a new axis.
 * @param {readonly Operand[]} parts
 */
export declare const stack: (parts: readonly Operand[], axis?: number) => NDArray;
/**
 * The whole array, so many times along each axis.
 * @param {Operand} a
 * @param {number | readonly number[]} counts
 */
export declare const tile: (a: Operand, counts: number | readonly number[]) => NDArray;
/**
 * Each element, so many times.
 * @param {Operand} a
 * @param {Operand} counts A number, or one for each element along the axis.
 * @param {number} [axis] By default, the array is flattened.
 */
export declare const repeat: (a: Operand, counts: Operand, axis?: number) => NDArray;
/**
 * Moves the elements `shift` places on. Those that pass the end come back at the start.
 * @param {Operand} a
 * @param {number} shift
 * @param {number} [axis] By default, they move in row-major order.
 */
export declare const roll: (a: Operand, shift: number, axis?: number) => NDArray;
/**
 * The differences between neighbours, taken `times` times.
 * @param {Operand} a
 */
export declare const diff: (a: Operand, times?: number, axis?: number) => NDArray;
/**
 * @param {Operand} a
 * @param {Operand} indices
 * @param {number} [axis] By default, the array is flattened.
 */
export declare const take: (a: Operand, indices: Operand, axis?: number) => NDArray;
/**
 * Picks from each line along `axis` by that line of `indices`, such as `argsort` gives.
 * @param {Operand} a
 * @param {Operand} indices
 */
export declare const takeAlongAxis: (a: Operand, indices: Operand, axis?: number) => NDArray;
/**
 * @param {Operand} a
 * @param {number | readonly number[] | readonly (readonly number[])[]} widths How many elements to add: a number,
 *   `[before, after]`, or such a pair for each axis.
 * @param {{ mode?: "constant" | "edge" | "reflect" | "symmetric" | "wrap",
 *   value?: number | bigint | boolean }} [options] By default, the constant 0.
 */
export declare const pad: (a: Operand, widths: number | readonly number[] | readonly (readonly number[])[], options?: {
    mode?: "constant" | "edge" | "reflect" | "symmetric" | "wrap";
    value?: number | bigint | boolean;
}) => NDArray;
