import { Buffer } from "./compute/buffer.js";
export type Matrix = {
    data: Buffer;
    /**
     * Whether `data` holds the matrix column by column.
     */
    transposed?: boolean;
    rowStride?: number;
    /**
     * An input with 0 serves the whole batch.
     */
    batchStride?: number;
};
export type Product = {
    /**
     * The rows of `a` and `c`.
     */
    m: number;
    /**
     * The columns of `b` and `c`.
     */
    n: number;
    /**
     * The columns of `a`, and the rows of `b`.
     */
    k: number;
    /**
     * 1 by default.
     */
    batches?: number;
    /**
     * 1 by default.
     */
    alpha?: number;
    /**
     * 0 by default, and then `c` is not read.
     */
    beta?: number;
    /**
     * By default that of the buffers. Keep
     * `bfloat16` in a `Uint16Array`.
     */
    element?: "float16" | "bfloat16" | "float32" | "float64";
};
/**
 * Queues `c = alpha * a * b + beta * c`.
 * @param {Product} product
 * @param {Buffer | Matrix} a
 * @param {Buffer | Matrix} b
 * @param {Buffer | Matrix} c
 */
export declare function gemm(product: Product, a: Buffer | Matrix, b: Buffer | Matrix, c: Buffer | Matrix): void;
