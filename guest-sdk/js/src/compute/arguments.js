// JavaScript's values as a launch's arguments. `quick-launch.js` does the usual ones faster.

import { mention, uint32 } from "../checks.js";
import { fetched } from "../host/stand-ins.js";
import { Resource } from "../resource.js";
import { Buffer, Pointer, rawBuffer } from "./buffer.js";
import { bytesOf } from "./elements.js";
import { TensorMap } from "./tensor-map.js";

/** @import { Descriptor, Parameter, TypedArg } from "warpbox:gpu/compute@0.1.0" */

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

/** From `Inputs.number`. It stands for a number that each run of a plan gives. Pass it to kernels. */
export class NumberInput extends Resource {}

/** @param {Buffer | Pointer} target */
function pointer(target) {
  const buffer = target instanceof Pointer ? target.buffer : target;
  const offset = BigInt(target instanceof Pointer ? target.byteOffset : 0);
  return { target: rawBuffer("a pointer's target", buffer), element: buffer.elementCode, offset };
}

/**
 * @param {ArrayBufferView} view
 * @param {Record<number, Buffer | Pointer>} fields
 * @returns {TypedArg}
 */
function packed(view, fields = {}) {
  const pointers = Object.entries(fields).map(([position, target]) => ({
    position: uint32("a pointer's position", Number(position)),
    value: pointer(target),
  }));
  return { tag: "packed", val: { bytes: bytesOf(view), pointers } };
}

/**
 * Where the PTX states no type, a BigInt is a way to write a parameter's bits.
 * @param {string} what
 * @param {bigint} value
 * @param {number} size
 */
function bits(what, value, size) {
  if (BigInt.asIntN(8 * size, value) !== value && BigInt.asUintN(8 * size, value) !== value) {
    throw new RangeError(`${what} has ${8 * size} bits, which cannot hold ${mention(value)}`);
  }
  return packed(bytesOf(BigUint64Array.of(value)).subarray(0, size));
}

/**
 * @param {bigint} value
 * @returns {TypedArg}
 */
function integer(value) {
  if (BigInt.asUintN(64, value) === value) return { tag: "natural", val: value };
  if (BigInt.asIntN(64, value) === value) return { tag: "integer", val: value };
  return { tag: "real", val: Number(value) };
}

/**
 * Says what a value is. The host converts it to its parameter's type, or refuses it.
 * @internal
 * @param {string} what
 * @param {unknown} value
 * @param {Parameter | undefined} parameter
 * @returns {TypedArg}
 */
export function lower(what, value, parameter) {
  if (typeof value === "number") return { tag: "number", val: value };
  if (typeof value === "boolean") return integer(BigInt(value));
  if (value === null) return { tag: "null-pointer" };
  if (value instanceof Buffer || value instanceof Pointer) return { tag: "pointer", val: pointer(value) };
  if (value instanceof Struct) return packed(value.bytes, value.pointers);
  if (value instanceof TensorMap) return { tag: "descriptor", val: value.raw };
  if (value instanceof NumberInput)
    return { tag: "descriptor", val: /** @type {Descriptor} */ (value.handle) };

  const isUntyped = parameter?.kind === "bytes";
  if (typeof value === "bigint") {
    return isUntyped && parameter.size <= 8 ? bits(what, value, parameter.size) : integer(value);
  }
  const view = fetched(value);
  const isBytes = view instanceof Uint8Array || view instanceof DataView;
  if (ArrayBuffer.isView(view) && (isUntyped || isBytes)) return packed(view);
  const wanted = "a number, a Buffer, an array, null, or the bytes of a structure";
  throw new TypeError(`${what} must be ${wanted}, not ${mention(value)}`);
}
