import { NDArray } from "./ndarray.js";
import type { DType } from "./dtypes.js";
import type { Operand } from "./ndarray.js";
/** @import { DType } from "./dtypes.js" */
/** @import { Operand } from "./ndarray.js" */
/**
 * A snapshot of a typed array, nested arrays, another array or a `Buffer`. A stored or read-only buffer is not copied,
 * so the array shows what is later written through another view of that buffer.
 * @param {Operand} source
 * @param {DType} [dtype]
 * @returns {NDArray}
 */
export declare function array(source: Operand, dtype?: DType): NDArray;
/**
 * The same, but an `NDArray` is returned as it is.
 * @param {Operand} source
 * @returns {NDArray}
 */
export declare const asarray: (source: Operand) => NDArray;
/**
 * `value`, broadcast. It takes no memory until it is computed.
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
 * `count` evenly spaced numbers, from `first` to exactly `last`.
 * @param {number} first
 * @param {number} last
 * @param {DType} [dtype]
 */
export declare function linspace(first: number, last: number, count?: number, dtype?: DType): NDArray;
/**
 * The square matrix with ones on its diagonal.
 * @param {number} length
 * @param {DType} [dtype]
 */
export declare const eye: (length: number, dtype?: DType) => NDArray;
