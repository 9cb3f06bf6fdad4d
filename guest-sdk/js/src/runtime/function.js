import { mention } from "../checks.js";
import { env, readProcess } from "../process.js";
import { report } from "./report.js";
import { whenUncaught } from "./tasks.js";

/**
 * @typedef {object} FetchEvent
 * @property {Request} request
 * @property {(response: Promise<Response>) => void} respondWith
 */

/**
 * @param {() => Promise<{ default?: unknown }>} load
 * @param {FetchEvent} event
 */
async function answer(load, event) {
  try {
    const handler = (await load()).default;
    const fetch = Object(handler).fetch ?? handler;
    if (typeof fetch !== "function") {
      throw new TypeError("a function's main file must `export default { fetch(request) { ... } }`");
    }
    const response = await fetch.call(handler, event.request, env);
    if (response instanceof Response) return response;
    throw new TypeError(`\`fetch\` must return a Response, not ${mention(response)}`);
  } catch (thrown) {
    report(thrown);
    return new Response(null, { status: 500 });
  }
}

/**
 * Answers `wasi:http/incoming-handler`. Each request has a fresh instance.
 * @param {() => Promise<{ default?: unknown }>} load Runs the program's top-level code.
 */
export function serve(load) {
  Object(globalThis).addEventListener("fetch", (/** @type {FetchEvent} */ event) => {
    readProcess();
    whenUncaught(report);
    event.respondWith(answer(load, event));
  });
}
