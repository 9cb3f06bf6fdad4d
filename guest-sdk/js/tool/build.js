// The step of `warpbox build` that makes a component, run in the project's folder:
//
//   node build.js JCO WIT WORK command|function MAIN [JCO'S FLAGS]
//
// WIT is a folder with the world `app`, and WORK one for the results: bundle.js and component.wasm.

import { spawnSync } from "node:child_process";
import { mkdir, realpath, writeFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { stripVTControlCharacters } from "node:util";
import { bundle } from "./bundle.js";

const [jco, wit, work, kind, main, ...flags] = process.argv.slice(2);
const http = kind === "function";

try {
  // The bundler comes with jco.
  const bundler = await import(pathToFileURL(createRequire(await realpath(jco)).resolve("rolldown")).href);
  const code = await bundle(bundler, await realpath(main), http);
  await mkdir(work, { recursive: true });
  await writeFile(join(work, "bundle.js"), code);
} catch (error) {
  const message = error instanceof Error ? error.message : String(error);
  console.error(process.stderr.isTTY ? message : stripVTControlCharacters(message));
  process.exit(1);
}

const options = ["bundle.js", "--wit", wit, "--world-name", "app", "--out", "component.wasm"];
const features = ["--disable", "fetch-event", ...(http ? [] : ["http"])];
const { status } = spawnSync(jco, ["componentize", ...options, ...features, ...flags], {
  cwd: work,
  stdio: ["ignore", "ignore", "inherit"],
});
process.exit(status ?? 1);
