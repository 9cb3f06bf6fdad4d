// Seeded random numbers.

import { mention, signed, whole } from "../checks.js";
import { scope } from "../resource.js";
import { lengthsOf } from "./convert.js";
import { asarray } from "./create.js";
import { elementNamed } from "./dtypes.js";
import { apply } from "./ndarray.js";

/** @import { DType } from "./dtypes.js" */
/** @import { NDArray, Operand } from "./ndarray.js" */

/** @typedef {number | readonly number[]} Shape By default there are no axes, and the array is one number. */

/**
 * Makes random arrays on the device. The same seed and calls give the same numbers on every device and in every SDK.
 * They are not NumPy's numbers, and are not fit for secrets.
 */
export class Generator {
  #seed;
  /** Each call takes the next stream of numbers that the seed has. */
  #nextStream = 0n;

  /** @param {number | bigint} seed From 0 to 2^64 - 1. */
  constructor(seed) {
    this.#seed = typeof seed === "bigint" ? seed : BigInt(whole("the seed", seed));
    if (BigInt.asUintN(64, this.#seed) !== this.#seed) {
      throw new RangeError(`the seed must be from 0 to 2^64 - 1, not ${mention(seed)}`);
    }
  }

  /**
   * @param {string} operation
   * @param {readonly bigint[]} operands
   * @param {readonly number[]} options
   */
  #draw(operation, operands, options) {
    return apply(operation, [this.#seed, this.#nextStream++, ...operands], options);
  }

  /**
   * From 0 up to, but without, 1.
   * @param {Shape} [shape]
   * @param {DType} [dtype]
   */
  random(shape = [], dtype = "float64") {
    return this.#draw("random.uniform", [], [elementNamed(dtype).code, ...lengthsOf(shape)]);
  }

  /**
   * With a mean of 0 and a standard deviation of 1.
   * @param {Shape} [shape]
   * @param {DType} [dtype]
   */
  standardNormal(shape = [], dtype = "float64") {
    return this.#draw("random.normal", [], [elementNamed(dtype).code, ...lengthsOf(shape)]);
  }

  /**
   * From `low` up to, but without, `high`.
   * @param {number | bigint} low
   * @param {number | bigint} high
   * @param {Shape} [shape]
   * @param {DType} [dtype]
   */
  integers(low, high, shape = [], dtype = "int64") {
    const least = typeof low === "bigint" ? low : BigInt(signed("`low`", low));
    const past = typeof high === "bigint" ? high : BigInt(signed("`high`", high));
    if (least >= past) throw new RangeError(`there is no integer from ${low} up to ${high}`);
    return this.#draw("random.integers", [least, past - 1n], [elementNamed(dtype).code, ...lengthsOf(shape)]);
  }

  /**
   * In a random order: the integers below a number, or an array's items along its first axis.
   * @param {Operand} source
   * @returns {NDArray}
   */
  permutation(source) {
    if (typeof source === "number")
      return this.#draw("random.permutation", [], [whole("the length", source)]);
    return scope(() => {
      const array = asarray(source);
      if (array.ndim === 0) throw new TypeError(`${array} has no axis to permute`);
      return array.slice(this.permutation(array.shape[0]));
    });
  }
}

/** @param {number | bigint} seed */
export const defaultRng = (seed) => new Generator(seed);
