import { Buffer } from "../compute/buffer.js";
import { Resource } from "../resource.js";
export type DType = "bool" | "int32" | "float32" | "float64";
export type Elements = Uint8Array | Int32Array | Float32Array | Float64Array;
export type Nested = number | boolean | readonly Nested[] | import("../compute/elements.js").TypedArray;
export type Operand = NDArray | Buffer | Nested;
export type Subscript = number | readonly (number | null | undefined)[] | null | "...";
export type Along = number | readonly number[] | {
    axis?: number | readonly number[];
    keepdims?: boolean;
};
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
export declare class NDArray extends Resource {
    #private;
    /** @returns {readonly number[]} */
    get shape(): readonly number[];
    /** @returns {DType} */
    get dtype(): DType;
    get ndim(): number;
    /** @returns {number} */
    get size(): number;
    /** @param {Operand} other */
    add(other: Operand): NDArray;
    /** @param {Operand} other */
    sub(other: Operand): NDArray;
    /** @param {Operand} other */
    mul(other: Operand): NDArray;
    /** @param {Operand} other */
    div(other: Operand): NDArray;
    /** @param {Operand} other */
    mod(other: Operand): NDArray;
    /** @param {Operand} other */
    pow(other: Operand): NDArray;
    /** @param {Operand} other */
    eq(other: Operand): NDArray;
    /** @param {Operand} other */
    ne(other: Operand): NDArray;
    /** @param {Operand} other */
    lt(other: Operand): NDArray;
    /** @param {Operand} other */
    le(other: Operand): NDArray;
    /** @param {Operand} other */
    gt(other: Operand): NDArray;
    /** @param {Operand} other */
    ge(other: Operand): NDArray;
    /** @param {Operand} other */
    and(other: Operand): NDArray;
    /** @param {Operand} other */
    or(other: Operand): NDArray;
    not(): NDArray;
    neg(): NDArray;
    /** @param {Operand} other */
    matmul(other: Operand): NDArray;
    /** @param {Along} [along] */
    sum(along?: Along): NDArray;
    /** @param {Along} [along] */
    prod(along?: Along): NDArray;
    /** @param {Along} [along] */
    min(along?: Along): NDArray;
    /** @param {Along} [along] */
    max(along?: Along): NDArray;
    /** @param {Along} [along] */
    mean(along?: Along): NDArray;
    /** @param {Along} [along] */
    any(along?: Along): NDArray;
    /** @param {Along} [along] */
    all(along?: Along): NDArray;
    /** @param {Along} [along] */
    argmin(along?: Along): NDArray;
    /** @param {Along} [along] */
    argmax(along?: Along): NDArray;
    /** @param {DType} dtype */
    astype(dtype: DType): NDArray;
    /** @param {number[] | [readonly number[]]} shape One length may be -1, for what the others leave. */
    reshape(...shape: number[] | [readonly number[]]): NDArray;
    /** @param {number[] | [readonly number[]]} axes By default, they are reversed. */
    transpose(...axes: number[] | [readonly number[]]): NDArray;
    /**
     * NumPy's `a[1, 2:5, ::-1]` is `a.slice(1, [2, 5], [null, null, -1])`.
     * @param {...Subscript} subscripts
     */
    slice(...subscripts: Subscript[]): NDArray;
    /**
     * The array as NumPy's `a[where] = value` would leave it.
     * @param {readonly Subscript[] | NDArray} where Subscripts, or a mask.
     * @param {Operand} value
     */
    with(where: readonly Subscript[] | NDArray, value: Operand): NDArray;
    /**
     * Computes the array, and fetches its elements in row-major order.
     * @returns {Elements}
     */
    read(): Elements;
    /**
     * The same, as nested arrays of numbers or booleans.
     * @returns {Nested}
     */
    toArray(): Nested;
    /** The only element. A `bool` is 0 or 1. */
    item(): number;
    /**
     * A read-only view of the elements in row-major order. It does not wait.
     * @returns {Buffer<Elements>}
     */
    toBuffer(): Buffer<Elements>;
    /** So `a + b` is an error unless both are single numbers. */
    valueOf(): number;
    toJSON(): Nested;
    toString(): string;
}
