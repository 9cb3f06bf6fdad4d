// Array functions that are traced once, and then run as one plan.

import { array } from "../arrays/create.js";
import { mapLeaves } from "../arrays/leaves.js";
import { observer } from "../arrays/observer.js";
import { currentTrace } from "../arrays/tracing.js";
import { mention } from "../checks.js";
import { Buffer } from "../compute/buffer.js";
import { isTypedArray } from "../compute/elements.js";
import { scope } from "../resource.js";
import { signatureOf } from "./signature.js";
import { Trace } from "./trace.js";

/** @import { NDArray } from "../arrays/ndarray.js" */
/** @import { TypedArray } from "../compute/elements.js" */

/** How many traces a function keeps. Past that, the one that was used longest ago goes. */
const MOST_TRACES = 64;

/**
 * Wraps an array function, so that a call costs about as much as one operation.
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
   * By their signatures, with the one that was used longest ago first.
   * @type {Map<string, Trace>}
   */
  const traces = new Map();

  /**
   * @param {string} signature
   * @param {() => Trace} record
   */
  function traceFor(signature, record) {
    const trace = traces.get(signature) ?? record();
    traces.delete(signature);
    traces.set(signature, trace);
    if (traces.size > MOST_TRACES) {
      const [[oldest, stale]] = traces;
      traces.delete(oldest);
      stale.dispose();
    }
    return trace;
  }

  /**
   * @this {unknown}
   * @param {unknown[]} given
   */
  function compiled(...given) {
    /** @param {unknown[]} args */
    const run = (args) => Reflect.apply(action, this, args);
    return scope(() => {
      const args = /** @type {unknown[]} */ (mapLeaves(given, toDevice));
      if (currentTrace !== undefined) return run(args);
      const trace = traceFor(signatureOf(this, args), () => Trace.record(run, args));
      // A twin's integers are checked one operation at a time, which a replay would hide.
      if (trace.hasHazards && observer !== undefined) return run(args);
      return trace.replay(args);
    });
  }
  return Object.defineProperties(compiled, {
    name: { value: action.name },
    length: { value: action.length },
  });
}

/** @param {unknown} value */
const toDevice = (value) => (isTypedArray(value) || value instanceof Buffer ? array(value) : value);
