import { mention } from "../checks.js";
import { env, exit, readProcess } from "../process.js";
import { report } from "./report.js";
import { stallingOnFailure, streamed } from "./streams.js";
import { settle, whenUncaught } from "./tasks.js";
import "./bodies.js";
import "./fetch.js";

const BODILESS_STATUSES = [204, 205, 304];

/**
 * @typedef {object} FetchEvent
 * @property {Request} request
 * @property {(response: Promise<Response>) => void} respondWith
 */

/**
 * If the stream of the response's body fails, the instance ends, and so the host breaks the body off.
 * @param {Response} response
 */
function breakingOnFailure(response) {
  if (!streamed.has(response) || BODILESS_STATUSES.includes(response.status)) return response;
  if (response.body === null) return response;
  const body = stallingOnFailure(response.body, (thrown) => {
    report(thrown);
    exit(1);
  });
  return new Response(body, { status: response.status, headers: response.headers });
}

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
    if (response instanceof Response) return breakingOnFailure(response);
    throw new TypeError(`\`fetch\` must return a Response, not ${mention(response)}`);
  } catch (thrown) {
    report(thrown);
    return new Response(null, { status: 500 });
  } finally {
    // The engine runs no timer once a response has been sent.
    await settle();
  }
}

/**
 * Answers `wasi:http/incoming-handler`.
 * @param {() => Promise<{ default?: unknown }>} load Runs the program's top-level code, the first time.
 */
export function serve(load) {
  Object(globalThis).addEventListener("fetch", (/** @type {FetchEvent} */ event) => {
    readProcess();
    whenUncaught(report);
    event.respondWith(answer(load, event));
  });
}
