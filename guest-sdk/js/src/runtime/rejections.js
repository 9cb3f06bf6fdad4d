// Finds the rejections that nobody handles, which the engine keeps to itself.
//
// Every promise is watched from when it is made: those of the built-in functions by the wrappers here, and
// those of async functions and `new` by way of tool/promises.js. A promise is handled once it is awaited or
// given to `then`. As in Node, one that is rejected is told of if it is not handled before the next task.

const { then } = Promise.prototype;
/** @type {WeakSet<object>} */
const handled = new WeakSet();
/** @type {WeakSet<object>} */
const watched = new WeakSet();

/** @type {(reason: unknown) => void} */
let onUnhandled = () => {};

/** @param {(reason: unknown) => void} listener */
export function whenUnhandled(listener) {
  onUnhandled = listener;
}

// `await` does not call `then`, but it asks a promise for its constructor. So does the engine's own code.
Object.defineProperty(Promise.prototype, "constructor", {
  get() {
    handled.add(this);
    return Promise;
  },
  set(value) {
    Object.defineProperty(this, "constructor", { value, writable: true, configurable: true });
  },
});

/**
 * Adds a reaction that does not count as handling the promise.
 * @param {Promise<unknown>} promise
 * @param {(reason: unknown) => void} onRejected
 */
function observe(promise, onRejected) {
  if (Object.getPrototypeOf(promise) === Promise.prototype) {
    const wasHandled = handled.has(promise);
    then.call(promise, undefined, onRejected);
    if (!wasHandled) handled.delete(promise);
  } else if (Reflect.defineProperty(promise, "constructor", { value: undefined, configurable: true })) {
    // Otherwise `then` would run the constructor of the subclass, which may have effects.
    then.call(promise, undefined, onRejected);
    Reflect.deleteProperty(promise, "constructor");
  }
}

/**
 * @template T
 * @param {T} value Anything but a promise is let through.
 * @returns {T}
 */
function watch(value) {
  if (!(value instanceof Promise) || watched.has(value)) return value;
  watched.add(value);
  try {
    observe(value, (reason) => {
      if (handled.has(value)) return;
      setTimeout(() => {
        if (!handled.has(value)) onUnhandled(reason);
      });
    });
  } catch {
    // It only inherits from `Promise`, or is a proxy of one.
  }
  return value;
}

/**
 * Calls an async function. `report.js` knows it by this name.
 * @param {(...args: unknown[]) => Promise<unknown>} run
 * @param {unknown[]} args
 */
function $warpboxAsync(run, ...args) {
  return watch(run(...args));
}

Object.assign(globalThis, { $warpboxWatch: watch, $warpboxAsync });

Object.defineProperty(Promise.prototype, "then", {
  /**
   * @this {Promise<unknown>}
   * @param {(value: unknown) => unknown} [onFulfilled]
   * @param {(reason: unknown) => unknown} [onRejected]
   */
  value(onFulfilled, onRejected) {
    const next = then.call(this, onFulfilled, onRejected);
    handled.add(this);
    return watch(next);
  },
});

const { resolve, withResolvers } = Promise;
Object.assign(Promise, {
  /** @param {any} value */
  resolve(value) {
    // This asks a promise for its constructor too, but only hands it back.
    const wasHandled = handled.has(value);
    const promise = resolve.call(this, value);
    if (!wasHandled) handled.delete(value);
    return watch(promise);
  },
  withResolvers() {
    const parts = withResolvers.call(this);
    watch(parts.promise);
    return parts;
  },
});

/**
 * @param {any} owner
 * @param {string} names Its methods that return a promise. Some may be absent from the engine.
 */
function watchResults(owner, names) {
  for (const name of names.split(" ")) {
    const method = owner?.[name];
    if (typeof method !== "function") continue;
    owner[name] = new Proxy(method, {
      apply: (target, self, args) => watch(Reflect.apply(target, self, args)),
    });
  }
}

const BODY_METHODS = "arrayBuffer blob bytes formData json text";
const METHODS_BY_CLASS = {
  Request: BODY_METHODS,
  Response: BODY_METHODS,
  Blob: BODY_METHODS,
  ReadableStream: "cancel pipeTo",
  ReadableStreamDefaultReader: "cancel read",
  ReadableStreamBYOBReader: "cancel read",
  WritableStream: "abort close",
  WritableStreamDefaultWriter: "abort close write",
  SubtleCrypto: "decrypt deriveBits deriveKey digest encrypt exportKey generateKey importKey sign verify",
};

watchResults(Promise, "all allSettled any race reject try");
watchResults(Array, "fromAsync");
watchResults(Object.getPrototypeOf(async function* () {}).prototype, "next return throw");
watchResults(globalThis, "fetch");
for (const [name, methods] of Object.entries(METHODS_BY_CLASS)) {
  watchResults(Object(globalThis)[name]?.prototype, methods);
}
