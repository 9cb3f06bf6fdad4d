import { Resource } from "../resource.js";
import type { ElementType, TypedArray } from "./elements.js";
/** @import { ElementType, TypedArray } from "./elements.js" */
/** A kernel's argument that points inside a buffer, from `Buffer.pointer`. */
export declare class Pointer {
    /** @readonly */
    buffer: Buffer<TypedArray>;
    /** @readonly */
    byteOffset: number;
    /**
     * @param {Buffer} buffer
     * @param {number} byteOffset
     */
    constructor(buffer: Buffer, byteOffset: number);
}
/**
 * An array that kernels can use. Lengths and indices count elements. A negative index counts from the end,
 * and a range that leaves the buffer is an error.
 *
 * Elements that a failed launch may have written are spoiled: reading them, or anything computed from them,
 * throws that launch's error until `write`, `fill` or `copyFrom` replaces them.
 * @template {TypedArray} [T=TypedArray]
 */
export declare class Buffer<T extends TypedArray = TypedArray> extends Resource {
    #private;
    /**
     * A copy of a typed array.
     * @template {TypedArray} U
     * @overload
     * @param {U} values
     * @returns {Buffer<U>}
     */
    /**
     * Numbers as elements of a type, as in `Buffer.from([1, 2], Float32Array)`; or the bytes of an `ArrayBuffer`.
     * @template {TypedArray} U
     * @overload
     * @param {ArrayLike<number | bigint> | Iterable<number | bigint> | ArrayBuffer} values
     * @param {ElementType<U>} type
     * @returns {Buffer<U>}
     */
    /**
     * @param {ArrayLike<number | bigint> | Iterable<number | bigint> | ArrayBuffer} values
     * @param {ElementType<TypedArray>} [type]
     * @returns {Buffer}
     */
    static from<U extends TypedArray>(values: U): Buffer<U>;
    /**
     * A copy of a typed array.
     * @template {TypedArray} U
     * @overload
     * @param {U} values
     * @returns {Buffer<U>}
     */
    /**
     * Numbers as elements of a type, as in `Buffer.from([1, 2], Float32Array)`; or the bytes of an `ArrayBuffer`.
     * @template {TypedArray} U
     * @overload
     * @param {ArrayLike<number | bigint> | Iterable<number | bigint> | ArrayBuffer} values
     * @param {ElementType<U>} type
     * @returns {Buffer<U>}
     */
    /**
     * @param {ArrayLike<number | bigint> | Iterable<number | bigint> | ArrayBuffer} values
     * @param {ElementType<TypedArray>} [type]
     * @returns {Buffer}
     */
    static from<U extends TypedArray>(values: ArrayLike<number | bigint> | Iterable<number | bigint> | ArrayBuffer, type: ElementType<U>): Buffer<U>;
    /**
     * @template {TypedArray} U
     * @param {number} length
     * @param {ElementType<U>} type
     * @returns {Buffer<U>}
     */
    static zeroed<U extends TypedArray>(length: number, type: ElementType<U>): Buffer<U>;
    /** @returns {ElementType<T>} */
    get type(): ElementType<T>;
    get length(): number;
    get byteLength(): number;
    /**
     * A view. A kernel that is given it reaches only these elements, so launches on disjoint views run side by side.
     * @returns {Buffer<T>}
     */
    subarray(begin?: number, end?: number): Buffer<T>;
    /**
     * A view through which nothing can be written.
     * @returns {Buffer<T>}
     */
    readOnly(): Buffer<T>;
    /**
     * A view of the same bytes as another type. Any kernel takes a view as `Uint8Array`.
     * @template {TypedArray} U
     * @param {ElementType<U>} type
     * @returns {Buffer<U>}
     */
    cast<U extends TypedArray>(type: ElementType<U>): Buffer<U>;
    /**
     * An argument that points at one element, or at the end. The kernel can reach the whole buffer from it.
     * @param {number} index
     */
    pointer(index: number): Pointer;
    /**
     * Queues a write that starts at element `begin`. The values are converted as by a typed array's `set`.
     * @param {ArrayLike<number | bigint> | Iterable<number | bigint>} values
     */
    write(values: ArrayLike<number | bigint> | Iterable<number | bigint>, begin?: number): void;
    /**
     * Queues setting every element.
     * @param {number | bigint} value
     */
    fill(value: number | bigint): void;
    /**
     * Queues a copy from a buffer of the same type and length. The two may overlap.
     * @param {Buffer<T>} source
     */
    copyFrom(source: Buffer<T>): void;
    /**
     * Waits for the work that writes these elements, and for no other, and fetches them.
     * @returns {T}
     */
    read(begin?: number, end?: number): T;
    /**
     * `read` of one element.
     * @param {number} index
     * @returns {T[number]}
     */
    at(index: number): T[number];
    /** Waits for the work that writes this buffer, without fetching it. */
    wait(): void;
    /** The same, for the work queued so far, but timers and requests go on meanwhile. */
    ready(): Promise<void>;
    toString(): string;
}
