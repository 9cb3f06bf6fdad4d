// What the engine leaves out: it tells nobody of a rejection that is not handled, it stops at an error in a
// timer without saying where, and it ends a command whose timers have yet to run.

const { setTimeout, setInterval, clearTimeout } = globalThis;

/** @type {(thrown: unknown) => void} */
let onUncaught = () => {};
/** @type {(() => void) | undefined} */
let onIdle;
const timers = new Set();
const handled = new WeakSet();

/** @param {(thrown: unknown) => void} listener */
export function whenUncaught(listener) {
  onUncaught = listener;
}

// Both `await` and `then` ask a promise for its constructor.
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
 * The build passes this the value of each call that is a whole statement, as `main();` is.
 * @param {unknown} value
 */
function dropped(value) {
  if (!(value instanceof Promise) || handled.has(value)) return;
  value.catch((thrown) => globalThis.setTimeout(() => handled.has(value) || onUncaught(thrown)));
  handled.delete(value);
}

/** @param {unknown} timer */
function end(timer) {
  if (timers.delete(timer) && timers.size === 0) onIdle?.();
}

/** @param {(callback: () => void, delay?: number) => unknown} start */
function counted(start) {
  /** @type {(callback: (...args: unknown[]) => unknown, delay?: number, ...args: unknown[]) => unknown} */
  return (callback, delay, ...args) => {
    const timer = start(() => {
      try {
        dropped(callback(...args));
      } catch (thrown) {
        onUncaught(thrown);
      }
      if (start === setTimeout) end(timer);
    }, delay);
    timers.add(timer);
    return timer;
  };
}

/** @param {Parameters<typeof clearTimeout>[0]} timer */
function clear(timer) {
  if (timers.has(timer)) clearTimeout(timer);
  end(timer);
}

Object.assign(globalThis, {
  $warpboxDropped: dropped,
  setTimeout: counted(setTimeout),
  setInterval: counted(setInterval),
  clearTimeout: clear,
  clearInterval: clear,
});

/** Waits until no timer and no promise job is left. */
export async function idle() {
  do {
    if (timers.size > 0) await new Promise((resolve) => (onIdle = () => resolve(undefined)));
    await new Promise((resolve) => setTimeout(resolve));
  } while (timers.size > 0);
}
