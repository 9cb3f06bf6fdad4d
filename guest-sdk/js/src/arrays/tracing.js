// Says whether a compiled function is being traced.

/**
 * Each trace has an object of its own.
 * @type {object | undefined}
 */
export let currentTrace;

/**
 * @template T
 * @param {() => T} action
 * @returns {T}
 */
export function tracing(action) {
  currentTrace = {};
  try {
    return action();
  } finally {
    currentTrace = undefined;
  }
}
