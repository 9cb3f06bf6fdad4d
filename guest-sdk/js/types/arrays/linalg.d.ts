import type { Axes, Operand } from "./ndarray.js";
/** @import { Axes, Operand } from "./ndarray.js" */
/**
 * The norm of the elements along some axes, or all, as one vector. So that of a matrix is Frobenius's.
 * @param {Operand} a
 * @param {{ ord?: number, axis?: Axes, keepdims?: boolean }} [options] `ord` is 2 by default. It may be infinite, and
 *   is only for one axis, since NumPy gives it another meaning for two.
 */
export declare const norm: (a: Operand, options?: {
    ord?: number;
    axis?: Axes;
    keepdims?: boolean;
}) => import("./ndarray.js").NDArray;
/**
 * The `x` for which `matmul(a, x)` is `b`, a matrix or a vector.
 * @param {Operand} a
 * @param {Operand} b
 */
export declare const solve: (a: Operand, b: Operand) => import("./ndarray.js").NDArray;
/** @param {Operand} a */
export declare const inv: (a: Operand) => import("./ndarray.js").NDArray;
/** @param {Operand} a */
export declare const det: (a: Operand) => import("./ndarray.js").NDArray;
/**
 * The determinant's sign, and the logarithm of its size.
 * @param {Operand} a
 */
export declare function slogdet(a: Operand): {
    sign: import("./ndarray.js").NDArray;
    logabsdet: import("./ndarray.js").NDArray;
};
/**
 * The lower triangular factor.
 * @param {Operand} a
 */
export declare const cholesky: (a: Operand) => import("./ndarray.js").NDArray;
/**
 * The eigenvalues of a symmetric matrix, rising, and its eigenvectors as columns.
 * @param {Operand} a
 */
export declare function eigh(a: Operand): {
    eigenvalues: import("./ndarray.js").NDArray;
    eigenvectors: import("./ndarray.js").NDArray;
};
/**
 * @param {Operand} a
 * @param {"reduced" | "complete"} [mode] If it is `complete`, `q` is square.
 */
export declare function qr(a: Operand, mode?: "reduced" | "complete"): {
    q: import("./ndarray.js").NDArray;
    r: import("./ndarray.js").NDArray;
};
/**
 * @param {Operand} a
 * @param {{ fullMatrices?: boolean }} [options] As in NumPy, `u` and `vh` are square unless this is false.
 */
export declare function svd(a: Operand, options?: {
    fullMatrices?: boolean;
}): {
    u: import("./ndarray.js").NDArray;
    s: import("./ndarray.js").NDArray;
    vh: import("./ndarray.js").NDArray;
};
