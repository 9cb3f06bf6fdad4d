import { getArguments, getEnvironment } from "wasi:cli/environment@0.2.10";
import { exitWithCode } from "wasi:cli/exit@0.2.10";
import { getStdin } from "wasi:cli/stdin@0.2.10";
import { whole } from "./checks.js";

/**
 * The program's arguments, without its own name.
 * @type {string[]}
 */
export const args = [];

/**
 * The variables that `--env` gave, or that the function was deployed with.
 * @type {Record<string, string | undefined>}
 */
export const env = Object.create(null);

/** @internal */
export function readProcess() {
  args.push(...getArguments().slice(1));
  for (const [name, value] of getEnvironment()) env[name] = value;
}

/**
 * Ends a command now.
 * @param {number} [code] From 0 to 255.
 * @returns {never}
 */
export function exit(code = 0) {
  exitWithCode(whole("an exit code", code, 0, 255));
  throw new Error("the host did not end the program");
}

/** @type {Generator<string, undefined> | undefined} */
let lines;

/**
 * Waits for a line of standard input, and returns it without its line break, or `undefined` at the end.
 * @returns {string | undefined}
 */
export function readLine() {
  lines ??= splitInput();
  return lines.next().value?.replace(/\r$/, "");
}

/** @returns {Generator<string, undefined>} */
function* splitInput() {
  const input = getStdin();
  const decoder = new TextDecoder();
  let unfinished = "";
  for (;;) {
    let bytes;
    try {
      bytes = input.blockingRead(65536n);
    } catch (error) {
      if (Object(error).payload?.tag === "closed") break;
      throw new Error("cannot read standard input", { cause: error });
    }
    const parts = decoder.decode(bytes, { stream: true }).split("\n");
    parts[0] = unfinished + parts[0];
    unfinished = parts.pop() ?? "";
    yield* parts;
  }
  unfinished += decoder.decode();
  if (unfinished !== "") yield unfinished;
}
