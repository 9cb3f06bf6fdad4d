// Element types, which are the classes of typed arrays, and conversions between them.

import { mention, whole } from "../checks.js";
import { addressable } from "../host/glue.js";
import { fetched } from "../host/stand-ins.js";

/**
 * @typedef {Int8Array | Uint8Array | Uint8ClampedArray | Int16Array | Uint16Array | Int32Array | Uint32Array
 *   | BigInt64Array | BigUint64Array | Float16Array | Float32Array | Float64Array} TypedArray
 */

/**
 * A typed array's class, such as `Float32Array`.
 * @template {TypedArray} T
 * @typedef {{ readonly prototype: T, readonly BYTES_PER_ELEMENT: number, readonly name: string }} ElementType
 */

const TypedArrayClass = Object.getPrototypeOf(Int8Array);

/**
 * @internal
 * @param {unknown} value
 * @returns {value is TypedArray}
 */
export const isTypedArray = (value) => value instanceof TypedArrayClass;

/**
 * @internal
 * @template {TypedArray} T
 * @param {ElementType<T>} type
 */
export function elementSize(type) {
  if (isTypedArray(type?.prototype)) return type.BYTES_PER_ELEMENT;
  throw new TypeError(`the element type must be a class such as Float32Array, not ${mention(type)}`);
}

/**
 * The numbers by which the WIT's `typed-arg` names element types.
 * @type {Readonly<Record<string, number | undefined>>}
 */
const CODES = {
  Int8Array: 2,
  Uint8Array: 3,
  Uint8ClampedArray: 3,
  Int16Array: 4,
  Uint16Array: 5,
  Int32Array: 6,
  Uint32Array: 7,
  BigInt64Array: 8,
  BigUint64Array: 9,
  Float16Array: 10,
  Float32Array: 12,
  Float64Array: 13,
};

/**
 * A subclass has the code of the class that it extends.
 * @internal
 * @param {{ readonly name: string }} type
 * @returns {number}
 */
export function elementCode(type) {
  const parent = Object.getPrototypeOf(type);
  return parent === TypedArrayClass || parent === null ? (CODES[type.name] ?? 0) : elementCode(parent);
}

/**
 * @internal
 * @param {ArrayBufferView} view
 */
export const bytesOf = (view) => new Uint8Array(view.buffer, view.byteOffset, view.byteLength);

/**
 * @internal
 * @template {TypedArray} T
 * @param {Uint8Array} bytes
 * @param {ElementType<T>} type
 * @returns {T}
 */
export function viewAs(bytes, type) {
  const length = bytes.length / type.BYTES_PER_ELEMENT;
  return Reflect.construct(Object(type), [bytes.buffer, bytes.byteOffset, length]);
}

/**
 * The values as an array of this type, converted as that type's constructor does. It may be `values` itself.
 * @internal
 * @template {TypedArray} T
 * @param {ArrayLike<number | bigint> | Iterable<number | bigint>} values
 * @param {ElementType<T>} type
 * @returns {T}
 */
export function toTyped(values, type) {
  values = fetched(values);
  if (typeof values !== "object" || values === null || !("length" in values || Symbol.iterator in values)) {
    throw new TypeError(`the values must be an array or a typed array, not ${mention(values)}`);
  }
  if (values instanceof Object(type)) return /** @type {T} */ (values);
  const numbers = isTypedArray(values) ? values : checkedNumbers(values);
  const isBig = Object(type) === BigInt64Array || Object(type) === BigUint64Array;
  return isBig ? Object(type).from(numbers, BigInt) : Reflect.construct(Object(type), [numbers]);
}

/**
 * An array is checked where it is, since the engine is slow to iterate and to call back.
 * @param {ArrayLike<unknown> | Iterable<unknown>} values
 */
function checkedNumbers(values) {
  const all = Array.isArray(values) ? values : Array.from(values);
  for (let index = 0; index < all.length; index++) {
    const kind = typeof all[index];
    if (kind !== "number" && kind !== "bigint" && kind !== "boolean") {
      throw new TypeError(`element ${index} must be a number, not ${mention(all[index])}`);
    }
  }
  return all;
}

/**
 * A zeroed typed array that is uploaded where it lies, while others are copied once on the way. Its memory
 * lasts until the program ends, so make it once and reuse it. Its `buffer` holds other things too: mind `byteOffset`.
 * @template {TypedArray} T
 * @param {number} length
 * @param {ElementType<T>} type
 * @returns {T}
 */
export function stagingArray(length, type) {
  const size = elementSize(type);
  return viewAs(addressable(size * whole("the length", length, 0, 2 ** 30 / size)), type);
}
