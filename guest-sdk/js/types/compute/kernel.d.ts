import { NDArray } from "../arrays/ndarray.js";
import { Resource } from "../resource.js";
import { Buffer } from "./buffer.js";
import type { NumberInput, Struct } from "./arguments.js";
import type { Pointer } from "./buffer.js";
import type { ElementType, TypedArray } from "./elements.js";
import type { Shape } from "./shape.js";
import type { TensorMap } from "./tensor-map.js";
export type Argument = number | bigint | boolean | null | Buffer | Pointer | NDArray | ArrayBufferView | Struct | TensorMap | NumberInput;
export type CudaOptions = {
    /**
     * From a fixed set, such as `-DTILE=32` and `--use_fast_math`.
     */
    flags?: readonly string[];
    /**
     * The text of each, by the name that includes it.
     */
    headers?: Record<string, string>;
    /**
     * Such as `reduce<float, 256>`. Each becomes a kernel's name.
     */
    instantiations?: readonly string[];
};
/** @import * as raw from "warpbox:gpu/compute@0.1.0" */
/** @import { NumberInput, Struct } from "./arguments.js" */
/** @import { Pointer } from "./buffer.js" */
/** @import { ElementType, TypedArray } from "./elements.js" */
/** @import { Shape } from "./shape.js" */
/** @import { TensorMap } from "./tensor-map.js" */
/**
 * A number becomes its parameter's type. A buffer or an `NDArray` must have the elements that the kernel takes.
 * One that it writes to must be writable, and an `NDArray` then row-major with no gaps. `null` is a null pointer,
 * and a typed array or `DataView` is the bytes of a structure.
 * @typedef {number | bigint | boolean | null | Buffer | Pointer | NDArray | ArrayBufferView | Struct | TensorMap
 *   | NumberInput} Argument
 */
/**
 * @typedef {object} CudaOptions
 * @property {readonly string[]} [flags] From a fixed set, such as `-DTILE=32` and `--use_fast_math`.
 * @property {Record<string, string>} [headers] The text of each, by the name that includes it.
 * @property {readonly string[]} [instantiations] Such as `reduce<float, 256>`. Each becomes a kernel's name.
 */
/** Compiled kernels, with their own copy of their variables. No `scope` disposes of modules or kernels. */
export declare class Module extends Resource {
    #private;
    /**
     * The host caches compilation by content.
     * @param {string} ptx As `import ptx from "./kernels.ptx"` gives it.
     */
    static fromPtx(ptx: string): Module;
    /**
     * Compiles CUDA C++, for which the host needs NVRTC.
     * @param {string} source
     * @param {CudaOptions} [options]
     */
    static fromCuda(source: string, options?: CudaOptions): Module;
    /**
     * Finds a kernel by its symbol, or by its C++ name where that is unambiguous.
     * @param {string} name
     */
    kernel(name: string): Kernel;
    /** @returns {string[]} */
    get kernelNames(): string[];
    /**
     * A `__device__` or `__constant__` variable.
     * @template {TypedArray} T
     * @param {string} name
     * @param {ElementType<T>} type
     * @returns {Buffer<T>}
     */
    variable<T extends TypedArray>(name: string, type: ElementType<T>): Buffer<T>;
}
/** It stays usable after its module is disposed of. */
export declare class Kernel extends Resource {
    #private;
    /** @readonly */
    name: string;
    /**
     * @readonly
     * @type {readonly { kind: "pointer" | "integer" | "floating" | "bytes", size: number }[]}
     */
    parameters: readonly {
        kind: "pointer" | "integer" | "floating" | "bytes";
        size: number;
    }[];
    /**
     * Queues a launch. An error here is about the call; the kernel's own comes with its results.
     * @param {Shape} shape
     * @param {readonly Argument[]} [args]
     */
    launch(shape: Shape, args?: readonly Argument[]): void;
    /**
     * The same, and measures how long the kernel runs.
     * @param {Shape} shape
     * @param {readonly Argument[]} [args]
     */
    launchTimed(shape: Shape, args?: readonly Argument[]): Timing;
}
/** From `Kernel.launchTimed`. */
export declare class Timing extends Resource {
    /** Waits for the launch, and returns its milliseconds on the device, or throws its error. */
    elapsed(): number;
}
