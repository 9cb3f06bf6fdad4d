// Array functions that are traced once, and then run as one plan.

import { array } from "../arrays/create.js";
import { mapLeaves } from "../arrays/leaves.js";
import { observer } from "../arrays/observer.js";
import { mention } from "../checks.js";
import { scope } from "../resource.js";
import { Signature, isData } from "./signature.js";
import { Trace, isTracing } from "./trace.js";

/** @import { NDArray } from "../arrays/ndarray.js" */
/** @import { Buffer } from "../compute/buffer.js" */
/** @import { TypedArray } from "../compute/elements.js" */

/** How many traces a function keeps. Past that, the one that was used longest ago goes. */
const MOST_TRACES = 64;

/**
 * Wraps an array function, so that a call queues all its work at once.
 *
 * The function runs once for each set of shapes, types and other arguments, on arrays whose elements cannot be read.
 * So pass a number that often changes as an array. Typed arrays and buffers become arrays. An older array that the
 * function uses is read as it is at each call, but no other variable is. Called by a function that is being traced,
 * it just runs.
 * @template {unknown[]} A
 * @template R
 * @param {(...args: A) => R} action It takes and returns arrays and primitives, alone or in arrays and plain objects.
 * @returns {(...args: { [K in keyof A]: A[K] extends NDArray ? NDArray | TypedArray | Buffer : A[K] }) => R}
 */
export function compile(action) {
  if (typeof action !== "function")
    throw new TypeError(`only a function can be compiled, not ${mention(action)}`);
  /**
   * By their signatures' keys, with the one that was used longest ago first.
   * @type {Map<string, Trace>}
   */
  const traces = new Map();

  /**
   * @param {string} key
   * @param {() => Trace} record
   */
  function traceFor(key, record) {
    const trace = traces.get(key) ?? record();
    traces.delete(key);
    traces.set(key, trace);
    if (traces.size > MOST_TRACES) {
      const [[oldest, stale]] = traces;
      traces.delete(oldest);
      stale.dispose();
    }
    return trace;
  }

  /**
   * @this {unknown}
   * @param {unknown[]} args
   * @returns {R}
   */
  function compiled(...args) {
    const { key, handles, hasData } = new Signature(this, args);
    if (hasData) return scope(() => Reflect.apply(compiled, this, Object(mapLeaves(args, toDevice))));
    /** @param {unknown[]} args */
    const run = (args) => Reflect.apply(action, this, args);
    if (isTracing) return run(args);
    const trace = traceFor(key, () => Trace.record(run, args));
    // A twin's integers are checked one operation at a time, which a replay would hide.
    if (trace.hasHazards && observer !== undefined) return run(args);
    return /** @type {R} */ (trace.replay(handles));
  }
  return Object.defineProperties(compiled, {
    name: { value: action.name },
    length: { value: action.length },
  });
}

/** @param {unknown} value */
const toDevice = (value) => (isData(value) ? array(value) : value);
