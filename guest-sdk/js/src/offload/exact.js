// Finds out whether a twin's integers wrapped, as the function's numbers and BigInts would not have.
//
// The host watches `int64`. Each operation on another integer type is done again here in a wider one, on the device,
// and the two results are compared. A twin with no such operation costs nothing more, and is not waited for.
//
// A real function of short integers is simply done again in `float64`, and that result is used.

import { beginExact, endExact } from "warpbox:gpu/offloading@0.1.0";
import * as raw from "warpbox:gpu/tensors@0.1.0";
import { overflowError } from "../arrays/convert.js";
import { elementNamed } from "../arrays/dtypes.js";
import { hazardOf } from "../arrays/hazards.js";
import { arraysIn } from "../arrays/leaves.js";
import { NDArray } from "../arrays/ndarray.js";
import { observing } from "../arrays/observer.js";
import { call } from "../host/call.js";
import { scope } from "../resource.js";

/** @import { Applied } from "../arrays/observer.js" */

/**
 * While a twin runs, this holds whether anything has wrapped so far, as an array with no axes.
 * @type {{ hasWrapped?: NDArray } | undefined}
 */
let watch;

/**
 * @param {raw.Array} val
 * @returns {raw.Operand}
 */
const operandOf = (val) => ({ tag: "array", val });

/**
 * An operation that no observer sees.
 * @param {string} operation
 * @param {raw.Operand[]} operands
 * @param {BigInt64Array} options
 */
const applyUnseen = (operation, operands, options = new BigInt64Array(0)) =>
  call(() => raw.apply(operation, operands, options));

/**
 * The same operation, with its arrays cast to another type first.
 * @param {Applied} applied
 * @param {"int64" | "float64"} dtype
 */
function repeatIn({ operation, operands, options }, dtype) {
  const type = BigInt64Array.of(BigInt(elementNamed(dtype).code));
  /** @param {raw.Operand} operand */
  const cast = (operand) => operandOf(new NDArray(applyUnseen("astype", [operand], type)).raw);
  return scope(() => {
    const widened = operands.map((it) => (it.tag === "array" ? cast(it) : it));
    return applyUnseen(operation, widened, options);
  });
}

/**
 * Makes the running twin count as wrapped if these two differ anywhere.
 * @param {raw.Array} actual
 * @param {raw.Array} expected
 */
export function requireEqual(actual, expected) {
  const current = watch;
  if (current === undefined) return;
  scope(() => {
    const differs = new NDArray(applyUnseen("not_equal", [operandOf(actual), operandOf(expected)])).any();
    const before = current.hasWrapped;
    current.hasWrapped = (before?.or(differs) ?? differs).keep();
    before?.dispose();
  });
}

/** @param {Applied} applied */
function correct(applied) {
  const { operands, result } = applied;
  const hazard = hazardOf(applied);
  if (hazard === "short") return repeatIn(applied, "float64");
  if (hazard === undefined || watch === undefined) return result;
  const wider = hazard === "bitwise" ? "int64" : "float64";
  scope(() => {
    const expected = new NDArray(
      hazard === "cast" ? applyUnseen("trunc", operands) : repeatIn(applied, wider),
    );
    requireEqual(result, expected.raw);
  });
  return result;
}

/**
 * Runs a twin whose integers may wrap.
 * @param {() => unknown} twin
 */
export const wrapping = (twin) => observing(correct, twin);

/**
 * Runs a twin and queues its results. If its integers wrapped, this throws an error for which `isOverflow` holds.
 * @param {() => unknown} twin
 */
export function exactly(twin) {
  // A twin that another has called is covered by that one's watch.
  if (watch !== undefined) return twin();
  /** @type {{ hasWrapped?: NDArray }} */
  const current = {};
  let hasEnded = false;
  watch = current;
  beginExact();
  try {
    const results = observing(correct, twin);
    const handles = arraysIn([results, current.hasWrapped]).map((it) => it.raw);
    hasEnded = true;
    call(() => endExact(handles), false);
    if (current.hasWrapped?.item()) throw overflowError("the twin's integers wrapped");
    return results;
  } finally {
    watch = undefined;
    current.hasWrapped?.dispose();
    if (!hasEnded) abandon();
  }
}

/** Ends the host's watch of a twin that has thrown. */
function abandon() {
  try {
    call(() => endExact([]), false);
  } catch {
    // The twin's own error is the one to report.
  }
}

/**
 * Whether a twin failed because an integer did not fit, so that only the function can give the answer.
 * @param {unknown} thrown
 */
export const isOverflow = (thrown) => Object(thrown).details?.kind === "overflow";
