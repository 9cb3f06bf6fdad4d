import type { NDArray } from "../arrays/ndarray.js";
import type { Buffer } from "../compute/buffer.js";
import type { TypedArray } from "../compute/elements.js";
/**
 * Wraps an array function, so that a call queues all its work at once.
 *
 * The function runs once for each set of shapes, types and other arguments, on arrays whose elements cannot be read.
 * So pass a number that often changes as an array. Typed arrays and buffers become arrays. An older array that the
 * function uses is read as it is at each call, but no other variable is. Called by a function that is being traced,
 * it just runs.
 * @template {unknown[]} A
 * @template R
 * @param {(...args: A) => R} action It takes and returns arrays and primitives, alone or in arrays and plain objects.
 * @returns {(...args: { [K in keyof A]: A[K] extends NDArray ? NDArray | TypedArray | Buffer : A[K] }) => R}
 */
export declare function compile<A extends unknown[], R>(action: (...args: A) => R): (...args: { [K in keyof A]: A[K] extends NDArray ? NDArray | TypedArray | Buffer : A[K]; }) => R;
