// Matrix products, on cuBLAS where the host has it.

import * as blas from "warpbox:gpu/blas@0.1.0";
import { choice, onlyKeys, real, uint32, whole } from "./checks.js";
import { Buffer, rawBuffer } from "./compute/buffer.js";
import { call } from "./host/call.js";

/**
 * A matrix, or a batch of them, stored row by row. Strides count elements, and by default leave no gaps.
 * @typedef {object} Matrix
 * @property {Buffer} data
 * @property {boolean} [transposed] Whether `data` holds the matrix column by column.
 * @property {number} [rowStride]
 * @property {number} [batchStride] An input with 0 serves the whole batch.
 */

/**
 * @typedef {object} Product
 * @property {number} m The rows of `a` and `c`.
 * @property {number} n The columns of `b` and `c`.
 * @property {number} k The columns of `a`, and the rows of `b`.
 * @property {number} [batches] 1 by default.
 * @property {number} [alpha] 1 by default.
 * @property {number} [beta] 0 by default, and then `c` is not read.
 * @property {"float16" | "bfloat16" | "float32" | "float64"} [element] By default that of the buffers. Keep
 *   `bfloat16` in a `Uint16Array`.
 */

/** @type {Record<string, { element: blas.NumberType, types: unknown[] }>} */
const ELEMENTS = {
  float16: { element: "real16", types: [Float16Array, Uint16Array] },
  bfloat16: { element: "bfloat16", types: [Uint16Array] },
  float32: { element: "real32", types: [Float32Array] },
  float64: { element: "real64", types: [Float64Array] },
};

/**
 * Queues `c = alpha * a * b + beta * c`.
 * @param {Product} product
 * @param {Buffer | Matrix} a
 * @param {Buffer | Matrix} b
 * @param {Buffer | Matrix} c
 */
export function gemm(product, a, b, c) {
  onlyKeys("a product", product, ["m", "n", "k", "batches", "alpha", "beta", "element"]);
  const m = uint32("`m`", product.m);
  const n = uint32("`n`", product.n);
  const k = uint32("`k`", product.k);
  const matrices = [matrix("`a`", a, m, k), matrix("`b`", b, k, n), matrix("`c`", c, m, n)];
  const name = product.element ?? matrices[2].type.name.replace("Array", "").toLowerCase();
  const { element, types } = choice("a product's `element`", name, ELEMENTS);
  const odd = matrices.find(({ type }) => !types.includes(type));
  if (odd !== undefined) throw new TypeError(`a product of ${name} cannot take a buffer of ${odd.type.name}`);
  const { batches = 1, alpha = 1, beta = 0 } = product;
  const raw = { element, m, n, k, batches: uint32("`batches`", batches), alpha: real("`alpha`", alpha) };
  call(() => blas.gemm({ ...raw, beta: real("`beta`", beta) }, matrices[0], matrices[1], matrices[2]));
}

/**
 * @param {string} what
 * @param {Buffer | Matrix} given
 * @param {number} rows
 * @param {number} columns
 */
function matrix(what, given, rows, columns) {
  const options = given instanceof Buffer ? { data: given } : given;
  onlyKeys(what, options, ["data", "transposed", "rowStride", "batchStride"]);
  const { data, transposed = false } = options;
  const rowStride = whole("`rowStride`", options.rowStride ?? (transposed ? rows : columns));
  const batchStride = whole(
    "`batchStride`",
    options.batchStride ?? rowStride * (transposed ? columns : rows),
  );
  const strides = { rowStride: BigInt(rowStride), batchStride: BigInt(batchStride) };
  return { data: rawBuffer(`the data of ${what}`, data), type: data.type, transposed, ...strides };
}
