// Small dense linear algebra, of each matrix in the last two axes. But for `norm`, it runs on the host's processor,
// so each call waits for its operands.

import { choice, onlyKeys, real } from "../checks.js";
import { scope } from "../resource.js";
import { axesOf, flag } from "./convert.js";
import { asarray } from "./create.js";
import { apply, applyMany } from "./ndarray.js";

/** @import { Axes, Operand } from "./ndarray.js" */

/**
 * The norm of the elements along some axes, or all, as one vector. So that of a matrix is Frobenius's.
 * @param {Operand} a
 * @param {{ ord?: number, axis?: Axes, keepdims?: boolean }} [options] `ord` is 2 by default. It may be infinite, and
 *   is only for one axis, since NumPy gives it another meaning for two.
 */
export const norm = (a, options = {}) =>
  scope(() => {
    onlyKeys("the options", options, ["ord", "axis", "keepdims"]);
    const array = asarray(a);
    const axes = axesOf(options.axis, array);
    if (options.ord !== undefined && axes.length !== 1) {
      throw new RangeError(`\`ord\` is for a norm along one axis, not ${axes.length}`);
    }
    return apply("norm", [array, real("`ord`", options.ord ?? 2)], [flag(options.keepdims), ...axes]);
  });

/**
 * The `x` for which `matmul(a, x)` is `b`, a matrix or a vector.
 * @param {Operand} a
 * @param {Operand} b
 */
export const solve = (a, b) =>
  scope(() => {
    const right = asarray(b);
    if (right.ndim !== 1) return apply("linalg.solve", [a, right]);
    return apply("linalg.solve", [a, right.slice([], null)]).slice("...", 0);
  });

/** @param {Operand} a */
export const inv = (a) => apply("linalg.inv", [a]);

/** @param {Operand} a */
export const det = (a) => apply("linalg.det", [a]);

/**
 * The determinant's sign, and the logarithm of its size.
 * @param {Operand} a
 */
export function slogdet(a) {
  const [sign, logabsdet] = applyMany("linalg.slogdet", [a]);
  return { sign, logabsdet };
}

/**
 * The lower triangular factor.
 * @param {Operand} a
 */
export const cholesky = (a) => apply("linalg.cholesky", [a]);

/**
 * The eigenvalues of a symmetric matrix, rising, and its eigenvectors as columns.
 * @param {Operand} a
 */
export function eigh(a) {
  const [eigenvalues, eigenvectors] = applyMany("linalg.eigh", [a]);
  return { eigenvalues, eigenvectors };
}

/**
 * @param {Operand} a
 * @param {"reduced" | "complete"} [mode] If it is `complete`, `q` is square.
 */
export function qr(a, mode = "reduced") {
  const [q, r] = applyMany("linalg.qr", [a], [choice("`mode`", mode, { reduced: 0, complete: 1 })]);
  return { q, r };
}

/**
 * @param {Operand} a
 * @param {{ fullMatrices?: boolean }} [options] As in NumPy, `u` and `vh` are square unless this is false.
 */
export function svd(a, options = {}) {
  onlyKeys("the options", options, ["fullMatrices"]);
  const [u, s, vh] = applyMany("linalg.svd", [a], [flag(options.fullMatrices ?? true)]);
  return { u, s, vh };
}
