// Plans: work that is recorded once, and then queued with one call.

import * as plans from "warpbox:gpu/plans@0.1.0";
import { mention, whole } from "../checks.js";
import { call } from "../host/call.js";
import { Resource } from "../resource.js";
import { NumberInput } from "./arguments.js";
import { Buffer } from "./buffer.js";
import { elementCode, elementSize } from "./elements.js";
import { withArguments } from "./kernel.js";

/** @import { ElementType, TypedArray } from "./elements.js" */
/** @import { Argument } from "./kernel.js" */

/** Declares the arguments of the plan that is being recorded, in order. */
export class Inputs {
  /**
   * Stands for a buffer that each run gives. That may have another length.
   * @template {TypedArray} T
   * @param {number} length
   * @param {ElementType<T>} type
   * @returns {Buffer<T>}
   */
  buffer(length, type) {
    const size = whole("the length", length) * elementSize(type);
    const raw = call(() => plans.bufferInput(BigInt(size), elementCode(type)));
    return new Buffer(raw, type, size);
  }

  number() {
    return new NumberInput(call(() => plans.numberInput()));
  }
}

/** Recorded launches, products, writes, fills and copies. A run costs about as much as one launch. */
export class Plan extends Resource {
  /**
   * Records the work that `calls` would queue, and queues none of it. There, a new buffer is a temporary that each
   * run makes anew. Any other buffer is captured: each run uses it as it is then.
   * @param {(inputs: Inputs) => unknown} calls Not an async function.
   */
  static record(calls) {
    call(() => plans.start());
    try {
      if (calls(new Inputs()) instanceof Promise) {
        throw new TypeError("`Plan.record` cannot run an async function; wait for what it needs first");
      }
      return new Plan(call(() => plans.finish()));
    } finally {
      plans.abandon();
    }
  }

  /**
   * Queues the work, with a buffer or a number for each input. If any of it would be refused, nothing is queued.
   * @param {readonly Argument[]} [args]
   */
  run(args = []) {
    if (!Array.isArray(args))
      throw new TypeError(`a plan's arguments must be an array, not ${mention(args)}`);
    const plan = /** @type {plans.Plan} */ (this.handle);
    withArguments("the plan", args, undefined, (lowered) => plan.run(lowered));
  }
}
