import type { Operand } from "./ndarray.js";
export type Overlap = "full" | "same" | "valid";
/** @import { Operand } from "./ndarray.js" */
/**
 * Which results to give: wherever the vectors overlap at all; the middle ones, as many as the longer has elements;
 * or only where they overlap wholly.
 * @typedef {"full" | "same" | "valid"} Overlap
 */
/**
 * Vectors count as one row or column, and leading axes are broadcast as a batch.
 * @param {Operand} a
 * @param {Operand} b
 */
export declare const matmul: (a: Operand, b: Operand) => import("./ndarray.js").NDArray;
/**
 * @param {string} subscripts Such as `"ij,kj->ik"`.
 * @param {...Operand} arrays
 */
export declare const einsum: (subscripts: string, ...arrays: Operand[]) => import("./ndarray.js").NDArray;
/**
 * Of two vectors.
 * @param {Operand} a
 * @param {Operand} v
 * @param {Overlap} [mode]
 */
export declare const convolve: (a: Operand, v: Operand, mode?: Overlap) => import("./ndarray.js").NDArray;
/**
 * Of two vectors.
 * @param {Operand} a
 * @param {Operand} v
 * @param {Overlap} [mode]
 */
export declare const correlate: (a: Operand, v: Operand, mode?: Overlap) => import("./ndarray.js").NDArray;
