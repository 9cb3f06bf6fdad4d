import { Resource } from "../resource.js";
import { NumberInput } from "./arguments.js";
import { Buffer } from "./buffer.js";
import type { ElementType, TypedArray } from "./elements.js";
import type { Argument } from "./kernel.js";
/** @import { ElementType, TypedArray } from "./elements.js" */
/** @import { Argument } from "./kernel.js" */
/** Declares the arguments of the plan that is being recorded, in order. */
export declare class Inputs {
    /**
     * Stands for a buffer that each run gives. That may have another length.
     * @template {TypedArray} T
     * @param {number} length
     * @param {ElementType<T>} type
     * @returns {Buffer<T>}
     */
    buffer<T extends TypedArray>(length: number, type: ElementType<T>): Buffer<T>;
    number(): NumberInput;
}
/** Recorded launches, products, writes, fills and copies. A run costs about as much as one launch. */
export declare class Plan extends Resource {
    /**
     * Records the work that `calls` would queue, and queues none of it. There, a new buffer is a temporary that each
     * run makes anew. Any other buffer is captured: each run uses it as it is then.
     * @param {(inputs: Inputs) => unknown} calls Not an async function.
     */
    static record(calls: (inputs: Inputs) => unknown): Plan;
    /**
     * Queues the work, with a buffer or a number for each input. If any of it would be refused, nothing is queued.
     * @param {readonly Argument[]} [args]
     */
    run(args?: readonly Argument[]): void;
}
