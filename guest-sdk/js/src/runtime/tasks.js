// What the engine leaves out: it stops at an error in a timer without saying where, and it ends a command whose
// timers have yet to run.

import { whenUnhandled } from "./rejections.js";

const { setTimeout, setInterval, clearTimeout } = globalThis;

/** @type {(thrown: unknown) => void} */
let onUncaught = () => {};
/** @type {(() => void) | undefined} */
let onIdle;
const timers = new Set();

/** @param {(thrown: unknown) => void} listener */
export function whenUncaught(listener) {
  onUncaught = listener;
  whenUnhandled(listener);
}

/** @param {unknown} timer */
function end(timer) {
  const wasPending = timers.delete(timer);
  if (wasPending && timers.size === 0) onIdle?.();
}

/** @param {(callback: () => void, delay?: number) => unknown} start */
function counted(start) {
  /** @type {(callback: (...args: unknown[]) => unknown, delay?: number, ...args: unknown[]) => unknown} */
  return (callback, delay, ...args) => {
    const timer = start(() => {
      try {
        callback(...args);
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
  setTimeout: counted(setTimeout),
  setInterval: counted(setInterval),
  clearTimeout: clear,
  clearInterval: clear,
});

/** Waits until no promise job is left, and the rejections that nobody handled have been told. */
export async function settle() {
  await new Promise((resolve) => setTimeout(resolve));
  // The check of a rejection is a timer, which those jobs may have started.
  if (timers.size > 0) await new Promise((resolve) => setTimeout(resolve));
}

/** Waits until no timer and no promise job is left. */
export async function idle() {
  do {
    if (timers.size > 0) {
      await new Promise((resolve) => {
        onIdle = () => resolve(undefined);
      });
    }
    await new Promise((resolve) => setTimeout(resolve));
  } while (timers.size > 0);
}
