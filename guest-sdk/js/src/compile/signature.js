// Tells which calls of a compiled function can share a trace.

import { NDArray } from "../arrays/ndarray.js";
import { isPlainObject, mention } from "../checks.js";

/** @type {WeakMap<object, number>} */
const identities = new WeakMap();
let identityCount = 0;

/** @param {object} value */
function identityOf(value) {
  if (!identities.has(value)) identities.set(value, identityCount++);
  return `#${identities.get(value)}`;
}

/**
 * Text that has all of a value but its arrays' elements.
 * @param {unknown} value
 * @returns {string}
 */
function describe(value) {
  if (value instanceof NDArray) return `${value.dtype}(${value.shape})`;
  if (Array.isArray(value)) return `[${value.map(describe)}]`;
  if (isPlainObject(value)) {
    return `{${Object.entries(value).map(([key, it]) => `${JSON.stringify(key)}:${describe(it)}`)}}`;
  }
  if (typeof value === "function") return identityOf(value);
  if (typeof value === "string") return JSON.stringify(value);
  if (typeof value === "bigint") return `${value}n`;
  if (typeof value === "symbol" || (typeof value === "object" && value !== null)) {
    const wanted = "arrays, primitives and functions, alone or in arrays and plain objects";
    throw new TypeError(`a compiled function takes ${wanted}, not ${mention(value)}`);
  }
  return Object.is(value, -0) ? "-0" : String(value);
}

/**
 * @param {unknown} self The call's `this`. As with a function, only which object it is counts.
 * @param {readonly unknown[]} args
 */
export const signatureOf = (self, args) =>
  (self === Object(self) ? identityOf(Object(self)) : describe(self)) + describe(args);
