import { mention, uint32 } from "../checks.js";
import { fetched } from "../host/stand-ins.js";
import { Buffer, Pointer, rawBuffer } from "./buffer.js";
import { bytesOf } from "./elements.js";
import { TensorMap } from "./tensor-map.js";

/** @import { Arg, Parameter } from "warpbox:gpu/compute@0.1.0" */

/** A structure that is passed by value, and has pointers in it. One with none can be passed as a `DataView`. */
export class Struct {
  /**
   * @param {ArrayBufferView} bytes
   * @param {Record<number, Buffer | Pointer>} pointers By the byte where each goes. The host fills in eight bytes.
   */
  constructor(bytes, pointers) {
    if (!ArrayBuffer.isView(bytes)) {
      throw new TypeError(`a structure's bytes must be a DataView or a typed array, not ${mention(bytes)}`);
    }
    /** @readonly */
    this.bytes = bytes;
    /** @readonly */
    this.pointers = pointers;
  }
}

/** @param {Buffer | Pointer} target */
function pointer(target) {
  const [buffer, offset] = target instanceof Pointer ? [target.buffer, target.byteOffset] : [target, 0];
  return { target: rawBuffer("a pointer's target", buffer), offset: BigInt(offset) };
}

/**
 * @param {ArrayBufferView} view
 * @param {Record<number, Buffer | Pointer>} fields
 * @returns {Arg}
 */
function packed(view, fields = {}) {
  const pointers = Object.entries(fields).map(([position, target]) => ({
    position: uint32("a pointer's position", Number(position)),
    value: pointer(target),
  }));
  return { tag: "packed", val: { bytes: bytesOf(view), pointers } };
}

/** @type {Record<number, "uint8" | "uint16" | "uint32" | undefined>} */
const SMALL_INTEGERS = { 1: "uint8", 2: "uint16", 4: "uint32" };

/**
 * PTX does not say whether an integer is signed, so the range is that of both kinds.
 * @param {string} what
 * @param {number} size
 * @returns {(value: number | bigint) => Arg}
 */
function integer(what, size) {
  const [least, limit, tag] = [-(2 ** (8 * size - 1)), 2 ** (8 * size), SMALL_INTEGERS[size]];
  return (value) => {
    if (value >= least && value < limit && (typeof value === "bigint" || Number.isSafeInteger(value))) {
      return tag === undefined ? { tag: "uint64", val: BigInt(value) } : { tag, val: Number(value) };
    }
    const advice = Number.isInteger(value) && tag === undefined ? "; past 2^53, pass a BigInt" : "";
    throw new RangeError(`${what} is a ${8 * size}-bit integer, which ${mention(value)} is not${advice}`);
  };
}

/** @param {Parameter} parameter */
function wanted({ kind, size }) {
  if (kind === "pointer") return "a Buffer, a pointer into one, or null";
  if (kind === "floating") return "a number";
  if (kind === "integer") return size === 8 ? "a whole number or a Buffer" : "a whole number";
  return `${size} bytes of no stated type, as a typed array (such as Float32Array.of(1)), a DataView or a Struct`;
}

/**
 * Makes the function that converts the arguments for one parameter.
 * @internal
 * @param {string} what
 * @param {Parameter} parameter
 * @returns {(value: unknown) => Arg}
 */
export function converter(what, parameter) {
  const { kind, size } = parameter;
  const toInteger = integer(what, size);
  const takesBigInt = kind === "integer" || (kind === "bytes" && [1, 2, 4, 8].includes(size));
  return (value) => {
    if (typeof value === "number") {
      if (kind === "integer") return toInteger(value);
      if (kind === "floating" && size === 2) return packed(Float16Array.of(value));
      if (kind === "floating") return { tag: size === 4 ? "real32" : "real64", val: value };
    } else if (value instanceof Buffer) {
      return { tag: "buffer", val: value.raw };
    } else if (typeof value === "bigint" || typeof value === "boolean") {
      if (takesBigInt) return toInteger(BigInt(value));
    } else if (value === null) {
      return { tag: "null-pointer" };
    } else if (value instanceof Pointer) {
      return { tag: "pointer", val: pointer(value) };
    } else if (value instanceof Struct) {
      return packed(value.bytes, value.pointers);
    } else if (value instanceof TensorMap) {
      return { tag: "descriptor", val: value.raw };
    } else if (kind === "bytes") {
      const view = fetched(value);
      if (ArrayBuffer.isView(view)) return packed(view);
    }
    throw new TypeError(`${what} must be ${wanted(parameter)}, not ${mention(value)}`);
  };
}
