import { NDArray } from "./arrays/ndarray.js";
import { Resource } from "./resource.js";
import type { Nested } from "./arrays/base.js";
import type { DType } from "./arrays/dtypes.js";
import type { Buffer } from "./compute/buffer.js";
export type Port = {
    name: string;
    dtype: DType | undefined;
    /**
     * An axis whose length each call chooses is its name,
     * which may be empty.
     */
    shape: readonly (number | string)[] | undefined;
};
/** @import { Nested } from "./arrays/base.js" */
/** @import { DType } from "./arrays/dtypes.js" */
/** @import { Buffer } from "./compute/buffer.js" */
/**
 * An input or an output. What the model does not declare is undefined.
 * @typedef {object} Port
 * @property {string} name
 * @property {DType | undefined} dtype
 * @property {readonly (number | string)[] | undefined} shape An axis whose length each call chooses is its name,
 *   which may be empty.
 */
/** A tenant's requests share each model, so opening one that is loaded costs nothing. */
export declare class Model extends Resource {
    /**
     * @readonly
     * @type {readonly Port[]}
     */
    inputs: readonly Port[];
    /**
     * @readonly
     * @type {readonly Port[]}
     */
    outputs: readonly Port[];
    /**
     * Opens a file that was deployed with the function, or is in a directory that `--dir` granted.
     * @param {string} path
     */
    static open(path: string): Model;
    /**
     * For a model that has no external data.
     * @param {Uint8Array | ArrayBuffer} onnx
     */
    static fromBytes(onnx: Uint8Array | ArrayBuffer): Model;
    /** Loads the weights, and compiles the kernels that usual shapes need, so that later calls start sooner. */
    prepare(): void;
    /**
     * Takes the inputs and gives the outputs by their names. Plain numbers and nested arrays take the type that the
     * model declares. The outputs stay on the device.
     * @param {Readonly<Record<string, NDArray | Buffer | Nested>>} inputs
     * @returns {Record<string, NDArray>}
     */
    run(inputs: Readonly<Record<string, NDArray | Buffer | Nested>>): Record<string, NDArray>;
}
