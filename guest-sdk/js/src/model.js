// ONNX models, which the host compiles to guarded kernels.

import * as raw from "warpbox:gpu/models@0.1.0";
import { elementNamed, elementOfCode } from "./arrays/dtypes.js";
import { NDArray } from "./arrays/ndarray.js";
import { flatten } from "./arrays/nested.js";
import { uploadArray } from "./arrays/upload.js";
import { isPlainObject, mention } from "./checks.js";
import { bytesOf } from "./compute/elements.js";
import { call } from "./host/call.js";
import { Resource, scope } from "./resource.js";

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
export class Model extends Resource {
  /**
   * @internal
   * @param {raw.Model} handle
   */
  constructor(handle) {
    super(handle);
    /**
     * @readonly
     * @type {readonly Port[]}
     */
    this.inputs = call(() => handle.inputs()).map(portOf);
    /**
     * @readonly
     * @type {readonly Port[]}
     */
    this.outputs = call(() => handle.outputs()).map(portOf);
  }

  /**
   * Opens a file that was deployed with the function, or is in a directory that `--dir` granted.
   * @param {string} path
   */
  static open(path) {
    return new Model(call(() => raw.Model.open(path)));
  }

  /**
   * For a model that has no external data.
   * @param {Uint8Array | ArrayBuffer} onnx
   */
  static fromBytes(onnx) {
    const bytes = onnx instanceof ArrayBuffer ? new Uint8Array(onnx) : onnx;
    if (!(bytes instanceof Uint8Array)) {
      throw new TypeError(`the model must be a Uint8Array or an ArrayBuffer, not ${mention(onnx)}`);
    }
    return new Model(call(() => raw.Model.fromBytes(bytesOf(bytes))));
  }

  /** @internal */
  get raw() {
    return /** @type {raw.Model} */ (this.handle);
  }

  /** Loads the weights, and compiles the kernels that usual shapes need, so that later calls start sooner. */
  prepare() {
    const model = this.raw;
    call(() => model.prepare());
  }

  /**
   * Takes the inputs and gives the outputs by their names. Plain numbers and nested arrays take the type that the
   * model declares. The outputs stay on the device.
   * @param {Readonly<Record<string, NDArray | Buffer | Nested>>} inputs
   * @returns {Record<string, NDArray>}
   */
  run(inputs) {
    if (!isPlainObject(inputs)) {
      const names = this.inputs.map((port) => port.name).join(", ");
      throw new TypeError(`the inputs must be an object with ${names}, not ${mention(inputs)}`);
    }
    const model = this.raw;
    // The scope releases the inputs that are made here.
    return scope(() => {
      const handles = Object.entries(inputs).map(([name, value]) => {
        const declared = this.inputs.find((port) => port.name === name)?.dtype;
        return /** @type {[string, NDArray["raw"]]} */ ([name, asInput(name, value, declared).raw]);
      });
      const results = call(() => model.run(handles));
      return Object.fromEntries(this.outputs.map((port, place) => [port.name, new NDArray(results[place])]));
    });
  }
}

/**
 * @param {raw.Port} port
 * @returns {Port}
 */
const portOf = ({ name, element, shape }) => ({
  name,
  dtype: elementOfCode(element)?.dtype,
  shape: shape?.map((axis) => (axis.tag === "fixed" ? Number(axis.val) : axis.val)),
});

/**
 * An array, a typed array or a buffer has a type of its own, which the host checks.
 * @param {string} name
 * @param {unknown} value
 * @param {DType | undefined} declared
 */
function asInput(name, value, declared) {
  if (value instanceof NDArray) return value;
  const isPlain = Array.isArray(value) || typeof value !== "object";
  if (!isPlain || declared === undefined) return new NDArray(uploadArray(value));
  if (elementNamed(declared).kind !== "real") {
    const fraction = flatten(value).values.find((it) => typeof it === "number" && !Number.isInteger(it));
    if (fraction !== undefined) {
      throw new TypeError(`the input ${mention(name)} takes ${declared}, and was given ${fraction}`);
    }
  }
  return new NDArray(uploadArray(value, declared));
}
