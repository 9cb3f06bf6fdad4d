// Parts of neural networks. They work in `float32` for the two short types.

import { onlyKeys, real, whole } from "../checks.js";
import { scope } from "../resource.js";
import { axisOf, flag } from "./convert.js";
import { asarray } from "./create.js";
import { apply } from "./ndarray.js";
import { pairOf } from "./rearrange.js";

/** @import { Operand } from "./ndarray.js" */

/** @param {Operand} a */
export const softmax = (a, axis = -1) => apply("softmax", [a], [axisOf(axis)]);

/** @param {Operand} a */
export const gelu = (a) => apply("gelu", [a]);

/**
 * Along the last axis.
 * @param {Operand} a
 * @param {Operand} [weight]
 * @param {Operand} [bias]
 */
export const layerNorm = (a, weight = 1, bias = 0, epsilon = 1e-5) =>
  apply("layer_norm", [a, weight, bias, real("`epsilon`", epsilon)]);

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
export const attention = (q, k, v, options = {}) =>
  scope(() => {
    onlyKeys("the options", options, ["scale", "causal", "mask"]);
    const queries = asarray(q);
    const scale = options.scale ?? 1 / Math.sqrt(queries.shape.at(-1) ?? 1);
    const masks = options.mask === undefined ? [] : [asarray(options.mask)];
    return apply("attention", [queries, k, v, real("`scale`", scale), ...masks], [flag(options.causal)]);
  });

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
export const conv = (x, weights, options = {}) =>
  scope(() => {
    onlyKeys("the options", options, ["stride", "padding", "dilation", "groups"]);
    const input = asarray(x);
    const axes = Math.max(0, input.ndim - 2);
    const strides = forEachAxis("`stride`", options.stride ?? 1, axes);
    const paddings = forEachAxis("`padding`", options.padding ?? 0, axes);
    const dilations = forEachAxis("`dilation`", options.dilation ?? 1, axes);
    const space = strides.flatMap((stride, axis) => [
      whole("a stride", stride, 1),
      ...pairOf(paddings[axis]),
      whole("a dilation", dilations[axis], 1),
    ]);
    return apply("conv", [input, weights], [whole("`groups`", options.groups ?? 1, 1), ...space]);
  });

/**
 * @template T
 * @param {string} what
 * @param {number | readonly T[]} given
 * @param {number} axes
 * @returns {readonly T[]}
 */
function forEachAxis(what, given, axes) {
  if (!Array.isArray(given)) return Array(axes).fill(given);
  if (given.length === axes) return given;
  throw new RangeError(`${what} must have an item for each of ${axes} axes of space, not ${given.length}`);
}
