import { NDArray } from "../arrays/ndarray.js";
import { Buffer } from "../compute/buffer.js";
import { Kernel } from "../compute/kernel.js";
export type OnDevice<T> = T extends Uint8ClampedArray ? Buffer<T> : T extends import("../compute/elements.js").TypedArray | readonly unknown[] ? NDArray : T;
export type Options = {
    /**
     * For messages, and the measured costs. By default, the function's own.
     */
    name?: string;
    /**
     * By default, the variable `WARPBOX_OFFLOAD`, or else `auto`.
     * `check` runs both sides, throws if they differ, and returns the CPU's result.
     */
    mode?: "auto" | "cpu" | "gpu" | "check";
    /**
     * For `check`.
     */
    tolerance?: {
        relative?: number;
        absolute?: number;
    };
    /**
     * If false, results are fetched at once, as real typed arrays.
     */
    lazy?: boolean;
    /**
     * Whether the twin's 64-bit integers are returned as BigInts. By default they are if an
     * argument has BigInts, and else are numbers, in an `Int32Array` or a `Uint32Array` where a typed array is returned.
     */
    bigint?: boolean;
    /**
     * Says that the function's integers wrap as the twin's do, as in a hash.
     * They are then not checked.
     */
    wraps?: boolean;
};
/**
 * Pairs a function, which must not change its arguments, with a twin on the GPU. The host chooses a side for
 * each call, from costs that it measures and from where the data is.
 *
 * The twin runs in a `scope`, and returns arrays or buffers: alone, or in an array or a plain object. A kernel
 * as the twin takes the length of the first array, the arguments, and an output like that array.
 *
 * An array with no axes becomes a number. Others become plain arrays if only those were passed, and else
 * proxies of typed arrays, which stay on the device until something other than an offloaded call uses them.
 *
 * JavaScript's numbers and BigInts do not wrap. If the twin's integers do, the function runs instead.
 *
 * If the twin fails in `auto`, the function runs instead, and the first such failure is reported on standard
 * error. In `gpu` and `check` the call throws it.
 * @template {unknown[]} A
 * @template R
 * @param {(...args: A) => R} cpu
 * @param {Kernel | ((...args: { [K in keyof A]: OnDevice<A[K]> }) => unknown)} twin
 * @param {Options} [options]
 * @returns {(...args: A) => R}
 */
export declare function offload<A extends unknown[], R>(cpu: (...args: A) => R, twin: Kernel | ((...args: { [K in keyof A]: OnDevice<A[K]>; }) => unknown), options?: Options): (...args: A) => R;
