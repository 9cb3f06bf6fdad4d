// Tells which calls of a compiled function can share a trace.

import { NDArray } from "../arrays/ndarray.js";
import { isPlainObject, mention } from "../checks.js";
import { Buffer } from "../compute/buffer.js";
import { isTypedArray } from "../compute/elements.js";

/** @type {WeakMap<object, number>} */
const identities = new WeakMap();
let identityCount = 0;

/** @param {object} value */
function identityOf(value) {
  if (!identities.has(value)) identities.set(value, identityCount++);
  return `#${identities.get(value)}`;
}

/**
 * Whether a compiled function takes this value as an array, once it has been made one.
 * @param {unknown} value
 * @returns {value is Buffer | import("../compute/elements.js").TypedArray}
 */
export const isData = (value) => isTypedArray(value) || value instanceof Buffer;

/** What one walk through a call's arguments finds. */
export class Signature {
  /**
   * Those of the arrays, in the order in which `mapLeaves` comes to them.
   * @type {import("warpbox:gpu/tensors@0.1.0").Array[]}
   */
  handles = [];
  /** Whether some argument has yet to become an array. Until it has, the rest is incomplete. */
  hasData = false;

  /**
   * @param {unknown} self The call's `this`. As with a function, only which object it is counts.
   * @param {readonly unknown[]} args
   */
  constructor(self, args) {
    const receiver = self === Object(self) ? identityOf(Object(self)) : this.#describe(self);
    /** All of the call but its arrays' elements. */
    this.key = receiver + this.#describe(args);
  }

  /**
   * @param {unknown} value
   * @returns {string}
   */
  #describe(value) {
    if (value instanceof NDArray) {
      this.handles.push(value.raw);
      return `${value.dtype}(${value.shape})`;
    }
    if (typeof value === "function") return identityOf(value);
    if (typeof value === "string") return JSON.stringify(value);
    if (typeof value === "bigint") return `${value}n`;
    if (value !== Object(value) && typeof value !== "symbol")
      return Object.is(value, -0) ? "-0" : String(value);
    if (Array.isArray(value)) return `[${value.map((it) => this.#describe(it))}]`;
    if (isData(value)) {
      this.hasData = true;
      return "";
    }
    if (isPlainObject(value)) {
      return `{${Object.entries(value).map(([key, it]) => `${JSON.stringify(key)}:${this.#describe(it)}`)}}`;
    }
    const wanted = "arrays, primitives and functions, alone or in arrays and plain objects";
    throw new TypeError(`a compiled function takes ${wanted}, not ${mention(value)}`);
  }
}
