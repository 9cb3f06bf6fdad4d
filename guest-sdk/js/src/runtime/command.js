import { exit, readProcess } from "../process.js";
import { report } from "./report.js";
import { idle, whenUncaught } from "./tasks.js";
import "./bodies.js";

/** @param {unknown} thrown */
function fail(thrown) {
  report(thrown);
  exit(1);
}

/**
 * The export of `wasi:cli/run`.
 * @param {() => Promise<unknown>} load Runs the program's top-level code.
 */
export const command = (load) => ({
  async run() {
    readProcess();
    whenUncaught(fail);
    await load().catch(fail);
    await idle();
  },
});
