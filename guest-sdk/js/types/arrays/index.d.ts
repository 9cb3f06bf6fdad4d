import { NDArray } from "./ndarray.js";
export * from "./functions.js";
import type { DType, Operand } from "./ndarray.js";
/** @import { DType, Operand } from "./ndarray.js" */
/**
 * A snapshot of a typed array, nested arrays or a `Buffer`.
 * @param {Operand} source
 * @param {DType} [dtype]
 * @returns {NDArray}
 */
export declare function array(source: Operand, dtype?: DType): NDArray;
/**
 * `value`, broadcast. It takes no memory.
 * @param {number | readonly number[]} shape
 * @param {Operand} value
 * @param {DType} [dtype]
 */
export declare function full(shape: number | readonly number[], value: Operand, dtype?: DType): NDArray;
/**
 * @param {number | readonly number[]} shape
 * @param {DType} [dtype]
 */
export declare const zeros: (shape: number | readonly number[], dtype?: DType) => NDArray;
/**
 * @param {number | readonly number[]} shape
 * @param {DType} [dtype]
 */
export declare const ones: (shape: number | readonly number[], dtype?: DType) => NDArray;
/**
 * From `start` up to `stop`, which is left out. With one number, from 0 up to that.
 * @param {number} start
 * @param {number} [stop]
 * @param {DType} [dtype]
 */
export declare function arange(start: number, stop?: number, step?: number, dtype?: DType): NDArray;
/**
 * @param {Operand} condition
 * @param {Operand} ifTrue
 * @param {Operand} ifFalse
 */
export declare const where: (condition: Operand, ifTrue: Operand, ifFalse: Operand) => NDArray;
/**
 * @param {Operand} a
 * @param {Operand} least
 * @param {Operand} most
 */
export declare const clip: (a: Operand, least: Operand, most: Operand) => NDArray;
/**
 * Vectors count as one row or column, and leading axes are broadcast as a batch.
 * @param {Operand} a
 * @param {Operand} b
 */
export declare const matmul: (a: Operand, b: Operand) => NDArray;
/** @param {readonly Operand[]} parts */
export declare const concatenate: (parts: readonly Operand[], axis?: number) => NDArray;
/**
 * Queues the computing of arrays, which then keep their elements on the device. What they share is computed once.
 * @param {...NDArray} arrays
 */
export declare function evaluate(...arrays: NDArray[]): void;
