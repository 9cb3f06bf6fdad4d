// The usual launch, of numbers and buffers, written straight in the component model's ABI. The engine only
// interprets, so this is several times as fast as the bindings. Whatever is unusual or wrong is left to them.

import { addressable, free, inner, memory } from "../host/glue.js";
import { Buffer } from "./buffer.js";
import { launchShape } from "./shape.js";

/** Cases of the WIT's `arg`, which takes six words: its case is in the first, and its value starts at the third. */
const [BUFFER, INT32, INT64, REAL32, REAL64, OTHER] = [0, 7, 9, 11, 12, -1];
const MOST_ARGUMENTS = 64;

/** @type {(...words: number[]) => number} */
const launch = inner("$import_warpbox_gpu_compute_0_1_0$kernel$method$launch");
/** @type {symbol} */
const HANDLE = inner("symbolRscHandle");

const { buffer, byteOffset } = addressable(24 * MOST_ARGUMENTS);
const words = new Int32Array(buffer, byteOffset, 6 * MOST_ARGUMENTS);
const floats = new Float32Array(buffer, byteOffset, 6 * MOST_ARGUMENTS);
const doubles = new Float64Array(buffer, byteOffset, 3 * MOST_ARGUMENTS);
let heap = new Int32Array(0);

/** @param {import("warpbox:gpu/compute@0.1.0").Parameter} parameter */
export function caseOfNumbers({ kind, size }) {
  if (kind === "integer") return size === 4 ? INT32 : size === 8 ? INT64 : OTHER;
  if (kind === "floating") return size === 4 ? REAL32 : size === 8 ? REAL64 : OTHER;
  return OTHER;
}

/**
 * Returns whether the launch was queued. If not, nothing has happened.
 * @param {any} kernel Of the bindings.
 * @param {readonly number[]} cases From `caseOfNumbers`.
 * @param {import("./shape.js").Shape} shape
 * @param {readonly unknown[]} args
 */
export function launchQuickly(kernel, cases, shape, args) {
  const count = cases.length;
  if (!Array.isArray(args) || args.length !== count || count > MOST_ARGUMENTS) return false;
  // The shape comes first, so that no getter of its can launch while the arguments are half written.
  const { grid, block, sharedBytes } = launchShape(shape);
  for (let index = 0, at = 0; index < count; index++, at += 6) {
    const value = args[index];
    if (typeof value !== "number") {
      if (!(value instanceof Buffer)) return false;
      words[at] = BUFFER;
      words[at + 2] = /** @type {any} */ (value.handle)[HANDLE];
      continue;
    }
    const kind = (words[at] = cases[index]);
    if (kind === REAL32) floats[at + 2] = value;
    else if (kind === REAL64) doubles[at / 2 + 1] = value;
    else if (kind === OTHER || (value | 0) !== value) return false;
    else words[at + 3] = (words[at + 2] = value) >> 31;
  }
  // prettier-ignore
  const result = launch(
    kernel[HANDLE], grid.x | 0, grid.y | 0, grid.z | 0, block.x | 0, block.y | 0, block.z | 0, sharedBytes | 0,
    byteOffset, count,
  );
  if (heap.length <= (result >> 2) + 6)
    heap = new Int32Array(memory.buffer, 0, memory.buffer.byteLength >> 2);
  const isQueued = (heap[result >> 2] & 0xff) === 0;
  if (!isQueued) freeError((result >> 2) + 1);
  free(result);
  return isQueued;
}

/** @param {number} at The index in `heap` of an `error`: a code, a message, and a list of pairs of strings. */
function freeError(at) {
  const all = new Int32Array(memory.buffer, 0, memory.buffer.byteLength >> 2);
  /** @param {number} list */
  const freeList = (list) => all[list + 1] === 0 || free(all[list]);
  for (let text = 0; text < 2 * all[at + 4]; text++) freeList((all[at + 3] >> 2) + 2 * text);
  freeList(at + 1);
  freeList(at + 3);
}
