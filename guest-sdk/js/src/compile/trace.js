// One run of a function on placeholders, and its replay.

import { abandonTrace, beginTrace, finishTrace } from "warpbox:gpu/tensors@0.1.0";
import { hazardOf } from "../arrays/hazards.js";
import { arraysIn, mapLeaves } from "../arrays/leaves.js";
import { NDArray } from "../arrays/ndarray.js";
import { observing } from "../arrays/observer.js";
import { mention } from "../checks.js";
import { call } from "../host/call.js";
import { Resource, scope } from "../resource.js";

/** @import * as raw from "warpbox:gpu/tensors@0.1.0" */

export let isTracing = false;

/** Marks where an array goes in a function's results. */
const HOLE = Symbol("an array");

/** @param {unknown} value */
const handlesIn = (value) => arraysIn(value).map((it) => it.raw);

/**
 * A value like `form`, with these arrays in its holes or in place of its own arrays.
 * @param {unknown} form
 * @param {ArrayLike<raw.Array>} handles
 */
function filled(form, handles) {
  let next = 0;
  return mapLeaves(form, (it) => (it === HOLE || it instanceof NDArray ? new NDArray(handles[next++]) : it));
}

/** @param {unknown} results */
const formOf = (results) =>
  mapLeaves(results, (it) => {
    if (it instanceof NDArray) return HOLE;
    if (it !== Object(it)) return it;
    const wanted = "NDArrays and primitives, alone or in arrays and plain objects";
    throw new TypeError(`a compiled function returns ${wanted}, not ${mention(it)}`);
  });

export class Trace extends Resource {
  #form;

  /**
   * @param {raw.Compiled} plan
   * @param {unknown} form
   * @param {boolean} hasHazards
   */
  constructor(plan, form, hasHazards) {
    super(plan);
    this.#form = form;
    /** Whether it has operations that `offload` must check. */
    this.hasHazards = hasHazards;
  }

  /**
   * @param {(args: unknown[]) => unknown} run
   * @param {readonly unknown[]} args
   */
  static record(run, args) {
    let hasHazards = false;
    /** @param {import("../arrays/observer.js").Applied} applied */
    const observe = (applied) => {
      hasHazards ||= hazardOf(applied) !== undefined;
      return applied.result;
    };
    return scope(() => {
      const handles = handlesIn(args);
      const traced = call(() => beginTrace(handles));
      isTracing = true;
      try {
        const placeholders = /** @type {unknown[]} */ (filled(args, traced));
        const results = observing(observe, () => run(placeholders));
        const form = formOf(results);
        const outputs = handlesIn(results);
        // The trace is over even if this fails, so it cannot be tried again.
        const plan = call(() => finishTrace(outputs), false);
        return new Trace(plan, form, hasHazards).keep();
      } catch (error) {
        abandonTrace();
        throw error;
      } finally {
        isTracing = false;
      }
    });
  }

  /** @param {raw.Array[]} handles Those of the arguments. */
  replay(handles) {
    const plan = /** @type {raw.Compiled} */ (this.handle);
    const results = call(() => plan.call(handles));
    return filled(this.#form, results);
  }
}
