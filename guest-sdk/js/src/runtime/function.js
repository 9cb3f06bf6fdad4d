import { mention } from "../checks.js";
import { forgetCopies } from "../host/glue.js";
import { env, exit, readProcess } from "../process.js";
import { setLocation } from "./fetch.js";
import { report } from "./report.js";
import { settle, whenUncaught } from "./tasks.js";
import { Incoming, responseHead, send } from "./wire.js";
import "./bodies.js";

/** @import { IncomingRequest, ResponseOutparam } from "wasi:http/types@0.2.10" */

/**
 * @param {{ default?: unknown }} program
 * @param {Request} request
 */
async function answer({ default: handler }, request) {
  const fetch = Object(handler).fetch ?? handler;
  if (typeof fetch !== "function") {
    throw new TypeError("a function's main file must `export default { fetch(request) { ... } }`");
  }
  const response = await fetch.call(handler, request, env);
  if (response instanceof Response) return response;
  throw new TypeError(`\`fetch\` must return a Response, not ${mention(response)}`);
}

/**
 * The export of `wasi:http/incoming-handler`.
 * @param {() => Promise<{ default?: unknown }>} load Runs the program's top-level code.
 */
export function serve(load) {
  /** @type {{ default?: unknown } | undefined} */
  let program;

  function start() {
    readProcess();
    whenUncaught(report);
    return load();
  }

  /** @param {Incoming} incoming */
  async function respond(incoming) {
    try {
      program ??= await start();
      const response = await answer(program, incoming.toRequest());
      return { head: responseHead(response), body: response.body };
    } catch (thrown) {
      report(thrown);
      return { head: responseHead(new Response(null, { status: 500 })), body: null };
    }
  }

  return {
    /**
     * @param {IncomingRequest} request
     * @param {ResponseOutparam} out
     */
    async handle(request, out) {
      forgetCopies();
      const incoming = new Incoming(request);
      setLocation(incoming.url);
      const { head, body } = await respond(incoming);
      // The request may be over as soon as its response is, so unhandled rejections are told first.
      await settle();
      await send(out, head, body, report);
      incoming.close();
      // Top-level code that has failed cannot run again, so later requests are left to another instance.
      if (program === undefined) exit(0);
    },
  };
}
