// Pairs a function with its twin on the GPU, and lets the host choose which runs.
//
// In `auto` a call tells the host the sizes of its arguments (`begin`), runs the side that it is given, and reports
// the end (`finish`). For a very short function the host also grants a lease: a number of equal calls that may run
// on the CPU without asking.
//
// The function is the reference. It runs at most once in a call, and in `auto` it takes the place of a twin that
// fails. In every mode it takes the place of one whose integers wrap.

import { begin, finish } from "warpbox:gpu/offloading@0.1.0";
import { evaluate } from "../arrays/index.js";
import { arraysIn, mapLeaves } from "../arrays/leaves.js";
import { NDArray } from "../arrays/ndarray.js";
import { choice, mention, onlyKeys, real } from "../checks.js";
import { Buffer } from "../compute/buffer.js";
import { Kernel } from "../compute/kernel.js";
import { GpuError } from "../errors.js";
import { call } from "../host/call.js";
import { env } from "../process.js";
import { scope } from "../resource.js";
import { hasBigInts, measure, toCpu, toGpu } from "./arguments.js";
import { compareResults } from "./compare.js";
import { exactly, isOverflow, wrapping } from "./exact.js";
import { ownResults, resultForm, toCaller } from "./results.js";
import { trimResident } from "./stand-in.js";

/**
 * What a twin gets for an argument. No `NDArray` clamps, so a `Uint8ClampedArray` comes as a buffer.
 * @template T
 * @typedef {T extends Uint8ClampedArray ? Buffer<T>
 *   : T extends import("../compute/elements.js").TypedArray | readonly unknown[] ? NDArray : T} OnDevice
 */

/**
 * @typedef {object} Options
 * @property {string} [name] For messages, and the measured costs. By default, the function's own.
 * @property {"auto" | "cpu" | "gpu" | "check"} [mode] By default, the variable `WARPBOX_OFFLOAD`, or else `auto`.
 *   `check` runs both sides, throws if they differ, and returns the CPU's result.
 * @property {{ relative?: number, absolute?: number }} [tolerance] For `check`.
 * @property {boolean} [lazy] If false, results are fetched at once, as real typed arrays.
 * @property {boolean} [bigint] Whether the twin's 64-bit integers are returned as BigInts. By default they are if an
 *   argument has BigInts, and else are numbers, in an `Int32Array` or a `Uint32Array` where a typed array is returned.
 * @property {boolean} [wraps] Says that the function's integers wrap as the twin's do, as in a hash.
 *   They are then not checked.
 */

/**
 * How many offloaded functions have each name.
 * @type {Map<string, number>}
 */
const namesakes = new Map();

const OVERFLOWED = Symbol("an integer of the twin's did not fit");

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
export function offload(cpu, twin, options = {}) {
  if (typeof cpu !== "function") throw new TypeError(`only a function can be offloaded, not ${mention(cpu)}`);
  const gpu = /** @type {(...args: unknown[]) => unknown} */ (twin instanceof Kernel ? launcher(twin) : twin);
  if (typeof gpu !== "function")
    throw new TypeError(`the twin must be a function or a Kernel, not ${mention(twin)}`);
  onlyKeys("the options", options, ["name", "mode", "tolerance", "lazy", "bigint", "wraps"]);
  const name = options.name ?? distinct(cpu.name || "function");
  const tolerance = options.tolerance && toleranceOf(options.tolerance);

  /** @typedef {(self: unknown, args: unknown[]) => unknown} Run */

  /** @type {Run} */
  const onCpu = (self, args) => Reflect.apply(cpu, self, args.map(toCpu));

  /** @type {(self: unknown, args: unknown[], start?: (results: NDArray[]) => void) => unknown} */
  const onGpu = (self, args, start = (results) => evaluate(...results)) =>
    scope(() => {
      const form = resultForm(args, options.lazy !== false);
      const givesBigInts = options.bigint ?? args.some(hasBigInts);
      const run = () =>
        ownResults(
          scope(() => gpu.apply(self, args.map(toGpu))),
          form,
          givesBigInts,
        );
      const results = options.wraps ? wrapping(run) : exactly(run);
      start(arraysIn(results));
      return mapLeaves(results, (it) => toCaller(it, form));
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
    const timedOnCpu = () => {
      const result = onCpu(self, args);
      finishCall(ticket, []);
      return result;
    };
    if (side === "cpu") return timedOnCpu();
    try {
      return onGpu(self, args, (results) => finishCall(ticket, results));
    } catch (thrown) {
      // Both runs count as the GPU's time, so the host learns to choose the CPU where this often happens.
      if (isOverflow(thrown)) return timedOnCpu();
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
  function forced(self, args) {
    const result = unlessOverflowing(() => onGpu(self, args));
    return result === OVERFLOWED ? onCpu(self, args) : result;
  }

  /** @type {Run} */
  function check(self, args) {
    const actual = unlessOverflowing(() => onGpu(self, args));
    const expected = onCpu(self, args);
    if (actual !== OVERFLOWED) compareResults(name, expected, actual, tolerance);
    return expected;
  }

  const modes = { auto, cpu: onCpu, gpu: forced, check };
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
 * What the twin gives, or `OVERFLOWED`.
 * @param {() => unknown} twin
 */
function unlessOverflowing(twin) {
  try {
    return twin();
  } catch (thrown) {
    if (isOverflow(thrown)) return OVERFLOWED;
    throw thrown;
  }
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
    const type = first instanceof Buffer ? first.type : first.element.type;
    const output = Buffer.zeroed(length, type);
    kernel.launch({ threads: length }, [length, ...args, output]);
    return output;
  };
}
