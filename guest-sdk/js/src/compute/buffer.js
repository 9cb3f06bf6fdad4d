// Typed buffers, and pointers into them.

import { Buffer as RawBuffer } from "warpbox:gpu/compute@0.1.0";
import { mention, signed, whole } from "../checks.js";
import { GpuError } from "../errors.js";
import { call } from "../host/call.js";
import { fetched } from "../host/stand-ins.js";
import { download, upload, write } from "../host/transfer.js";
import { Resource } from "../resource.js";
import { bytesOf, elementCode, elementSize, isTypedArray, toTyped, viewAs } from "./elements.js";

/** @import { ElementType, TypedArray } from "./elements.js" */

/** A kernel's argument that points inside a buffer, from `Buffer.pointer`. */
export class Pointer {
  /**
   * @param {Buffer} buffer
   * @param {number} byteOffset
   */
  constructor(buffer, byteOffset) {
    /** @readonly */
    this.buffer = buffer;
    /** @readonly */
    this.byteOffset = whole("the offset", byteOffset);
  }
}

/**
 * An array that kernels can use. Lengths and indices count elements. A negative index counts from the end,
 * and a range that leaves the buffer is an error.
 *
 * Elements that a failed launch may have written are spoiled: reading them, or anything computed from them,
 * throws that launch's error until `write`, `fill` or `copyFrom` replaces them.
 * @template {TypedArray} [T=TypedArray]
 */
export class Buffer extends Resource {
  #type;
  #length;
  /**
   * A plain field, since each launch reads it and a getter would cost a call.
   * @internal
   * @readonly
   * @type {number}
   */
  elementCode;

  /**
   * @internal
   * @param {RawBuffer} raw
   * @param {ElementType<T>} type
   * @param {number} [byteLength]
   */
  constructor(raw, type, byteLength) {
    super(raw);
    byteLength ??= Number(raw.size());
    this.#type = type;
    this.elementCode = elementCode(type);
    this.#length = byteLength / type.BYTES_PER_ELEMENT;
    if (!Number.isInteger(this.#length)) {
      this.dispose();
      throw new GpuError(
        "invalid-argument",
        `${byteLength} bytes are not a whole number of ${type.name} elements`,
      );
    }
  }

  /**
   * A copy of a typed array.
   * @template {TypedArray} U
   * @overload
   * @param {U} values
   * @returns {Buffer<U>}
   */
  /**
   * Numbers as elements of a type, as in `Buffer.from([1, 2], Float32Array)`; or the bytes of an `ArrayBuffer`.
   * @template {TypedArray} U
   * @overload
   * @param {ArrayLike<number | bigint> | Iterable<number | bigint> | ArrayBuffer} values
   * @param {ElementType<U>} type
   * @returns {Buffer<U>}
   */
  /**
   * @param {ArrayLike<number | bigint> | Iterable<number | bigint> | ArrayBuffer} values
   * @param {ElementType<TypedArray>} [type]
   * @returns {Buffer}
   */
  static from(values, type) {
    values = fetched(values);
    if (type === undefined && !isTypedArray(values)) {
      throw new TypeError(
        `${mention(values)} has no element type; add one, as in Buffer.from([1, 2], Float32Array)`,
      );
    }
    const element = type ?? Object(values.constructor);
    elementSize(element);
    const bytes = values instanceof ArrayBuffer ? new Uint8Array(values) : bytesOf(toTyped(values, element));
    return new Buffer(upload(bytes), element, bytes.length);
  }

  /**
   * @template {TypedArray} U
   * @param {number} length
   * @param {ElementType<U>} type
   * @returns {Buffer<U>}
   */
  static zeroed(length, type) {
    const size = whole("the length", length) * elementSize(type);
    const raw = call(() => RawBuffer.zeroed(BigInt(size)));
    return new Buffer(raw, type, size);
  }

  /** @internal */
  get raw() {
    return /** @type {RawBuffer} */ (this.handle);
  }

  /** @returns {ElementType<T>} */
  get type() {
    return this.#type;
  }

  get length() {
    return this.#length;
  }

  get byteLength() {
    return this.#length * this.#type.BYTES_PER_ELEMENT;
  }

  /**
   * A view. A kernel that is given it reaches only these elements, so launches on disjoint views run side by side.
   * @returns {Buffer<T>}
   */
  subarray(begin = 0, end = this.length) {
    const { offset, size } = this.#bytes(begin, end);
    const view = call(() => this.raw.slice(BigInt(offset), BigInt(size)));
    return new Buffer(view, this.#type, size);
  }

  /**
   * A view through which nothing can be written.
   * @returns {Buffer<T>}
   */
  readOnly() {
    const view = call(() => this.raw.readOnly());
    return new Buffer(view, this.#type, this.byteLength);
  }

  /**
   * A view of the same bytes as another type. Any kernel takes a view as `Uint8Array`.
   * @template {TypedArray} U
   * @param {ElementType<U>} type
   * @returns {Buffer<U>}
   */
  cast(type) {
    elementSize(type);
    const view = call(() => this.raw.slice(0n, BigInt(this.byteLength)));
    return new Buffer(view, type, this.byteLength);
  }

  /**
   * An argument that points at one element, or at the end. The kernel can reach the whole buffer from it.
   * @param {number} index
   */
  pointer(index) {
    return new Pointer(this, this.#bytes(index, this.length).offset);
  }

  /**
   * Queues a write that starts at element `begin`. The values are converted as by a typed array's `set`.
   * @param {ArrayLike<number | bigint> | Iterable<number | bigint>} values
   */
  write(values, begin = 0) {
    const typed = toTyped(values, this.#type);
    const start = this.#index(begin);
    write(this.raw, this.#bytes(begin, start + typed.length).offset, bytesOf(typed));
  }

  /**
   * Queues setting every element.
   * @param {number | bigint} value
   */
  fill(value) {
    const pattern = bytesOf(toTyped([value], this.#type));
    call(() => this.raw.fill(pattern));
  }

  /**
   * Queues a copy from a buffer of the same type and length. The two may overlap.
   * @param {Buffer<T>} source
   */
  copyFrom(source) {
    const raw = rawBuffer("the source", source);
    if (source.type !== this.#type) {
      throw new TypeError(`cannot copy ${source} to ${this}; to copy the bytes, \`cast\` one`);
    }
    call(() => this.raw.copyFrom(raw));
  }

  /**
   * Waits for the work that writes these elements, and for no other, and fetches them.
   * @returns {T}
   */
  read(begin = 0, end = this.length) {
    const range = this.#bytes(begin, end);
    const bytes = download(range.size, (offset, size) =>
      this.raw.read(BigInt(range.offset + offset), BigInt(size)),
    );
    return viewAs(bytes, this.#type);
  }

  /**
   * `read` of one element.
   * @param {number} index
   * @returns {T[number]}
   */
  at(index) {
    return this.read(index, this.#index(index) + 1)[0];
  }

  /** Waits for the work that writes this buffer, without fetching it. */
  wait() {
    call(() => this.raw.wait());
  }

  /** The same, for the work queued so far, but timers and requests go on meanwhile. */
  async ready() {
    const pollable = call(() => this.raw.subscribe());
    try {
      // The engine cannot wait on a pollable, so this polls, with pauses that grow to 10 ms.
      for (let pause = 0; !pollable.ready(); pause = Math.min(pause + 1, 10)) {
        await new Promise((resolve) => setTimeout(resolve, pause));
      }
    } finally {
      pollable[Symbol.dispose]();
    }
    this.wait();
  }

  toString() {
    return `Buffer<${this.#type.name}>(${this.#length})`;
  }

  /** @param {number} index */
  #index(index) {
    return signed("an index", index) < 0 ? index + this.#length : index;
  }

  /**
   * A range of elements, in bytes.
   * @param {number} begin
   * @param {number} end
   */
  #bytes(begin, end) {
    const first = this.#index(begin);
    const last = this.#index(end);
    if (first < 0 || last < first || last > this.#length) {
      const message = `the range from ${begin} to ${end} is not inside this buffer of ${this.#length} elements`;
      throw new GpuError("invalid-argument", message);
    }
    const width = this.#type.BYTES_PER_ELEMENT;
    return { offset: first * width, size: (last - first) * width };
  }
}

/**
 * @internal
 * @param {string} what
 * @param {unknown} value
 */
export function rawBuffer(what, value) {
  if (value instanceof Buffer) return value.raw;
  throw new TypeError(`${what} must be a Buffer, not ${mention(value)}`);
}
