// The one way to call the bindings: it translates errors, and frees what the call copied.

import { GpuError } from "../errors.js";
import { freeCopies, isMemoryTooLarge } from "./glue.js";
import { collectAndRelease } from "./handles.js";

const TOO_LARGE =
  "a JavaScript guest can use only 2 GiB of memory; keep large data in buffers, and move it in pieces";
const ADVICE = "\n   = help: JavaScript frees buffers and arrays late; use `scope`, `using` or `dispose()`";

/**
 * Calls the host, and turns its error into a `GpuError`.
 * @template T
 * @param {() => T} action
 * @returns {T}
 */
export function call(action, mayRetry = true) {
  try {
    return action();
  } catch (thrown) {
    if (!Object.hasOwn(Object(thrown), "payload")) {
      throw isMemoryTooLarge() ? new GpuError("out-of-memory", TOO_LARGE) : thrown;
    }
    /** @type {import("warpbox:gpu/compute@0.1.0").Error} */
    const { code, message, details } = Object(thrown).payload;
    const isFull = code === "quota-exceeded" || code === "out-of-memory";
    if (isFull && mayRetry && collectAndRelease() > 0) return call(action, false);
    const facts = Object.fromEntries(details);
    throw new GpuError(code, facts.limit === "handles" ? message + ADVICE : message, facts);
  } finally {
    freeCopies();
  }
}
