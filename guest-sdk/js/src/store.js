// Data that stays on the GPU between requests, such as a model's weights.

import * as plans from "warpbox:gpu/plans@0.1.0";
import * as store from "warpbox:gpu/store@0.1.0";
import { mention, onlyKeys, whole } from "./checks.js";
import { Buffer, rawBuffer } from "./compute/buffer.js";
import { elementSize } from "./compute/elements.js";
import { Plan } from "./compute/plan.js";
import { call } from "./host/call.js";

/** @import { ElementType, TypedArray } from "./compute/elements.js" */

/**
 * A read-only buffer with a file that was deployed with the function, or is in a directory that `--dir` granted.
 * The bytes never pass through the guest's memory, and later calls for the same range share the copy on the GPU.
 * @template {TypedArray} T
 * @param {string} path
 * @param {ElementType<T>} type
 * @param {{ byteOffset?: number, byteLength?: number }} [range]
 * @returns {Buffer<T>}
 */
export function loadFile(path, type, range = {}) {
  elementSize(type);
  onlyKeys("the range", range, ["byteOffset", "byteLength"]);
  const offset = BigInt(whole("`byteOffset`", range.byteOffset ?? 0));
  const size = range.byteLength === undefined ? undefined : BigInt(whole("`byteLength`", range.byteLength));
  const raw = call(() => store.loadFile(path, offset, size));
  return new Buffer(raw, type);
}

/**
 * Keeps a snapshot for later requests to this version of this function. It counts towards the quota.
 * This is a cache: the host may drop an entry at any time.
 * @param {string} key
 * @param {Buffer} value
 */
export function put(key, value) {
  call(() => store.put(key, rawBuffer("the value", value)));
}

/**
 * A read-only view of what `put` kept, if the host still has it.
 * @template {TypedArray} T
 * @param {string} key
 * @param {ElementType<T>} type
 * @returns {Buffer<T> | undefined}
 */
export function get(key, type) {
  elementSize(type);
  const raw = call(() => store.get(key));
  return raw && new Buffer(raw, type);
}

/**
 * Keeps a plan as `put` keeps a buffer, with a snapshot of the buffers that it has captured. It must not write to those.
 * @param {string} key
 * @param {Plan} plan
 */
export function putPlan(key, plan) {
  if (!(plan instanceof Plan)) throw new TypeError(`the plan must be a Plan, not ${mention(plan)}`);
  call(() => plans.put(key, /** @type {plans.Plan} */ (plan.handle)));
}

/**
 * What `putPlan` kept, if the host still has it.
 * @param {string} key
 * @returns {Plan | undefined}
 */
export function getPlan(key) {
  const raw = call(() => plans.get(key));
  return raw && new Plan(raw);
}

/**
 * Drops the buffer and the plan that have this key.
 * @param {string} key
 */
export function remove(key) {
  call(() => store.remove(key));
}
