import { Resource } from "../resource.js";
import { Buffer, Pointer } from "./buffer.js";
/** @import { Descriptor, Parameter, TypedArg } from "warpbox:gpu/compute@0.1.0" */
/** A structure that is passed by value, and has pointers in it. One with none can be passed as a `DataView`. */
export declare class Struct {
    /** @readonly */
    bytes: ArrayBufferView<ArrayBufferLike>;
    /** @readonly */
    pointers: Record<number, Buffer<import("./elements.js").TypedArray> | Pointer>;
    /**
     * @param {ArrayBufferView} bytes
     * @param {Record<number, Buffer | Pointer>} pointers By the byte where each goes. The host fills in eight bytes.
     */
    constructor(bytes: ArrayBufferView, pointers: Record<number, Buffer | Pointer>);
}
/** From `Inputs.number`. It stands for a number that each run of a plan gives. Pass it to kernels. */
export declare class NumberInput extends Resource {
}
