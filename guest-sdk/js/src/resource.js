// The lifetimes of the host's objects. Each handle has one `Resource`, which is in at most one `scope`.

import { isPlainObject } from "./checks.js";
import { forget, release, track } from "./host/handles.js";
import { standIns } from "./host/stand-ins.js";

/**
 * What the innermost running `scope` will dispose of.
 * @type {Set<Resource> | undefined}
 */
let current;

/**
 * Something of the host's. It is released by `dispose()`, `using` or `scope`; by garbage collection, but
 * only after the task that made it is over; or else when the program or the request ends.
 */
export class Resource {
  /** @type {Disposable | undefined} */
  #handle;
  #scope = current;

  /**
   * @internal
   * @param {Disposable} handle
   */
  constructor(handle) {
    if (typeof handle?.[Symbol.dispose] !== "function") {
      throw new TypeError(
        `a ${new.target.name} is not made with \`new\`, but by a function such as \`Buffer.from\``,
      );
    }
    this.#handle = handle;
    track(handle, this);
    current?.add(this);
  }

  /** @internal */
  get handle() {
    if (this.#handle !== undefined) return this.#handle;
    throw new TypeError(`this ${this.constructor.name} was disposed of, or its \`scope\` has ended`);
  }

  get disposed() {
    return this.#handle === undefined;
  }

  /** Never waits. Queued work, views and arrays that were made from this are not harmed. */
  dispose() {
    if (this.#handle !== undefined) release(this.#handle);
    this.#handle = undefined;
    this.keep();
  }

  [Symbol.dispose]() {
    this.dispose();
  }

  /**
   * Lets this outlive the `scope` that it was made in.
   * @returns {this}
   */
  keep() {
    this.#scope?.delete(this);
    this.#scope = undefined;
    return this;
  }

  /**
   * Lets the caller have the handle, if the running `scope` is about to dispose of this anyway.
   * @internal
   */
  surrender() {
    if (current === undefined || this.#scope !== current) return false;
    forget(this.handle);
    this.dispose();
    return true;
  }

  /**
   * @internal
   * @param {Set<Resource>} ended
   */
  moveOutOf(ended) {
    if (!ended.delete(this)) return;
    current?.add(this);
    this.#scope = current;
  }
}

/**
 * Runs `action`, and then disposes of the buffers and arrays that it made, but for those that it returns
 * (alone, or in arrays and plain objects) and those that it has called `keep()` on.
 * @template T
 * @param {() => T} action Not an async function.
 * @returns {T}
 */
export function scope(action) {
  const outer = current;
  const made = new Set();
  current = made;
  try {
    const result = action();
    if (result instanceof Promise)
      throw new TypeError("`scope` cannot run an async function; use `using` there");
    current = outer;
    // A set's loop also visits what is added to it meanwhile, so this walks the whole result, and ends on cycles.
    const found = new Set([/** @type {unknown} */ (result)]);
    for (const value of found) {
      if (value instanceof Resource) value.moveOutOf(made);
      else if (standIns.has(Object(value))) found.add(standIns.get(Object(value))?.array);
      else if (Array.isArray(value) || isPlainObject(value)) {
        for (const it of Object.values(value)) if (typeof it === "object") found.add(it);
      }
    }
    return result;
  } finally {
    current = outer;
    for (const resource of made) resource.dispose();
  }
}
