// Sums of products.

import { apply } from "./ndarray.js";
import { Text } from "./operands.js";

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
export const matmul = (a, b) => apply("matmul", [a, b]);

/**
 * @param {string} subscripts Such as `"ij,kj->ik"`.
 * @param {...Operand} arrays
 */
export const einsum = (subscripts, ...arrays) => apply("einsum", [new Text(subscripts), ...arrays]);

/**
 * Of two vectors.
 * @param {Operand} a
 * @param {Operand} v
 * @param {Overlap} [mode]
 */
export const convolve = (a, v, mode = "full") => apply("convolve", [a, v, new Text(mode)]);

/**
 * Of two vectors.
 * @param {Operand} a
 * @param {Operand} v
 * @param {Overlap} [mode]
 */
export const correlate = (a, v, mode = "valid") => apply("correlate", [a, v, new Text(mode)]);
