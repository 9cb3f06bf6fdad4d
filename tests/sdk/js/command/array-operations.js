// Rearranging, reducing, sorting, counting, drawing, and linear algebra.

import { arrays as np } from "warpbox";
import { counting, holds, near, same, throws } from "./expect.js";

export function arrayShapes() {
  const x = counting(2, 3);
  const cube = counting(2, 3, 4);
  same(np.swapaxes(cube, 0, -2).shape, [3, 2, 4]);
  same(np.expandDims(cube, -2).shape, [2, 3, 1, 4]);
  throws(() => np.expandDims(cube, 4), RangeError, "an axis");
  holds(np.flip(x, -1), [2, 1, 0, 5, 4, 3]);
  holds(np.diagonal(x, 1), [1, 5]);
  holds(np.broadcastTo([1, 2], [2, 2]), [1, 2, 1, 2]);
  holds(np.slidingWindowView(x, 2), [0, 1, 1, 2, 3, 4, 4, 5]);
  holds(np.split(x, 3, 1)[2], [2, 5]);
  same(np.split([1, 2, 3], [1]), [[1], [2, 3]]);
  throws(() => np.split(x, 2, 1), RangeError, "2 equal parts");

  const v = [1, 2, 4];
  holds(np.stack([v, np.negative(v)], -1), [1, -1, 2, -2, 4, -4]);
  same(np.tile(v, 2), [1, 2, 4, 1, 2, 4]);
  same(np.repeat([v], 2), [1, 1, 2, 2, 4, 4]);
  same(np.repeat([v], [2, 0, 1], 1), [[1, 1, 4]]);
  same(np.roll(x, 1).slice(1), [2, 3, 4]);
  holds(np.roll(x, -1, 1), [1, 2, 0, 4, 5, 3]);
  same([np.diff(v), np.diff(v, 2)], [[1, 2], [1]]);
  holds(np.takeAlongAxis(x, [[2], [0]]), [2, 3]);
  same(np.pad(v, 1), [0, 1, 2, 4, 0]);
  holds(
    np.pad(
      [[1]],
      [
        [1, 0],
        [0, 1],
      ],
      { value: 9 },
    ),
    [9, 9, 1, 9],
  );
  const ends = { edge: [4, 4], reflect: [2, 1], symmetric: [4, 2], wrap: [1, 2] };
  for (const [mode, end] of Object.entries(ends)) same(np.pad(v, [0, 2], { mode }), [...v, ...end]);
  throws(() => np.pad(v, 1, { mode: "mean" }), "unsupported", "reflect");
}

export function arrayStatistics() {
  const x = np.array([3, 1, 4, 1, 5, 9], "int8").reshape(2, 3);
  const ofAll = { sum: 23, prod: 540, min: 1, max: 9, any: true, all: true, argmin: 1, argmax: 5 };
  for (const [name, expected] of Object.entries(ofAll)) same([name, np[name](x)], [name, expected]);
  same([x.cumsum(), x.cumsum().dtype], [[3, 4, 8, 9, 14, 23], "int64"]);
  holds(np.cumsum(x, 1), [3, 4, 8, 1, 6, 15]);
  holds(np.cumprod(x, 0), [3, 1, 4, 3, 5, 36]);
  holds(np.cummin(x, 1), [3, 1, 1, 1, 1, 1]);
  holds(np.cummax(x, -1), [3, 3, 4, 1, 5, 9]);

  const v = [7, 1, 3, 5];
  same([np.mean(v), np.var(v), np.std([1, 3, 5], { ddof: 1, keepdims: true })], [4, 5, [2]]);
  same([np.median(v), np.median(x, 1), np.quantile(v, [0, 0.25])], [4, [3, 5], [1, 2.5]]);
  const quarters = { lower: 1, higher: 3, nearest: 3, midpoint: 2 };
  for (const [method, expected] of Object.entries(quarters)) same(np.quantile(v, 0.25, { method }), expected);
  throws(() => np.sum(v, 0, true), TypeError, "at most");
}

export function arraySearches() {
  const x = np.array([3, 0, 3, 1], "uint16");
  same(np.sort([NaN, 2, -1]), [-1, 2, NaN]);
  same(np.sort(x, { descending: true }), [3, 3, 1, 0]);
  same(np.argsort(x), [1, 3, 0, 2]);
  same(np.topK(x, 3), { values: [3, 3, 1], indices: [0, 2, 3] });
  same(np.topK(x, 1, { largest: false }), { values: [0], indices: [1] });
  same(np.unique([NaN, 1, NaN]), [1, NaN]);
  same(np.uniqueAll(x), { values: [0, 1, 3], indices: [1, 3, 0], inverse: [2, 0, 2, 1], counts: [1, 1, 2] });
  same(np.nonzero(x.reshape(2, 2))[1], [0, 0, 1]);
  same(np.searchsorted(np.sort(x), x), [2, 0, 2, 1]);
  same(np.searchsorted([1, 3, 3], 3, "right"), 3);

  const weights = [0.5, 1, 2, 4];
  same(np.bincount([3, 0, 3, 1], { minlength: 5 }), [1, 1, 0, 2, 0]);
  same(np.bincount(x, { weights }), [1, 4, 0, 2.5]);
  same(np.histogram(x, { bins: 3 }), { counts: [1, 1, 2], edges: [0, 1, 2, 3] });
  same(np.histogram(x, { bins: 2, range: [1, 5] }).counts, [1, 2]);
  same(np.histogram([2], { bins: 1 }).edges, [1.5, 2.5]);
  same(np.histogram(x, { bins: [0, 2, 3], weights }).counts, [5, 2.5]);
  throws(() => np.histogram([NaN]), RangeError, "NaN");
  throws(() => np.sort(x, { reverse: true }), TypeError, "descending");
}

export function arrayProducts() {
  const x = counting(2, 3);
  holds(np.einsum("ij,kj->ik", x, x), [5, 14, 14, 50]);
  same(np.convolve([1, 2, 3], [1, 10]), [1, 12, 23, 30]);
  same(np.convolve([1, 2, 3], [1, 10], "same"), [1, 12, 23]);
  same(np.correlate([1, 2, 3], [1, 10]), [21, 32]);

  const image = counting(1, 1, 3, 3).astype("float64");
  const window = np.ones([1, 1, 2, 2]);
  holds(np.nn.conv(image, window), [8, 12, 20, 24]);
  holds(np.nn.conv(image, window, { stride: [2, 1], padding: [[1, 0], 0], dilation: [1, 2] }), [2, 22]);
  throws(() => np.nn.conv(image, window, { stride: [2] }), RangeError, "2 axes");
  near(np.nn.softmax([0, Math.log(3)]), [0.25, 0.75]);
  near(np.nn.gelu([0, 1]), [0, 0.8413447460685429]);
  near(np.nn.layerNorm([1, 5], [2, 3], 10, 0), [8, 13]);
  const tokens = [np.ones([2, 1]), [[0], [Math.log(3)]], [[4], [8]]];
  near(np.nn.attention(...tokens), [7, 7]);
  near(np.nn.attention(...tokens, { scale: 0 }), [6, 6]);
  near(np.nn.attention(...tokens, { causal: true }), [4, 7]);
  near(np.nn.attention(...tokens, { mask: [false, true] }), [8, 8]);
  near(np.nn.attention(...tokens, { mask: [Math.log(3), 0] }), [6, 6]);
}

export function arrayLinalg() {
  const { linalg } = np;
  const a = np.array([4, 2, 2, 2]).reshape(2, 2);
  near(linalg.norm(a), [Math.sqrt(28)]);
  same(linalg.norm(a, { ord: Infinity, axis: 1 }), [4, 2]);
  throws(() => linalg.norm(a, { ord: 2 }), RangeError, "one axis");
  same(linalg.solve(a, [8, 6]).shape, [2]);
  near(linalg.solve(a, [8, 6]), [1, 2]);
  near(linalg.inv(a), [0.5, -0.5, -0.5, 1]);
  near(linalg.det(a), [4]);
  near(linalg.cholesky(a), [2, 0, 1, 1]);
  const { sign, logabsdet } = linalg.slogdet(np.flip(a, 0));
  near(np.stack([sign, logabsdet]), [-1, Math.log(4)]);
  const { eigenvalues, eigenvectors } = linalg.eigh(a);
  near(eigenvalues, [3 - Math.sqrt(5), 3 + Math.sqrt(5)]);
  near(eigenvectors.mul(eigenvalues).matmul(eigenvectors.transpose()), [4, 2, 2, 2]);

  const tall = [[3], [4]];
  const { q, r } = linalg.qr(tall);
  near(q.matmul(r), [3, 4]);
  const { u, s, vh } = linalg.svd(tall, { fullMatrices: false });
  near(s, [5]);
  near(u.mul(s).matmul(vh), [3, 4]);
  same(linalg.qr(tall, "complete").q.shape, [2, 2]);
  same(linalg.svd(tall).u.shape, [2, 2]);
  same(throws(() => linalg.inv(np.ones([2, 2])), "invalid-argument").details.kind, "linalg");
}

/** Rust's test expects the same numbers. */
export function arrayRandom() {
  const generator = np.random.defaultRng(7);
  same(generator.integers(0, 1000, 4), [397, 203, 304, 286]);
  same(generator.random(), 0.17173538717791426);
  same(generator.permutation(5), [3, 4, 1, 2, 0]);
  const normal = generator.standardNormal(4096, "float32");
  same([Math.abs(normal.mean()) < 0.1, Math.abs(normal.std() - 1) < 0.1], [true, true]);
  same(np.unique(generator.integers(-1, 2, 64, "int8")), [-1, 0, 1]);
  same(generator.integers(2n ** 64n - 1n, 2n ** 64n, [], "uint64"), 2n ** 64n - 1n);
  same(np.sort(generator.permutation([5, 6, 7])), [5, 6, 7]);
  throws(() => generator.integers(1, 1), RangeError, "no integer");
  throws(() => np.random.defaultRng(-1n), RangeError, "seed");
}
