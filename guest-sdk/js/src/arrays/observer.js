// Lets `offload` and `compile` see the operations that a function applies, to find their hazards.

/** @import * as raw from "warpbox:gpu/tensors@0.1.0" */

/**
 * @typedef {object} Applied
 * @property {string} operation
 * @property {raw.Operand[]} operands They last only for this call.
 * @property {BigInt64Array} options
 * @property {raw.Array} result
 */

/** @typedef {(applied: Applied) => raw.Array} Observer It gives the result to use: that one, or a new one. */

/** @type {Observer | undefined} */
export let observer;

/**
 * Runs `action` with this observer in place of any other.
 * @template T
 * @param {Observer} inner
 * @param {() => T} action
 * @returns {T}
 */
export function observing(inner, action) {
  const outer = observer;
  observer = inner;
  try {
    return action();
  } finally {
    observer = outer;
  }
}
