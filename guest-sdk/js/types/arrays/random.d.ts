import type { DType } from "./dtypes.js";
import type { NDArray, Operand } from "./ndarray.js";
export type Shape = number | readonly number[];
/** @import { DType } from "./dtypes.js" */
/** @import { NDArray, Operand } from "./ndarray.js" */
/** @typedef {number | readonly number[]} Shape By default there are no axes, and the array is one number. */
/**
 * Makes random arrays on the device. The same seed and calls give the same numbers on every device and in every SDK.
 * They are not NumPy's numbers, and are not fit for secrets.
 */
export declare class Generator {
    #private;
    /** @param {number | bigint} seed From 0 to 2^64 - 1. */
    constructor(seed: number | bigint);
    /**
     * From 0 up to, but without, 1.
     * @param {Shape} [shape]
     * @param {DType} [dtype]
     */
    random(shape?: Shape, dtype?: DType): NDArray;
    /**
     * With a mean of 0 and a standard deviation of 1.
     * @param {Shape} [shape]
     * @param {DType} [dtype]
     */
    standardNormal(shape?: Shape, dtype?: DType): NDArray;
    /**
     * From `low` up to, but without, `high`.
     * @param {number | bigint} low
     * @param {number | bigint} high
     * @param {Shape} [shape]
     * @param {DType} [dtype]
     */
    integers(low: number | bigint, high: number | bigint, shape?: Shape, dtype?: DType): NDArray;
    /**
     * In a random order: the integers below a number, or an array's items along its first axis.
     * @param {Operand} source
     * @returns {NDArray}
     */
    permutation(source: Operand): NDArray;
}
/** @param {number | bigint} seed */
export declare const defaultRng: (seed: number | bigint) => Generator;
