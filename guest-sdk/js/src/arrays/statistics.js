// Reductions and scans as functions, which take whatever can become an array; and quantiles.

import { strict } from "../checks.js";
import { scope } from "../resource.js";
import { axisOf, axisOptions } from "./convert.js";
import { asarray } from "./create.js";
import { apply } from "./ndarray.js";
import { Text } from "./operands.js";
import { flatUnless } from "./rearrange.js";

/** @import { Along, NDArray, Operand, Spread } from "./ndarray.js" */

/** @typedef {(a: Operand, along?: Along) => NDArray} Reduction */
/** @typedef {(a: Operand, along?: Spread) => NDArray} Deviation */
/** @typedef {(a: Operand, axis?: number) => NDArray} Scan */

/** @type {(name: keyof NDArray & string) => (a: Operand, along?: unknown) => NDArray} */
const ofMethod = (name) => strict(name, (a, along) => scope(() => Object(asarray(a))[name](along)));

/** @type {Reduction} */
export const sum = ofMethod("sum");
/** @type {Reduction} */
export const prod = ofMethod("prod");
/** @type {Reduction} */
export const min = ofMethod("min");
/** @type {Reduction} */
export const max = ofMethod("max");
/** @type {Reduction} */
export const mean = ofMethod("mean");
/** @type {Reduction} */
export const any = ofMethod("any");
/** @type {Reduction} */
export const all = ofMethod("all");
/** @type {Reduction} */
export const argmin = ofMethod("argmin");
/** @type {Reduction} */
export const argmax = ofMethod("argmax");
/** @type {Deviation} */
export const std = ofMethod("std");
/** @type {Deviation} */
const variance = ofMethod("var");
export { variance as var };
/** @type {Scan} */
export const cumsum = ofMethod("cumsum");
/** @type {Scan} */
export const cumprod = ofMethod("cumprod");
/** @type {Scan} */
export const cummin = ofMethod("cummin");
/** @type {Scan} */
export const cummax = ofMethod("cummax");

/**
 * @param {Operand} a
 * @param {Operand} q From 0 to 1. If it is an array, its axes come first in the result.
 * @param {number | { axis?: number, method?: "linear" | "lower" | "higher" | "nearest" | "midpoint" }} [along] By
 *   default, the array is flattened, and the method is `linear`.
 */
export const quantile = (a, q, along) =>
  scope(() => {
    const { axis, method = "linear" } = axisOptions(along, ["method"]);
    return apply("quantile", [flatUnless(a, axis), q, new Text(method)], [axisOf(axis ?? 0)]);
  });

/**
 * @param {Operand} a
 * @param {number} [axis] By default, the array is flattened.
 */
export const median = (a, axis) => quantile(a, 0.5, axis);
