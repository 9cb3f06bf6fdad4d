// The array type. Each operation is one call to the host, which only records it.

import { real, signed, strict } from "../checks.js";
import { scope } from "../resource.js";
import { BaseArray } from "./base.js";
import { axesOf, axisOf, axisOptions, flag, listOf } from "./convert.js";
import { elementNamed, isInteger } from "./dtypes.js";
import * as host from "./host.js";

/** @import { Buffer } from "../compute/buffer.js" */
/** @import { TypedArray } from "../compute/elements.js" */
/** @import { Nested } from "./base.js" */
/** @import { DType } from "./dtypes.js" */

/** @typedef {NDArray | Buffer | Nested} Operand A plain number takes the type of the array beside it. */

/**
 * An index, which drops its axis; `[start, stop, step]`, of which any part may be left out, so that `[]` is a
 * whole axis; `null` for a new axis; `"..."` for as many whole axes as the others leave; or an `NDArray`, a typed
 * array or a buffer of indices, or a mask.
 * @typedef {number | bigint | readonly (number | null | undefined)[] | null | "..." | NDArray | TypedArray
 *   | Buffer} Subscript
 */

/** @typedef {readonly Subscript[] | NDArray | TypedArray | number} Where A list of subscripts, or one alone. */

/** @typedef {number | readonly number[]} Axes */
/** @typedef {Axes | { axis?: Axes, keepdims?: boolean }} Along By default, all axes. */

/**
 * `ddof` is taken from the number of elements: 0, the default, for a population, and 1 for a sample.
 * @typedef {Axes | { axis?: Axes, keepdims?: boolean, ddof?: number }} Spread
 */

/**
 * An array on the device, with NumPy's types, broadcasting and views. Operations are only noted, and are compiled
 * together when a result is needed. Methods stand for JavaScript's operators: `mod` is `%`.
 */
export class NDArray extends BaseArray {
  /** @param {Operand} other */
  add(other) {
    return apply("add", [this, other]);
  }

  /** @param {Operand} other */
  sub(other) {
    return apply("subtract", [this, other]);
  }

  /** @param {Operand} other */
  mul(other) {
    return apply("multiply", [this, other]);
  }

  /**
   * It gives reals. But as in JavaScript, integers divided by a BigInt are cut towards zero.
   * @param {Operand} other
   * @returns {NDArray}
   */
  div(other) {
    if (typeof other !== "bigint" || !isInteger(this.element)) return apply("divide", [this, other]);
    return scope(() => apply("floor_divide", [this.sub(this.mod(other)), other]));
  }

  /** @param {Operand} other */
  mod(other) {
    return apply("fmod", [this, other]);
  }

  /** @param {Operand} other */
  pow(other) {
    return apply("power", [this, other]);
  }

  /** @param {Operand} other */
  eq(other) {
    return apply("equal", [this, other]);
  }

  /** @param {Operand} other */
  ne(other) {
    return apply("not_equal", [this, other]);
  }

  /** @param {Operand} other */
  lt(other) {
    return apply("less", [this, other]);
  }

  /** @param {Operand} other */
  le(other) {
    return apply("less_equal", [this, other]);
  }

  /** @param {Operand} other */
  gt(other) {
    return apply("greater", [this, other]);
  }

  /** @param {Operand} other */
  ge(other) {
    return apply("greater_equal", [this, other]);
  }

  /** @param {Operand} other */
  and(other) {
    return apply("logical_and", [this, other]);
  }

  /** @param {Operand} other */
  or(other) {
    return apply("logical_or", [this, other]);
  }

  not() {
    return apply("logical_not", [this]);
  }

  neg() {
    return apply("negative", [this]);
  }

  /** @param {Operand} other */
  matmul(other) {
    return apply("matmul", [this, other]);
  }

  /** @param {Along} [along] */
  sum(along) {
    return reduce("sum", this, along);
  }

  /** @param {Along} [along] */
  prod(along) {
    return reduce("prod", this, along);
  }

  /** @param {Along} [along] */
  min(along) {
    return reduce("min", this, along);
  }

  /** @param {Along} [along] */
  max(along) {
    return reduce("max", this, along);
  }

  /** @param {Along} [along] */
  mean(along) {
    return reduce("mean", this, along);
  }

  /** @param {Along} [along] */
  any(along) {
    return reduce("any", this, along);
  }

  /** @param {Along} [along] */
  all(along) {
    return reduce("all", this, along);
  }

  /** @param {Along} [along] */
  argmin(along) {
    return reduce("argmin", this, along);
  }

  /** @param {Along} [along] */
  argmax(along) {
    return reduce("argmax", this, along);
  }

  /** @param {Spread} [along] */
  var(along) {
    const { axis, keepdims, ddof = 0 } = axisOptions(along, ["keepdims", "ddof"]);
    return apply("var", [this, real("`ddof`", ddof)], [flag(keepdims), ...axesOf(axis, this)]);
  }

  /** @param {Spread} [along] */
  std(along) {
    return scope(() => apply("sqrt", [this.var(along)]));
  }

  /** @param {number} [axis] By default, the array is flattened. */
  cumsum(axis) {
    return scan("cumsum", this, axis);
  }

  /** @param {number} [axis] By default, the array is flattened. */
  cumprod(axis) {
    return scan("cumprod", this, axis);
  }

  /** @param {number} [axis] By default, the array is flattened. */
  cummin(axis) {
    return scan("cummin", this, axis);
  }

  /** @param {number} [axis] By default, the array is flattened. */
  cummax(axis) {
    return scan("cummax", this, axis);
  }

  /** It costs nothing until one of the two is assigned to. */
  copy() {
    return apply("copy", [this]);
  }

  /** @param {DType} dtype */
  astype(dtype) {
    return apply("astype", [this], [elementNamed(dtype).code]);
  }

  /**
   * A view of the same bits as another type of the same size.
   * @param {DType} dtype
   */
  view(dtype) {
    return apply("view", [this], [elementNamed(dtype).code]);
  }

  /**
   * A view, wherever NumPy's is.
   * @param {number[] | [readonly number[]]} shape One length may be -1, for what the others leave.
   */
  reshape(...shape) {
    const lengths = shape.flat().map((it) => signed("a length", it));
    return apply("reshape", [this], lengths);
  }

  /**
   * A view.
   * @param {number[] | [readonly number[]]} axes By default, they are reversed.
   */
  transpose(...axes) {
    const order = axes[0] === undefined ? axesOf(undefined, this).reverse() : axes.flat().map(axisOf);
    return apply("transpose", [this], order);
  }

  /**
   * NumPy's `a[1, 2:5, ::-1]` is `a.slice(1, [2, 5], [null, null, -1])`. It is a view, unless a subscript is an
   * array of indices or a mask.
   * @param {...Subscript} subscripts
   * @returns {NDArray}
   */
  slice(...subscripts) {
    return new NDArray(host.index(this.raw, subscripts));
  }

  /**
   * NumPy's `a[where] = value`, which every view of these elements sees.
   * @param {Where} where
   * @param {Operand} value
   */
  set(where, value) {
    host.assign(this.raw, listOf(where), value);
  }

  /**
   * A copy, as `set` would leave it.
   * @param {Where} where
   * @param {Operand} value
   * @returns {NDArray}
   */
  with(where, value) {
    return scope(() => {
      const changed = this.copy();
      changed.set(where, value);
      return changed;
    });
  }
}

/** The methods that take only axes. */
const ALONG_AXES = /** @type {const} */ ([
  "sum",
  "prod",
  "min",
  "max",
  "mean",
  "any",
  "all",
  "argmin",
  "argmax",
  "var",
  "std",
  "cumsum",
  "cumprod",
  "cummin",
  "cummax",
]);

for (const name of ALONG_AXES) {
  Object(NDArray.prototype)[name] = strict(name, NDArray.prototype[name]);
}

/**
 * An operation of the `tensors` interface. Its operands may be anything that can become an array, and `Text`.
 * @internal
 * @param {string} operation
 * @param {readonly unknown[]} operands
 * @param {readonly number[]} [options] Whole numbers.
 * @returns {NDArray}
 */
export const apply = (operation, operands, options = []) =>
  new NDArray(host.apply(operation, operands, options));

/**
 * The same for an operation with several results.
 * @internal
 * @param {string} operation
 * @param {readonly unknown[]} operands
 * @param {readonly number[]} [options]
 * @returns {NDArray[]}
 */
export const applyMany = (operation, operands, options = []) =>
  host.applyMany(operation, operands, options).map((it) => new NDArray(it));

/**
 * @param {string} operation
 * @param {NDArray} a
 * @param {Along} [along]
 * @returns {NDArray}
 */
function reduce(operation, a, along) {
  const { axis, keepdims } = axisOptions(along, ["keepdims"]);
  return apply(operation, [a], [flag(keepdims), ...axesOf(axis, a)]);
}

/**
 * @param {string} operation
 * @param {NDArray} a
 * @param {number} [axis]
 * @returns {NDArray}
 */
function scan(operation, a, axis) {
  if (axis === undefined) return scope(() => scan(operation, a.reshape(-1), 0));
  return apply(operation, [a], [axisOf(axis)]);
}
