import { Buffer } from "../compute/buffer.js";
import { Resource } from "../resource.js";
import type { TypedArray } from "../compute/elements.js";
import type { DType } from "./dtypes.js";
export type Nested = number | bigint | boolean | readonly Nested[] | TypedArray;
/** @import { TypedArray } from "../compute/elements.js" */
/** @import { DType, Element } from "./dtypes.js" */
/** @typedef {number | bigint | boolean | readonly Nested[] | TypedArray} Nested */
/** The part of `NDArray` that tells what it holds. */
export declare class BaseArray extends Resource {
    #private;
    /** @returns {readonly number[]} */
    get shape(): readonly number[];
    /** @returns {DType} */
    get dtype(): DType;
    get ndim(): number;
    /** @returns {number} */
    get size(): number;
    /**
     * Computes the array, and fetches its elements in row-major order. A `bool` comes as a byte, a `bfloat16` in a
     * `Float32Array`, and a 64-bit integer as a BigInt.
     * @template {TypedArray} [T=TypedArray]
     * @returns {T}
     */
    read<T extends TypedArray = TypedArray>(): T;
    /**
     * The same, as nested arrays of numbers or booleans. An integer that no number holds exactly is a BigInt.
     * @returns {Nested}
     */
    toArray(): Nested;
    /**
     * The only element. A `bool` is 0 or 1, and an integer that no number holds exactly is a BigInt.
     * @template {number | bigint} [T=number]
     * @returns {T}
     */
    item<T extends number | bigint = number>(): T;
    /**
     * A read-only buffer of the elements as they are now, in row-major order. It does not wait. A `bool` is in a
     * `Uint8Array`, and a `bfloat16` in a `Uint16Array`.
     * @returns {Buffer}
     */
    toBuffer(): Buffer;
    /** So `a + b` is an error unless both are single numbers. */
    valueOf(): number;
    toJSON(): Nested;
    toString(): string;
}
