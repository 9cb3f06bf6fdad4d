// Modules, kernels and launches.

import { Module as RawModule } from "warpbox:gpu/compute@0.1.0";
import { kernelBuffers } from "warpbox:gpu/tensors@0.1.0";
import { NDArray } from "../arrays/ndarray.js";
import { mention, onlyKeys } from "../checks.js";
import { GpuError } from "../errors.js";
import { call } from "../host/call.js";
import { Resource } from "../resource.js";
import { lower } from "./arguments.js";
import { Buffer } from "./buffer.js";
import { elementSize } from "./elements.js";
import { launchQuickly } from "./quick-launch.js";
import { launchShape } from "./shape.js";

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
export class Module extends Resource {
  /**
   * The host caches compilation by content.
   * @param {string} ptx As `import ptx from "./kernels.ptx"` gives it.
   */
  static fromPtx(ptx) {
    return new Module(call(() => RawModule.fromPtx(ptx))).keep();
  }

  /**
   * Compiles CUDA C++, for which the host needs NVRTC.
   * @param {string} source
   * @param {CudaOptions} [options]
   */
  static fromCuda(source, options = {}) {
    onlyKeys("the options", options, ["flags", "headers", "instantiations"]);
    const { flags = [], headers = {}, instantiations = [] } = options;
    const raw = {
      compilerFlags: [...flags],
      headers: Object.entries(headers),
      instantiations: [...instantiations],
    };
    return new Module(call(() => RawModule.fromCuda(source, raw))).keep();
  }

  get #raw() {
    return /** @type {RawModule} */ (this.handle);
  }

  /**
   * Finds a kernel by its symbol, or by its C++ name where that is unambiguous.
   * @param {string} name
   */
  kernel(name) {
    const kernel = call(() => this.#raw.kernel(name));
    return new Kernel(kernel, name).keep();
  }

  /** @returns {string[]} */
  get kernelNames() {
    return [...this.#raw.kernelNames()];
  }

  /**
   * A `__device__` or `__constant__` variable.
   * @template {TypedArray} T
   * @param {string} name
   * @param {ElementType<T>} type
   * @returns {Buffer<T>}
   */
  variable(name, type) {
    elementSize(type);
    const variable = call(() => this.#raw.variable(name));
    return new Buffer(variable, type);
  }
}

/** It stays usable after its module is disposed of. */
export class Kernel extends Resource {
  /**
   * @internal
   * @param {raw.Kernel} kernel
   * @param {string} name
   */
  constructor(kernel, name) {
    super(kernel);
    /** @readonly */
    this.name = name;
    /**
     * @readonly
     * @type {readonly { kind: "pointer" | "integer" | "floating" | "bytes", size: number }[]}
     */
    this.parameters = Array.from(kernel.parameters(), ({ kind, size }) => ({ kind, size }));
  }

  /**
   * Queues a launch. An error here is about the call; the kernel's own comes with its results.
   * @param {Shape} shape
   * @param {readonly Argument[]} [args]
   */
  launch(shape, args = []) {
    if (!launchQuickly(this.handle, shape, args)) this.#queue("launchTyped", shape, args);
  }

  /**
   * The same, and measures how long the kernel runs.
   * @param {Shape} shape
   * @param {readonly Argument[]} [args]
   */
  launchTimed(shape, args = []) {
    return new Timing(/** @type {raw.Timing} */ (this.#queue("launchTypedTimed", shape, args)));
  }

  /**
   * @param {"launchTyped" | "launchTypedTimed"} method
   * @param {Shape} shape
   * @param {readonly Argument[]} args
   */
  #queue(method, shape, args) {
    if (!Array.isArray(args))
      throw new TypeError(`a launch's arguments must be an array, not ${mention(args)}`);
    const kernel = /** @type {raw.Kernel} */ (this.handle);
    const rawShape = launchShape(shape);
    const queue = (/** @type {raw.TypedArg[]} */ lowered) => kernel[method](rawShape, lowered);
    return withArguments(`kernel \`${this.name}\``, args, this, queue);
  }
}

/**
 * Calls the host with arguments as the bindings take them.
 * @internal
 * @template T
 * @param {string} callee Its name in errors.
 * @param {readonly Argument[]} args
 * @param {Kernel | undefined} kernel With none, as in a plan's run, arrays can only be read.
 * @param {(lowered: raw.TypedArg[]) => T} action
 */
export function withArguments(callee, args, kernel, action) {
  /** @type {raw.TypedArg[]} */
  const lowered = [];
  /** @type {{ parameter: number, array: NDArray }[]} */
  const arrays = [];
  /** @type {raw.Buffer[]} */
  const buffers = [];
  try {
    for (let index = 0; index < args.length; index++) {
      const value = args[index];
      if (value instanceof NDArray) arrays.push({ parameter: index, array: value });
      else lowered[index] = lower(`argument ${index} of ${callee}`, value, kernel?.parameters[index]);
    }
    if (arrays.length > 0) addBuffers(buffers, arrays, kernel);
    for (let index = 0; index < arrays.length; index++) {
      const { parameter, array } = arrays[index];
      lowered[parameter] = {
        tag: "pointer",
        val: { target: buffers[index], element: array.element.code, offset: 0n },
      };
    }
    return call(() => action(lowered));
  } catch (error) {
    throw asRangeError(error);
  } finally {
    for (let index = 0; index < buffers.length; index++) buffers[index][Symbol.dispose]();
  }
}

/**
 * Adds a buffer for each array. They serve for one launch, and the caller frees them even if this throws.
 * @param {raw.Buffer[]} buffers
 * @param {readonly { parameter: number, array: NDArray }[]} arrays
 * @param {Kernel | undefined} kernel
 */
function addBuffers(buffers, arrays, kernel) {
  if (kernel === undefined) {
    for (const { array } of arrays) buffers.push(call(() => array.raw.toBuffer()));
    return;
  }
  const handle = /** @type {raw.Kernel} */ (kernel.handle);
  const handles = arrays.map(({ parameter, array }) => ({ parameter, array: array.raw }));
  buffers.push(...call(() => kernelBuffers(handle, handles)));
}

/**
 * A number that its parameter cannot hold is a `RangeError`, which keeps the host's `code` and `details`.
 * @param {unknown} error
 */
function asRangeError(error) {
  if (!(error instanceof GpuError)) return error;
  const { message, code, details } = error;
  const isRange = details.kind === "overflow" || details.kind === "fraction";
  if (!isRange) return error;
  return Object.assign(new RangeError(message), { code, details });
}

/** From `Kernel.launchTimed`. */
export class Timing extends Resource {
  /** Waits for the launch, and returns its milliseconds on the device, or throws its error. */
  elapsed() {
    return Number(call(() => /** @type {raw.Timing} */ (this.handle).elapsedNs())) / 1e6;
  }
}
