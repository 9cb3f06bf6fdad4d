// The usual launch, of numbers and buffers, written straight in the component model's ABI. The engine only
// interprets, so this is several times as fast as the bindings. Whatever is unusual or wrong is left to them.

import { addressable, free, inner, memory } from "../host/glue.js";
import { Buffer } from "./buffer.js";
import { launchShape } from "./shape.js";

/** Cases of the WIT's `typed-arg`. It takes six words: its case is in the first, and its value starts at the third. */
const POINTER = 0;
const NUMBER = 5;
/** A launch with more goes through the bindings. */
const MOST_ARGUMENTS = 64;

/** @type {(...words: number[]) => number} */
const launch = inner("$import_warpbox_gpu_compute_0_1_0$kernel$method$launchTyped");
/** @type {symbol} */
const HANDLE = inner("symbolRscHandle");

// Every launch writes its arguments to this one place, 24 bytes for each, which is seen both as words and as doubles.
const { buffer, byteOffset } = addressable(24 * MOST_ARGUMENTS);
const words = new Int32Array(buffer, byteOffset, 6 * MOST_ARGUMENTS);
const doubles = new Float64Array(buffer, byteOffset, 3 * MOST_ARGUMENTS);
/** All the guest's memory, in words. It is viewed again when it has grown. */
let heap = new Int32Array(0);

/**
 * Returns whether the launch was queued. If not, nothing has happened.
 * @param {any} kernel Of the bindings.
 * @param {import("./shape.js").Shape} shape
 * @param {readonly unknown[]} args
 */
export function launchQuickly(kernel, shape, args) {
  if (!Array.isArray(args)) return false;
  const count = args.length;
  if (count > MOST_ARGUMENTS) return false;
  // The shape comes first, so that no getter of its can launch while the arguments are half written.
  const { grid, block, sharedBytes } = launchShape(shape);
  for (let index = 0, at = 0; index < count; index++, at += 6) {
    const value = args[index];
    if (typeof value === "number") {
      words[at] = NUMBER;
      doubles[at / 2 + 1] = value;
    } else if (value instanceof Buffer) {
      words[at] = POINTER;
      words[at + 2] = /** @type {any} */ (value.handle)[HANDLE];
      words[at + 3] = value.elementCode;
      doubles[at / 2 + 2] = 0; // Its offset.
    } else {
      return false;
    }
  }
  // prettier-ignore
  const result = launch(
    kernel[HANDLE], grid.x | 0, grid.y | 0, grid.z | 0, block.x | 0, block.y | 0, block.z | 0, sharedBytes | 0,
    byteOffset, count,
  );
  // `result` is the address of a word whose low byte is 0 for success, followed by the error.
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
  /** @param {number} list The index of a list's or a string's address, which its length follows. */
  function freeList(list) {
    if (all[list + 1] !== 0) free(all[list]);
  }
  const message = at + 1;
  const details = at + 3;
  const firstString = all[details] >> 2;
  const stringCount = 2 * all[details + 1];
  for (let index = 0; index < stringCount; index++) freeList(firstString + 2 * index);
  freeList(message);
  freeList(details);
}
