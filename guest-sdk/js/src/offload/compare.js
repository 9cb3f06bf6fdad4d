// Compares a function's results with its twin's, for the mode `check`.

import { compare } from "warpbox:gpu/offloading@0.1.0";
import { array } from "../arrays/create.js";
import { isPlainObject, mention } from "../checks.js";
import { isTypedArray } from "../compute/elements.js";
import { GpuError } from "../errors.js";
import { call } from "../host/call.js";
import { fetched } from "../host/stand-ins.js";
import { scope } from "../resource.js";
import { isNumbers } from "./arguments.js";

/** @param {unknown} value */
const kindOf = (value) => (typeof value === "object" ? value?.constructor : typeof value);

/**
 * A list of booleans or BigInts is not one, since its items must be equal and of the same kind.
 * @param {unknown} value
 */
const isFlat = (value) => isNumbers(value) && value.every((it) => typeof it === "number");

/** @param {unknown} value */
const keysOf = (value) => `{${Object.keys(Object(value)).sort().join(", ")}}`;

/** @param {any} numbers One number, or a flat array of any kind. */
const upload = (numbers) => array(numbers).raw;

/**
 * Throws unless a caller would get the same from both sides, in form and within the tolerance.
 * @param {string} name
 * @param {unknown} cpu
 * @param {unknown} gpu
 * @param {{ relative: number, absolute: number } | undefined} tolerance
 */
export function compareResults(name, cpu, gpu, tolerance) {
  cpu = fetched(cpu);
  gpu = fetched(gpu);
  /** @type {(onCpu: string, onGpu: string) => GpuError} */
  const mismatch = (onCpu, onGpu) =>
    new GpuError("other", `\`${name}\` is ${onCpu} on the CPU, but ${onGpu} on the GPU`, {
      kind: "mismatch",
    });
  if (kindOf(cpu) !== kindOf(gpu)) throw mismatch(mention(cpu), mention(gpu));

  if (typeof cpu === "number" || isTypedArray(cpu) || (isFlat(cpu) && isFlat(gpu))) {
    scope(() => call(() => compare(name, upload(cpu), upload(gpu), tolerance)));
  } else if (Array.isArray(cpu) || isPlainObject(cpu)) {
    const cpuKeys = keysOf(cpu);
    const gpuKeys = keysOf(gpu);
    if (cpuKeys !== gpuKeys) throw mismatch(cpuKeys.slice(0, 200), gpuKeys.slice(0, 200));
    for (const [key, value] of Object.entries(cpu))
      compareResults(`${name}[${key}]`, value, Object(gpu)[key], tolerance);
  } else if (cpu !== gpu) {
    throw mismatch(mention(cpu), mention(gpu));
  }
}
