// Large transfers go in chunks, so that the bindings' own copy stays small.

import { Buffer } from "warpbox:gpu/compute@0.1.0";
import { call } from "./call.js";
import { isAddressable, lend } from "./glue.js";

const CHUNK_BYTES = 8 << 20;
const IN_PLACE_CHUNK_BYTES = 64 << 20;

/** @param {Uint8Array} bytes */
const chunkOf = (bytes) => (isAddressable(bytes) ? IN_PLACE_CHUNK_BYTES : CHUNK_BYTES);

/**
 * @param {Buffer} buffer
 * @param {number} offset
 * @param {Uint8Array} bytes
 */
export function write(buffer, offset, bytes) {
  const chunk = chunkOf(bytes);
  let done = 0;
  do {
    call(() => buffer.write(BigInt(offset + done), lend(bytes.subarray(done, done + chunk))));
    done += chunk;
  } while (done < bytes.length);
}

/** @param {Uint8Array} bytes */
export function upload(bytes) {
  if (bytes.length <= chunkOf(bytes)) return call(() => Buffer.fromBytes(lend(bytes)));
  const buffer = call(() => Buffer.zeroed(BigInt(bytes.length)));
  try {
    write(buffer, 0, bytes);
  } catch (error) {
    buffer[Symbol.dispose]();
    throw error;
  }
  return buffer;
}

/**
 * @param {number} size
 * @param {(offset: number, size: number) => Uint8Array} read Its ranges are whole elements of any type.
 * @returns {Uint8Array}
 */
export function download(size, read) {
  if (size <= CHUNK_BYTES) return new Uint8Array(call(() => read(0, size)).buffer);
  const bytes = new Uint8Array(size);
  for (let done = 0; done < size; done += CHUNK_BYTES) {
    const chunk = call(() => read(done, Math.min(CHUNK_BYTES, size - done)));
    bytes.set(chunk, done);
    // This frees the chunk now, so that the next one reuses its memory.
    /** @type {ArrayBuffer} */ (chunk.buffer).transfer(0);
  }
  return bytes;
}
