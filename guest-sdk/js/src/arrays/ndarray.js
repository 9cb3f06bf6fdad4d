// The array type. Each operation is one call to the host, which only records it, and returns a new array.

import * as raw from "warpbox:gpu/arrays@0.1.0";
import { isPlainObject, onlyKeys, signed, strict } from "../checks.js";
import { Buffer } from "../compute/buffer.js";
import { viewAs } from "../compute/elements.js";
import { call } from "../host/call.js";
import { standIns } from "../host/stand-ins.js";
import { download } from "../host/transfer.js";
import { Resource } from "../resource.js";
import { elementNamed, elementOfRaw, listOf, rawAxes, rawScalar, rawSubscript } from "./convert.js";
import { uploadArray } from "./upload.js";

/** @typedef {"bool" | "int32" | "float32" | "float64"} DType */
/** @typedef {Uint8Array | Int32Array | Float32Array | Float64Array} Elements A `bool` is a byte. */
/** @typedef {number | boolean | readonly Nested[] | import("../compute/elements.js").TypedArray} Nested */
/** @typedef {NDArray | Buffer | Nested} Operand A plain number takes the type of the array beside it. */

/**
 * An index, which drops its axis; `[start, stop, step]`, of which any part may be left out, so that `[]` is a
 * whole axis; `null` for a new axis; or `"..."` for as many whole axes as the others leave.
 * @typedef {number | readonly (number | null | undefined)[] | null | "..."} Subscript
 */

/** @typedef {number | readonly number[] | { axis?: number | readonly number[], keepdims?: boolean }} Along By default, all axes. */

/**
 * An array on the device, with NumPy's types and broadcasting. Nothing changes it. Operations are only noted,
 * and run as one kernel when a result is needed. Methods stand for JavaScript's operators: `mod` is `%`.
 */
export class NDArray extends Resource {
  /** @type {readonly number[] | undefined} */
  #shape;
  /** @type {DType | undefined} */
  #dtype;

  /** @internal */
  get raw() {
    return /** @type {raw.Array} */ (this.handle);
  }

  /** @returns {readonly number[]} */
  get shape() {
    this.#shape ??= Object.freeze(Array.from(this.raw.shape(), Number));
    return this.#shape;
  }

  /** @returns {DType} */
  get dtype() {
    this.#dtype ??= elementOfRaw(this.raw.element()).dtype;
    return this.#dtype;
  }

  get ndim() {
    return this.shape.length;
  }

  /** @returns {number} */
  get size() {
    return this.shape.reduce((product, length) => product * length, 1);
  }

  /** @param {Operand} other */
  add(other) {
    return binary("add", this, other);
  }

  /** @param {Operand} other */
  sub(other) {
    return binary("subtract", this, other);
  }

  /** @param {Operand} other */
  mul(other) {
    return binary("multiply", this, other);
  }

  /** @param {Operand} other */
  div(other) {
    return binary("divide", this, other);
  }

  /** @param {Operand} other */
  mod(other) {
    return binary("fmod", this, other);
  }

  /** @param {Operand} other */
  pow(other) {
    return binary("power", this, other);
  }

  /** @param {Operand} other */
  eq(other) {
    return binary("equal", this, other);
  }

  /** @param {Operand} other */
  ne(other) {
    return binary("not-equal", this, other);
  }

  /** @param {Operand} other */
  lt(other) {
    return binary("less", this, other);
  }

  /** @param {Operand} other */
  le(other) {
    return binary("less-equal", this, other);
  }

  /** @param {Operand} other */
  gt(other) {
    return binary("greater", this, other);
  }

  /** @param {Operand} other */
  ge(other) {
    return binary("greater-equal", this, other);
  }

  /** @param {Operand} other */
  and(other) {
    return binary("logical-and", this, other);
  }

  /** @param {Operand} other */
  or(other) {
    return binary("logical-or", this, other);
  }

  not() {
    return unary("logical-not", this);
  }

  neg() {
    return unary("negative", this);
  }

  /** @param {Operand} other */
  matmul(other) {
    return derive((use) => raw.matmul(this.raw, use.array(other)));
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

  /** @param {DType} dtype */
  astype(dtype) {
    return derive(() => this.raw.cast(elementNamed(dtype).raw));
  }

  /** @param {number[] | [readonly number[]]} shape One length may be -1, for what the others leave. */
  reshape(...shape) {
    return derive(() =>
      this.raw.reshape(BigInt64Array.from(shape.flat(), (it) => BigInt(signed("a length", it)))),
    );
  }

  /** @param {number[] | [readonly number[]]} axes By default, they are reversed. */
  transpose(...axes) {
    return derive(() => this.raw.transpose(axes[0] === undefined ? undefined : rawAxes(axes.flat())));
  }

  /**
   * NumPy's `a[1, 2:5, ::-1]` is `a.slice(1, [2, 5], [null, null, -1])`.
   * @param {...Subscript} subscripts
   */
  slice(...subscripts) {
    return derive(() => this.raw.index(subscripts.map(rawSubscript)));
  }

  /**
   * The array as NumPy's `a[where] = value` would leave it.
   * @param {readonly Subscript[] | NDArray} where Subscripts, or a mask.
   * @param {Operand} value
   */
  with(where, value) {
    if (where instanceof NDArray) return derive((use) => this.raw.withMask(where.raw, use.operand(value)));
    return derive((use) => this.raw.withSlice(listOf(where).map(rawSubscript), use.operand(value)));
  }

  /**
   * Computes the array, and fetches its elements in row-major order.
   * @returns {Elements}
   */
  read() {
    const { type } = elementNamed(this.dtype);
    /** @param {number} bytes */
    const count = (bytes) => BigInt(bytes / type.BYTES_PER_ELEMENT);
    const size = this.size * type.BYTES_PER_ELEMENT;
    return viewAs(
      download(size, (offset, size) => this.raw.read(count(offset), count(size))),
      type,
    );
  }

  /**
   * The same, as nested arrays of numbers or booleans.
   * @returns {Nested}
   */
  toArray() {
    const flat = this.read();
    const shape = this.shape;
    const convert = this.dtype === "bool" ? Boolean : Number;
    let next = 0;
    /** @type {(axis: number) => Nested} */
    const nest = (axis) =>
      axis === shape.length
        ? convert(flat[next++])
        : Array.from({ length: shape[axis] }, () => nest(axis + 1));
    return nest(0);
  }

  /** The only element. A `bool` is 0 or 1. */
  item() {
    if (this.size !== 1)
      throw new TypeError(`${this} is not one number; use its methods, such as \`add\` and \`read\``);
    return this.read()[0];
  }

  /**
   * A read-only view of the elements in row-major order. It does not wait.
   * @returns {Buffer<Elements>}
   */
  toBuffer() {
    const buffer = call(() => this.raw.toBuffer());
    return new Buffer(buffer, elementNamed(this.dtype).type);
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

for (const name of ["sum", "prod", "min", "max", "mean", "any", "all", "argmin", "argmax", "read", "item"]) {
  Object(NDArray.prototype)[name] = strict(name, Object(NDArray.prototype)[name]);
}

/**
 * Makes an array with one call to the host. Operands that had to be uploaded for it are then released.
 * @internal
 * @param {(use: import("./convert.js").Operands) => raw.Array} make
 * @returns {NDArray}
 */
export function derive(make) {
  /** @type {raw.Array[]} */
  const uploaded = [];
  /** @type {import("./convert.js").Operands} */
  const use = {
    array(value) {
      const resident = residentOf(value);
      if (resident !== undefined) return resident.raw;
      const array = uploadArray(value);
      uploaded.push(array);
      return array;
    },
    operand: (value) =>
      typeof value === "number" || typeof value === "boolean"
        ? rawScalar(value)
        : { tag: "array", val: use.array(value) },
  };
  try {
    return new NDArray(call(() => make(use)));
  } finally {
    for (const array of uploaded) array[Symbol.dispose]();
  }
}

/**
 * The array that a value is, or that holds its elements while only the device has them.
 * @internal
 * @param {unknown} value
 * @returns {NDArray | undefined}
 */
export const residentOf = (value) => (value instanceof NDArray ? value : standIns.get(Object(value))?.array);

/**
 * @internal
 * @param {raw.UnaryOperation} operation
 * @param {Operand} a
 * @returns {NDArray}
 */
export const unary = (operation, a) => derive((use) => raw.unary(operation, use.operand(a)));

/**
 * @internal
 * @param {raw.BinaryOperation} operation
 * @param {Operand} a
 * @param {Operand} b
 * @returns {NDArray}
 */
export const binary = (operation, a, b) =>
  derive((use) => raw.binary(operation, use.operand(a), use.operand(b)));

/**
 * @param {raw.Reduction} operation
 * @param {NDArray} a
 * @param {Along} along
 * @returns {NDArray}
 */
function reduce(operation, a, along = {}) {
  const options = isPlainObject(along) ? Object(along) : { axis: along };
  onlyKeys("a reduction's options", options, ["axis", "keepdims"]);
  return derive(() => a.raw.reduce(operation, rawAxes(options.axis), options.keepdims ?? false));
}
