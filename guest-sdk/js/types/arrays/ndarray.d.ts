import { BaseArray } from "./base.js";
import type { Buffer } from "../compute/buffer.js";
import type { TypedArray } from "../compute/elements.js";
import type { Nested } from "./base.js";
import type { DType } from "./dtypes.js";
export type Operand = NDArray | Buffer | Nested;
export type Subscript = number | bigint | readonly (number | null | undefined)[] | null | "..." | NDArray | TypedArray | Buffer;
export type Where = readonly Subscript[] | NDArray | TypedArray | number;
export type Axes = number | readonly number[];
export type Along = Axes | {
    axis?: Axes;
    keepdims?: boolean;
};
export type Spread = Axes | {
    axis?: Axes;
    keepdims?: boolean;
    ddof?: number;
};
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
export declare class NDArray extends BaseArray {
    /** @param {Operand} other */
    add(other: Operand): NDArray;
    /** @param {Operand} other */
    sub(other: Operand): NDArray;
    /** @param {Operand} other */
    mul(other: Operand): NDArray;
    /**
     * It gives reals. But as in JavaScript, integers divided by a BigInt are cut towards zero.
     * @param {Operand} other
     * @returns {NDArray}
     */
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
    /** @param {Spread} [along] */
    var(along?: Spread): NDArray;
    /** @param {Spread} [along] */
    std(along?: Spread): NDArray;
    /** @param {number} [axis] By default, the array is flattened. */
    cumsum(axis?: number): NDArray;
    /** @param {number} [axis] By default, the array is flattened. */
    cumprod(axis?: number): NDArray;
    /** @param {number} [axis] By default, the array is flattened. */
    cummin(axis?: number): NDArray;
    /** @param {number} [axis] By default, the array is flattened. */
    cummax(axis?: number): NDArray;
    /** It costs nothing until one of the two is assigned to. */
    copy(): NDArray;
    /** @param {DType} dtype */
    astype(dtype: DType): NDArray;
    /**
     * A view of the same bits as another type of the same size.
     * @param {DType} dtype
     */
    view(dtype: DType): NDArray;
    /**
     * A view, wherever NumPy's is.
     * @param {number[] | [readonly number[]]} shape One length may be -1, for what the others leave.
     */
    reshape(...shape: number[] | [readonly number[]]): NDArray;
    /**
     * A view.
     * @param {number[] | [readonly number[]]} axes By default, they are reversed.
     */
    transpose(...axes: number[] | [readonly number[]]): NDArray;
    /**
     * NumPy's `a[1, 2:5, ::-1]` is `a.slice(1, [2, 5], [null, null, -1])`. It is a view, unless a subscript is an
     * array of indices or a mask.
     * @param {...Subscript} subscripts
     * @returns {NDArray}
     */
    slice(...subscripts: Subscript[]): NDArray;
    /**
     * NumPy's `a[where] = value`, which every view of these elements sees.
     * @param {Where} where
     * @param {Operand} value
     */
    set(where: Where, value: Operand): void;
    /**
     * A copy, as `set` would leave it.
     * @param {Where} where
     * @param {Operand} value
     * @returns {NDArray}
     */
    with(where: Where, value: Operand): NDArray;
}
