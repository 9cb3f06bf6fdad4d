// The calls to the host through which every operation goes. They give bare handles.

import * as raw from "warpbox:gpu/tensors@0.1.0";
import { call } from "../host/call.js";
import { observer } from "./observer.js";
import { Operands } from "./operands.js";

const NO_OPTIONS = new BigInt64Array(0);

/** @param {readonly number[]} options */
const rawOptions = (options) => (options.length === 0 ? NO_OPTIONS : BigInt64Array.from(options, BigInt));

/**
 * @template T
 * @param {(use: Operands) => T} action
 */
function withOperands(action) {
  const use = new Operands();
  try {
    return action(use);
  } finally {
    use.release();
  }
}

/**
 * @param {string} operation
 * @param {readonly unknown[]} values
 * @param {readonly number[]} numbers
 */
export const apply = (operation, values, numbers) =>
  withOperands((use) => {
    const operands = use.list(values);
    const options = rawOptions(numbers);
    const result = call(() => raw.apply(operation, operands, options));
    if (observer === undefined) return result;
    let kept;
    try {
      kept = observer({ operation, operands, options, result });
      return kept;
    } finally {
      if (kept !== result) result[Symbol.dispose]();
    }
  });

/**
 * @param {string} operation
 * @param {readonly unknown[]} values
 * @param {readonly number[]} numbers
 */
export const applyMany = (operation, values, numbers) =>
  withOperands((use) => {
    const operands = use.list(values);
    return Array.from(call(() => raw.applyMany(operation, operands, rawOptions(numbers))));
  });

/**
 * @param {raw.Array} array
 * @param {readonly unknown[]} items
 */
export const index = (array, items) =>
  withOperands((use) => {
    const subscripts = use.subscripts(items);
    return call(() => array.index(subscripts));
  });

/**
 * @param {raw.Array} array
 * @param {readonly unknown[]} items
 * @param {unknown} value
 * @param {string} [combine]
 */
export const assign = (array, items, value, combine) =>
  withOperands((use) => {
    const subscripts = use.subscripts(items);
    const operand = use.assigned(value);
    call(() => array.assign(subscripts, operand, combine));
  });
