// Pairs a function with its twin on the GPU, and lets the host choose which runs.
//
// In `auto` a call tells the host the sizes of its arguments (`begin`), runs the side that it is given, and reports
// the end (`finish`). For a very short function the host also grants a lease: a number of equal calls that may run
// on the CPU without asking.
//
// The function is the reference. It runs at most once in a call, and in `auto` it takes the place of a twin that
// fails.

import { begin, finish } from "warpbox:gpu/offload@0.1.0";
import { elementNamed } from "../arrays/convert.js";
import { evaluate } from "../arrays/index.js";
import { NDArray } from "../arrays/ndarray.js";
import { choice, mention, onlyKeys, real } from "../checks.js";
import { Buffer } from "../compute/buffer.js";
import { isTypedArray } from "../compute/elements.js";
import { Kernel } from "../compute/kernel.js";
import { GpuError } from "../errors.js";
import { call } from "../host/call.js";
import { env } from "../process.js";
import { scope } from "../resource.js";
import { compareResults } from "./compare.js";
import { trimResident } from "./stand-in.js";
import { isNumbers, mapResults, measure, ownResults, toCaller, toCpu, toGpu } from "./values.js";

/**
 * What a twin gets for an argument. Typed arrays that no `NDArray` can hold come as buffers.
 * @template T
 * @typedef {T extends Float64Array | Float32Array | Int32Array | readonly unknown[] ? NDArray
 *   : T extends import("../compute/elements.js").TypedArray ? Buffer<T> : T} OnDevice
 */

/**
 * @typedef {object} Options
 * @property {string} [name] For messages, and the measured costs. By default, the function's own.
 * @property {"auto" | "cpu" | "gpu" | "check"} [mode] By default, the variable `WARPBOX_OFFLOAD`, or else `auto`.
 *   `check` runs both sides, throws if they differ, and returns the CPU's result.
 * @property {{ relative?: number, absolute?: number }} [tolerance] For `check`.
 * @property {boolean} [lazy] If false, results are fetched at once, as real typed arrays.
 */

/**
 * How many offloaded functions have each name.
 * @type {Map<string, number>}
 */
const namesakes = new Map();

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
 * If the twin fails in `auto`, the function runs instead, and the first such failure is reported on standard
 * error. In `gpu` and `check` the call throws it.
 * @template {unknown[]} A
 * @template R
 * @param {(...args: A) => R} cpu
 * @param {Kernel | ((...args: { [K in keyof A]: OnDevice<A[K]> }) => unknown)} twin
 * @param {Options} [options]
 * @returns {(...args: A) => R}
 */
export function offload(cpu, twin, options = {}) {
  if (typeof cpu !== "function") throw new TypeError(`only a function can be offloaded, not ${mention(cpu)}`);
  const gpu = /** @type {(...args: unknown[]) => unknown} */ (twin instanceof Kernel ? launcher(twin) : twin);
  if (typeof gpu !== "function")
    throw new TypeError(`the twin must be a function or a Kernel, not ${mention(twin)}`);
  onlyKeys("the options", options, ["name", "mode", "tolerance", "lazy"]);
  const name = options.name ?? distinct(cpu.name || "function");
  const tolerance = options.tolerance && toleranceOf(options.tolerance);

  /** @typedef {(self: unknown, args: unknown[]) => unknown} Run */

  /** @type {Run} */
  const onCpu = (self, args) => Reflect.apply(cpu, self, args.map(toCpu));

  /** @type {(self: unknown, args: unknown[], start?: (results: NDArray[]) => void) => unknown} */
  const onGpu = (self, args, start = (results) => evaluate(...results)) =>
    scope(() => {
      const results = ownResults(scope(() => gpu.apply(self, args.map(toGpu))));
      /** @type {NDArray[]} */
      const arrays = [];
      mapResults(results, (it) => {
        if (it instanceof NDArray) arrays.push(it);
      });
      start(arrays);
      const form = resultForm(args, options.lazy !== false);
      return mapResults(results, (it) => toCaller(it, form));
    });

  let lease = { callsLeft: 0, size: 0, uploadBytes: 0, downloadBytes: 0 };
  let hasWarned = false;

  /** @type {Run} */
  function auto(self, args) {
    const { size, uploadBytes, downloadBytes, inputs } = measure(args);
    const isSame =
      size === lease.size && uploadBytes === lease.uploadBytes && downloadBytes === lease.downloadBytes;
    if (isSame && lease.callsLeft > 0) {
      lease.callsLeft--;
      return onCpu(self, args);
    }
    const sizes = {
      size: BigInt(size),
      uploadBytes: BigInt(uploadBytes),
      downloadBytes: BigInt(downloadBytes),
    };
    const handles = inputs.map((it) => it.raw);
    const { side, ticket, repeats } = call(() => begin(name, sizes, handles));
    lease = { callsLeft: repeats, size, uploadBytes, downloadBytes };
    if (side === "cpu") {
      const result = onCpu(self, args);
      finishCall(ticket, []);
      return result;
    }
    try {
      return onGpu(self, args, (results) => finishCall(ticket, results));
    } catch (thrown) {
      if (!hasWarned) {
        hasWarned = true;
        console.error(
          `warning: the GPU twin of \`${name}\` failed, so it ran on the CPU: ${describeFailure(thrown)}`,
        );
      }
    }
    return onCpu(self, args);
  }

  /** @type {Run} */
  function check(self, args) {
    const actual = onGpu(self, args);
    const expected = onCpu(self, args);
    compareResults(name, expected, actual, tolerance);
    return expected;
  }

  const modes = { auto, cpu: onCpu, gpu: onGpu, check };
  const run =
    options.mode === undefined
      ? choice("WARPBOX_OFFLOAD", env.WARPBOX_OFFLOAD || "auto", modes)
      : choice("`mode`", options.mode, modes);

  /**
   * @this {unknown}
   * @param {A} args
   */
  function offloaded(...args) {
    const result = run(this, args);
    trimResident();
    return /** @type {R} */ (result);
  }
  return Object.defineProperties(offloaded, { name: { value: cpu.name }, length: { value: cpu.length } });
}

/**
 * The form in which the caller gets the twin's arrays.
 * @param {unknown[]} args
 * @param {boolean} isLazy
 */
function resultForm(args, isLazy) {
  const hasOnlyPlainArrays =
    args.some(isNumbers) && !args.some((it) => isTypedArray(it) || it instanceof NDArray);
  if (hasOnlyPlainArrays) return "plain";
  return isLazy ? "resident" : "typed";
}

/**
 * Tells the host that a call has ended. The ticket is then spent, so this cannot be tried again.
 * @param {bigint} ticket
 * @param {NDArray[]} results Those that stay on the device.
 */
function finishCall(ticket, results) {
  const handles = results.map((it) => it.raw);
  call(() => finish(ticket, handles), false);
}

/** @param {unknown} thrown */
function describeFailure(thrown) {
  if (thrown instanceof GpuError) return `error[${thrown.code}]: ${thrown.message}`;
  return thrown instanceof Error ? String(thrown) : mention(thrown);
}

/**
 * Functions that share a name must not share costs. Each run of a program numbers them alike.
 * @param {string} name
 */
function distinct(name) {
  const count = (namesakes.get(name) ?? 0) + 1;
  namesakes.set(name, count);
  return count === 1 ? name : `${name} ${count}`;
}

/** @param {{ relative?: number, absolute?: number }} given */
function toleranceOf(given) {
  onlyKeys("`tolerance`", given, ["relative", "absolute"]);
  return {
    relative: real("`relative`", given.relative ?? 0),
    absolute: real("`absolute`", given.absolute ?? 0),
  };
}

/** @param {Kernel} kernel */
function launcher(kernel) {
  return (/** @type {import("../compute/kernel.js").Argument[]} */ ...args) => {
    const first = args.find((it) => it instanceof NDArray || it instanceof Buffer);
    if (first === undefined)
      throw new TypeError(`kernel \`${kernel.name}\` is a twin, so a call needs an array`);
    const length = first instanceof Buffer ? first.length : first.size;
    const type = first instanceof Buffer ? first.type : elementNamed(first.dtype).type;
    const output = Buffer.zeroed(length, type);
    kernel.launch({ threads: length }, [length, ...args, output]);
    return output;
  };
}
