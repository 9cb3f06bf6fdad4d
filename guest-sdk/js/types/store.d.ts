import { Buffer } from "./compute/buffer.js";
import { Plan } from "./compute/plan.js";
import type { ElementType, TypedArray } from "./compute/elements.js";
/** @import { ElementType, TypedArray } from "./compute/elements.js" */
/**
 * A read-only buffer with a file that was deployed with the function, or is in a directory that `--dir` granted.
 * The bytes never pass through the guest's memory, and later calls for the same range share the copy on the GPU.
 * @template {TypedArray} T
 * @param {string} path
 * @param {ElementType<T>} type
 * @param {{ byteOffset?: number, byteLength?: number }} [range]
 * @returns {Buffer<T>}
 */
export declare function loadFile<T extends TypedArray>(path: string, type: ElementType<T>, range?: {
    byteOffset?: number;
    byteLength?: number;
}): Buffer<T>;
/**
 * Keeps a snapshot for later requests to this version of this function. It counts towards the quota.
 * This is a cache: the host may drop an entry at any time.
 * @param {string} key
 * @param {Buffer} value
 */
export declare function put(key: string, value: Buffer): void;
/**
 * A read-only view of what `put` kept, if the host still has it.
 * @template {TypedArray} T
 * @param {string} key
 * @param {ElementType<T>} type
 * @returns {Buffer<T> | undefined}
 */
export declare function get<T extends TypedArray>(key: string, type: ElementType<T>): Buffer<T> | undefined;
/**
 * Keeps a plan as `put` keeps a buffer, with a snapshot of the buffers that it has captured. It must not write to those.
 * @param {string} key
 * @param {Plan} plan
 */
export declare function putPlan(key: string, plan: Plan): void;
/**
 * What `putPlan` kept, if the host still has it.
 * @param {string} key
 * @returns {Plan | undefined}
 */
export declare function getPlan(key: string): Plan | undefined;
/**
 * Drops the buffer and the plan that have this key.
 * @param {string} key
 */
export declare function remove(key: string): void;
