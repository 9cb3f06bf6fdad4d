// A result that passes for a typed array, and is fetched when its elements are first used.

import { limits } from "../compute/device.js";
import { standIns } from "../host/stand-ins.js";

/** @import { NDArray } from "../arrays/ndarray.js" */
/** @import { TypedArray } from "../compute/elements.js" */
/** @import { Source } from "../host/stand-ins.js" */

const MOST_RESIDENT = 4096;
const MOST_RESIDENT_BYTES = 2 ** 32;

/**
 * The results on the device, oldest first, with their sizes. Nothing tells when a caller has done with one, so
 * past a bound the oldest move to JavaScript's heap, where they can be collected.
 * @type {Map<Source, number>}
 */
const resident = new Map();
let residentBytes = 0;
/** @type {number | undefined} */
let budget;

/** @param {Source} source */
function leave(source) {
  residentBytes -= resident.get(source) ?? 0;
  resident.delete(source);
}

/** Call it only between offloaded calls, so that none loses an argument and none is timed with it. */
export function trimResident() {
  budget ??= Math.min(MOST_RESIDENT_BYTES, limits().memoryQuotaBytes / 4);
  const most = budget;
  /** @param {number} share */
  const isOver = (share) =>
    resident.size > 1 && (resident.size > share * MOST_RESIDENT || residentBytes > share * most);
  if (!isOver(1)) return;
  for (const source of resident.keys()) {
    if (source.array?.disposed) leave(source);
  }
  // Going well below the bound spares the next calls this walk.
  for (const oldest of resident.keys()) {
    if (isOver(0.75)) oldest.fetch();
  }
}

/**
 * @param {NDArray} array It becomes the result's own.
 * @returns {TypedArray}
 */
export function standIn(array) {
  const { type } = array.element;
  /** @type {TypedArray | undefined} */
  let elements;
  /** @type {Source} */
  const source = {
    array,
    fetch() {
      if (elements !== undefined) return elements;
      leave(source);
      elements = array.read();
      // The caller may now change the elements, so the device's copy is of no more use.
      array.dispose();
      source.array = undefined;
      return elements;
    },
  };
  /** @type {Record<string | symbol, unknown>} */
  const known = Object.assign(Object.create(null), {
    length: array.size,
    byteLength: array.size * type.BYTES_PER_ELEMENT,
    constructor: type,
    // Returning it from an async function asks for this.
    then: undefined,
  });
  const proxy = new Proxy(Object.create(type.prototype), {
    get(_, key) {
      if (key in known) return known[key];
      const value = Reflect.get(source.fetch(), key);
      return typeof value === "function" ? value.bind(elements) : value;
    },
    set: (_, key, value) => Reflect.set(source.fetch(), key, value),
    has: (_, key) => Reflect.has(source.fetch(), key),
    ownKeys: () => Reflect.ownKeys(source.fetch()),
    getOwnPropertyDescriptor: (_, key) => Reflect.getOwnPropertyDescriptor(source.fetch(), key),
  });
  standIns.set(proxy, source);
  resident.set(source, Number(known.byteLength));
  residentBytes += Number(known.byteLength);
  return proxy;
}
