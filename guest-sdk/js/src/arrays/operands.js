// The operands and subscripts of one call to the host.

import { Buffer } from "../compute/buffer.js";
import { isTypedArray } from "../compute/elements.js";
import { standIns } from "../host/stand-ins.js";
import { BaseArray } from "./base.js";
import { isScalar, plainSubscript, rawScalar } from "./convert.js";
import { elementOfCode } from "./dtypes.js";
import { uploadArray } from "./upload.js";

/** @import * as raw from "warpbox:gpu/tensors@0.1.0" */
/** @import { NDArray } from "./ndarray.js" */

/** The types that hold whole numbers which `int32` does not. */
const LARGE_INTEGERS = ["uint32", "int64", "uint64"];

/** An operand that is text, such as a mode. A bare string is a mistake for a number. */
export class Text {
  /** @param {string} text */
  constructor(text) {
    this.text = text;
  }
}

/**
 * The array that a value is, or that holds its elements while only the device has them.
 * @param {unknown} value
 * @returns {NDArray | undefined}
 */
export const residentOf = (value) =>
  value instanceof BaseArray ? /** @type {NDArray} */ (value) : standIns.get(Object(value))?.array;

/** Uploads what is not yet an array. `release` frees those again. */
export class Operands {
  /** @type {raw.Array[]} */
  #uploaded = [];

  /** @param {unknown} value */
  array(value) {
    const resident = residentOf(value);
    if (resident !== undefined) return resident.raw;
    const array = uploadArray(value);
    this.#uploaded.push(array);
    return array;
  }

  /**
   * @param {readonly unknown[]} values
   * @returns {raw.Operand[]}
   */
  list(values) {
    const arrays = values.map((it) => (isScalar(it) || it instanceof Text ? undefined : this.array(it)));
    const takesLargeIntegers = () =>
      arrays.some((it) => it !== undefined && LARGE_INTEGERS.includes(elementOfCode(it.element()).dtype));
    return values.map((value, index) => {
      if (isScalar(value)) return rawScalar(value, takesLargeIntegers);
      if (value instanceof Text) return { tag: "text", val: value.text };
      return { tag: "array", val: /** @type {raw.Array} */ (arrays[index]) };
    });
  }

  /**
   * A value that is to be assigned. The array's own type then decides whether it fits.
   * @param {unknown} value
   * @returns {raw.Operand}
   */
  assigned(value) {
    return isScalar(value) ? rawScalar(value, () => true) : { tag: "array", val: this.array(value) };
  }

  /**
   * @param {readonly unknown[]} items
   * @returns {raw.Subscript[]}
   */
  subscripts(items) {
    return items.map((item) => {
      const isArray = item instanceof BaseArray || item instanceof Buffer || isTypedArray(item);
      return isArray ? { tag: "array", val: this.array(item) } : plainSubscript(item);
    });
  }

  release() {
    for (const array of this.#uploaded) array[Symbol.dispose]();
  }
}
