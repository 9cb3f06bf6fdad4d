// What an array is, and the ways to get its elements. `ndarray.js` adds the operations.

import * as raw from "warpbox:gpu/tensors@0.1.0";
import { strict } from "../checks.js";
import { Buffer } from "../compute/buffer.js";
import { viewAs } from "../compute/elements.js";
import { call } from "../host/call.js";
import { download } from "../host/transfer.js";
import { Resource } from "../resource.js";
import { elementNamed, elementOfCode } from "./dtypes.js";
import { nest } from "./nested.js";

/** @import { TypedArray } from "../compute/elements.js" */
/** @import { DType, Element } from "./dtypes.js" */

/** @typedef {number | bigint | boolean | readonly Nested[] | TypedArray} Nested */

/** The part of `NDArray` that tells what it holds. */
export class BaseArray extends Resource {
  /** @type {readonly number[] | undefined} */
  #shape;
  /** @type {Element | undefined} */
  #element;

  /** @internal */
  get raw() {
    return /** @type {raw.Array} */ (this.handle);
  }

  /** @internal */
  get element() {
    this.#element ??= elementOfCode(this.raw.element());
    return this.#element;
  }

  /** @returns {readonly number[]} */
  get shape() {
    this.#shape ??= Object.freeze(Array.from(this.raw.shape(), Number));
    return this.#shape;
  }

  /** @returns {DType} */
  get dtype() {
    return this.element.dtype;
  }

  get ndim() {
    return this.shape.length;
  }

  /** @returns {number} */
  get size() {
    return this.shape.reduce((product, length) => product * length, 1);
  }

  /**
   * Computes the array, and fetches its elements in row-major order. A `bool` comes as a byte, a `bfloat16` in a
   * `Float32Array`, and a 64-bit integer as a BigInt.
   * @template {TypedArray} [T=TypedArray]
   * @returns {T}
   */
  read() {
    if (this.dtype !== "bfloat16") return /** @type {T} */ (readAll(this.raw, this.size, this.element));
    const float32 = elementNamed("float32");
    const options = BigInt64Array.of(BigInt(float32.code));
    const widened = call(() => raw.apply("astype", [{ tag: "array", val: this.raw }], options));
    try {
      return /** @type {T} */ (readAll(widened, this.size, float32));
    } finally {
      widened[Symbol.dispose]();
    }
  }

  /**
   * The same, as nested arrays of numbers or booleans. An integer that no number holds exactly is a BigInt.
   * @returns {Nested}
   */
  toArray() {
    return nest(this.shape, this.read(), this.dtype === "bool" ? Boolean : numberIfExact);
  }

  /**
   * The only element. A `bool` is 0 or 1, and an integer that no number holds exactly is a BigInt.
   * @template {number | bigint} [T=number]
   * @returns {T}
   */
  item() {
    if (this.size !== 1)
      throw new TypeError(`${this} is not one number; use its methods, such as \`add\` and \`read\``);
    return /** @type {T} */ (numberIfExact(this.read()[0]));
  }

  /**
   * A read-only buffer of the elements as they are now, in row-major order. It does not wait. A `bool` is in a
   * `Uint8Array`, and a `bfloat16` in a `Uint16Array`.
   * @returns {Buffer}
   */
  toBuffer() {
    const buffer = call(() => this.raw.toBuffer());
    return new Buffer(buffer, this.element.type);
  }

  /** So `a + b` is an error unless both are single numbers. */
  valueOf() {
    return this.item();
  }

  toJSON() {
    return this.toArray();
  }

  toString() {
    return `NDArray<${this.dtype}>[${this.shape.join(", ")}]`;
  }
}

BaseArray.prototype.read = strict("read", BaseArray.prototype.read);
BaseArray.prototype.item = strict("item", BaseArray.prototype.item);

/**
 * @param {raw.Array} array
 * @param {number} size
 * @param {Element} element
 */
function readAll(array, size, { type }) {
  /** @param {number} bytes */
  const count = (bytes) => BigInt(bytes / type.BYTES_PER_ELEMENT);
  const bytes = download(size * type.BYTES_PER_ELEMENT, (offset, size) =>
    array.read(count(offset), count(size)),
  );
  return viewAs(bytes, type);
}

/** @param {number | bigint} value */
const numberIfExact = (value) =>
  typeof value === "bigint" && Number.isSafeInteger(Number(value)) ? Number(value) : value;
