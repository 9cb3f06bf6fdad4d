// Joins a program, its packages and the SDK into the one module that the engine takes.
//
// The engine runs that module when the component is built, and keeps the resulting memory. So the program is
// put behind a dynamic import, and its top-level code runs when the component does.

import { readFile } from "node:fs/promises";
import { SourceMap } from "node:module";
import { dirname, join, relative, resolve, sep } from "node:path";
import { fileURLToPath } from "node:url";
import { watchPromises } from "./promises.js";

const SDK = resolve(dirname(fileURLToPath(import.meta.url)), "../src");
const ENTRY = "\0entry";
const TEXT = /\.(ptx|cu|cuh|txt)$/;
/** As in `wasi:cli/exit@0.2.10`. */
const INTERFACE = /^(?!node:)[a-z][a-z0-9-]*:[a-z][a-z0-9-]*\//;

/**
 * @param {string} main
 * @param {boolean} http
 */
function entry(main, http) {
  const name = http ? "serve" : "command";
  const file = http ? "function.js" : "command.js";
  const start = `${name}(() => import(${JSON.stringify(main)}))`;
  // The rewritten code of every other module needs the first.
  return `import ${JSON.stringify(join(SDK, "runtime", "rejections.js"))};
    import "warpbox";
    import { ${name} } from ${JSON.stringify(join(SDK, "runtime", file))};
    export const ${http ? "incomingHandler" : "run"} = ${start};`;
}

/**
 * @param {string} main
 * @param {boolean} http
 * @returns {import("rolldown").Plugin}
 */
const warpbox = (main, http) => ({
  name: "warpbox",
  resolveId(id, importer) {
    if (id === ENTRY) return id;
    if (id === "warpbox") return join(SDK, "index.js");
    if (id.startsWith("node:"))
      this.error(`${importer} imports ${id}, but a Warpbox program does not run on Node`);
    return INTERFACE.test(id) ? { id, external: true } : null;
  },
  async load(id) {
    if (id === ENTRY) return entry(main, http);
    if (!TEXT.test(id)) return null;
    return {
      code: `export default ${JSON.stringify(new TextDecoder().decode(await readFile(id)))}`,
      moduleType: "js",
    };
  },
  renderChunk(code) {
    return { code: watchPromises(code, this.parse(code)), map: null };
  },
});

/**
 * For each line of the bundle that came from the program, its file and line.
 * @param {import("rolldown").OutputChunk} chunk
 * @param {string} root
 */
function lineTable(chunk, root) {
  const map = new SourceMap(JSON.parse(String(chunk.map)));
  /** @type {Record<number, string>} */
  const table = {};
  for (const [line, text] of chunk.code.split("\n").entries()) {
    const found = map.findEntry(line, Math.max(0, text.search(/\S/)));
    if (!("originalSource" in found) || found.generatedLine !== line) continue;
    const file = resolve(root, found.originalSource);
    if (file.startsWith(SDK + sep) || file.includes("\0")) continue;
    table[line + 1] = `${relative(root, file)}:${found.originalLine + 1}`;
  }
  return table;
}

/**
 * @param {typeof import("rolldown")} bundler
 * @param {string} main An absolute path.
 * @param {boolean} http
 */
export async function bundle({ rolldown }, main, http) {
  const root = process.cwd();
  const build = await rolldown({
    input: ENTRY,
    platform: "browser",
    plugins: [warpbox(main, http)],
    checks: { pluginTimings: false },
    onLog(level, log, show) {
      show(log.code === "UNRESOLVED_IMPORT" ? "error" : level, log);
    },
  });
  try {
    const options = { dir: root, codeSplitting: false, sourcemap: /** @type {const} */ ("hidden") };
    const [chunk] = (await build.generate(options)).output;
    return `${chunk.code}\nglobalThis.$warpboxLines = ${JSON.stringify(lineTable(chunk, root))};\n`;
  } finally {
    await build.close();
  }
}
