import type { Operand } from "./ndarray.js";
/** @import { Operand } from "./ndarray.js" */
/** @param {Operand} a */
export declare const softmax: (a: Operand, axis?: number) => import("./ndarray.js").NDArray;
/** @param {Operand} a */
export declare const gelu: (a: Operand) => import("./ndarray.js").NDArray;
/**
 * Along the last axis.
 * @param {Operand} a
 * @param {Operand} [weight]
 * @param {Operand} [bias]
 */
export declare const layerNorm: (a: Operand, weight?: Operand, bias?: Operand, epsilon?: number) => import("./ndarray.js").NDArray;
/**
 * `softmax(scale * q kᵀ) v`. Each array is (batch..., tokens, features).
 * @param {Operand} q
 * @param {Operand} k
 * @param {Operand} v
 * @param {{ scale?: number, causal?: boolean, mask?: Operand }} [options] `scale` is by default one over the square
 *   root of the features. If `causal`, a query sees only the keys up to its own place, with the last query at the
 *   last key. A `mask` is broadcast to (batch..., queries, keys). Its numbers are added to the scaled scores, or its
 *   booleans say which keys are seen.
 */
export declare const attention: (q: Operand, k: Operand, v: Operand, options?: {
    scale?: number;
    causal?: boolean;
    mask?: Operand;
}) => import("./ndarray.js").NDArray;
export type Convolution = {
    /**
     * 1 by default.
     */
    stride?: number | readonly number[];
    /**
     * How many zeros to add on both sides, 0 by
     * default. An item may be `[before, after]`.
     */
    padding?: number | readonly (number | readonly number[])[];
    /**
     * 1 by default.
     */
    dilation?: number | readonly number[];
    /**
     * 1 by default.
     */
    groups?: number;
};
/**
 * But for `groups`, each is a number, or a list with an item for each axis of space.
 * @typedef {object} Convolution
 * @property {number | readonly number[]} [stride] 1 by default.
 * @property {number | readonly (number | readonly number[])[]} [padding] How many zeros to add on both sides, 0 by
 *   default. An item may be `[before, after]`.
 * @property {number | readonly number[]} [dilation] 1 by default.
 * @property {number} [groups] 1 by default.
 */
/**
 * A network's convolution.
 * @param {Operand} x As (batch, channels, space...).
 * @param {Operand} weights As (outputs, channels / groups, window...).
 * @param {Convolution} [options]
 */
export declare const conv: (x: Operand, weights: Operand, options?: Convolution) => import("./ndarray.js").NDArray;
