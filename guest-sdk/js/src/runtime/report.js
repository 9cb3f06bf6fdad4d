// Shows errors with the lines of the program's own files.

import { NDArray } from "../arrays/ndarray.js";
import { Buffer } from "../compute/buffer.js";
import { GpuError } from "../errors.js";
import { fetched } from "../host/stand-ins.js";

const MOST_FRAMES = 16;
const MOST_CAUSES = 4;

/** @param {string} frame As the engine gives it: `name@file:line:column`. */
function locate(frame) {
  const [, name, line] = /^(.*)@bundle\.js:(\d+):\d+$/.exec(frame) ?? [];
  // The build adds this table of the bundle's lines. The SDK's own are not in it.
  const place = Object(globalThis).$warpboxLines?.[line];
  if (place === undefined) return [];
  const caller = name.replace(/^async\*/, "").replace(/^init_.*|[/<]+$/, "");
  return caller === "" ? `\n    at ${place}` : `\n    at ${caller} (${place})`;
}

/**
 * @param {Error} error
 * @returns {string}
 */
function describe(error, depth = 0) {
  const head = error instanceof GpuError ? `error[${error.code}]: ${error.message}` : String(error);
  // The build wraps each async function in one of the same name, which would show as a second frame.
  const stack = String(error.stack).replace(/^(async\*)?\$warpboxAsync@.*\n.*$/gm, "");
  const frames = stack.split("\n").flatMap(locate).slice(0, MOST_FRAMES);
  const { cause } = error;
  const isShown = cause instanceof Error && depth < MOST_CAUSES;
  return head + frames.join("") + (isShown ? `\nCaused by: ${describe(cause, depth + 1)}` : "");
}

/** @param {unknown} value */
function shown(value) {
  // An error of the bindings is from another realm.
  if (value instanceof Error || Object.prototype.toString.call(fetched(value)) === "[object Error]") {
    return describe(/** @type {Error} */ (value));
  }
  return value instanceof Buffer || value instanceof NDArray ? String(value) : fetched(value);
}

for (const level of /** @type {const} */ (["log", "info", "debug", "warn", "error"])) {
  const print = console[level].bind(console);
  console[level] = (...values) => print(...values.map(shown));
}

/** @param {unknown} thrown */
export function report(thrown) {
  if (thrown instanceof GpuError) console.error(thrown);
  else console.error("Uncaught", thrown);
}
