// Mends the bindings that ComponentizeJS 0.23 generates. They copy each list and string that is passed to
// the host, and keep the copy until the program ends, so a loop of uploads or launches would use up the
// guest's memory. They are a script in a realm of their own, which their functions' constructor reaches.

import { limits } from "warpbox:gpu/compute@0.1.0";

/** @typedef {(old: number, oldSize: number, alignment: number, size: number) => number} Allocator */

const realm = /** @type {FunctionConstructor} */ (limits.constructor);

/**
 * @param {string} name
 * @param {unknown} value
 */
const replace = (name, value) => realm("value", `"use strict"; ${name} = value`)(value);

/** @param {string} name One of the bindings' own variables. */
export const inner = (name) => realm(`return ${name}`)();

/** @type {{ buffer: ArrayBuffer }} */
export const memory = inner("$memory");
/** @type {(address: number) => void} */
export const free = inner("$dealloc");
/** @type {Allocator} */
const allocate = inner("$realloc");

/** Any word will do that is rare in memory. */
const MARK = 0x5a17c0de;
/** The bytes of a smaller `ArrayBuffer` may lie in the object itself, which the collector moves. */
const LEAST_FIXED_BYTES = 1024;

/** @type {number[]} */
const copies = [];
/**
 * What keeps the bytes of each array from `addressable` alive.
 * @type {Int32Array[]}
 */
const owners = [];
/** The `buffer` of each array that `addressable` has made. */
const wholeMemories = new WeakSet();
/** @type {Uint8Array | undefined} */
let inPlace;

/** @type {Allocator} */
function allocateCopy(old, oldSize, alignment, size) {
  // The bindings then copy these bytes onto themselves, which takes no time.
  if (inPlace !== undefined && alignment === 1 && size === inPlace.length) return inPlace.byteOffset;
  if (size === 0) return alignment;
  const address = allocate(old, oldSize, alignment, size);
  copies.push(address);
  return address;
}

replace("$realloc", allocateCopy);

// The original measures a string in an interpreted loop, which takes 0.1 s for 200 KB of PTX.
const encoder = new TextEncoder();
replace("_utf8AllocateAndEncode", (/** @type {unknown} */ text) => {
  if (typeof text !== "string") throw new TypeError(`a string is needed, not a value of type ${typeof text}`);
  const bytes = encoder.encode(text);
  const ptr = allocateCopy(0, 0, 1, bytes.length);
  new Uint8Array(memory.buffer).set(bytes, ptr);
  return { ptr, len: bytes.length };
});

// The engine aborts at a negative 64-bit argument, which is how the bindings pass an `operand` below zero.
const ASSIGN = "$import_warpbox_gpu_tensors_0_1_0$array$method$assign";
const assign = inner(ASSIGN);
replace(ASSIGN, (/** @type {(number | bigint)[]} */ ...words) =>
  assign(...words.map((word) => (typeof word === "bigint" ? BigInt.asUintN(64, word) : word))),
);

// They use a class for each resource, but declare none for one that has no methods.
realm(`globalThis.import_compute_0_1_0$Descriptor = class Descriptor {
  [symbolDispose]() {
    finalizationRegistry_import$compute_0_1_0$descriptor.unregister(this);
    $resource_import$compute_0_1_0$drop$descriptor(this[symbolRscHandle]);
  }
}`)();

/** The bindings see memory through an `ArrayBuffer`, and the engine has none of 2 GiB. */
export function isMemoryTooLarge() {
  try {
    new DataView(memory.buffer);
    return false;
  } catch {
    return true;
  }
}

/** Ends a call to the host. */
export function freeCopies() {
  inPlace = undefined;
  while (copies.length > 0) free(/** @type {number} */ (copies.pop()));
}

/** Starts a call from the host. The engine has freed all that the bindings allocated during the last. */
export function forgetCopies() {
  copies.length = 0;
}

/**
 * Where an array's elements lie, found by a mark that is written to the first.
 * @param {Int32Array} owner
 * @param {number} likely The address to try before all memory is searched.
 */
function addressOf(owner, likely) {
  const heap = new Int32Array(memory.buffer, 0, memory.buffer.byteLength >> 2);
  /** @param {number} index */
  function isFirstElement(index) {
    owner[0] = ~MARK;
    const hasFollowed = heap[index] === ~MARK;
    owner[0] = MARK;
    return hasFollowed && heap[index] === MARK;
  }
  let index = likely >> 2;
  for (let from = 0; !isFirstElement(index); from = index + 1) {
    index = heap.indexOf(MARK, from);
    if (index < 0) throw new Error("the engine keeps an array outside its memory");
  }
  owner[0] = 0;
  return 4 * index;
}

/**
 * Zeroed bytes whose address is known. They are never freed, since views of them cannot be found. The bindings'
 * own memory would last only for this request, so they belong to an ordinary `ArrayBuffer`.
 * @param {number} size
 */
export function addressable(size) {
  const length = Math.max(4 * Math.ceil(size / 4), LEAST_FIXED_BYTES);
  // The allocator usually gives the same place again.
  const likely = allocate(0, 0, 8, length);
  free(likely);
  const owner = new Int32Array(new ArrayBuffer(length));
  owners.push(owner);
  const address = addressOf(owner, likely);
  const bytes = new Uint8Array(memory.buffer, address, size);
  wholeMemories.add(bytes.buffer);
  return bytes;
}

/** @param {ArrayBufferView} view */
export const isAddressable = (view) => wholeMemories.has(view.buffer);

/**
 * Lets the current call, whose only list of bytes this must be, pass it with no copy if it can.
 * @param {Uint8Array} bytes
 */
export function lend(bytes) {
  if (isAddressable(bytes)) inPlace = bytes;
  return bytes;
}
