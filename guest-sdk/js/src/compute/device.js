import * as compute from "warpbox:gpu/compute@0.1.0";
import { call } from "../host/call.js";

/**
 * What holds on every device that this program may run on.
 * @typedef {object} Limits
 * @property {number} computeCapability Such as 90 for `sm_90`.
 * @property {number} multiprocessors
 * @property {number} maxThreadsPerBlock
 * @property {number} maxSharedBytes
 * @property {number} memoryQuotaBytes For all of the tenant's buffers together; `Infinity` if there is none.
 * @property {number} kernelTimeoutMs
 * @property {boolean} dedicated True where the kernels that the guard refuses run as written.
 * @property {boolean} accelerated False where kernels run on the CPU.
 */

/** @returns {Limits} */
export function limits() {
  const { memoryQuotaBytes, kernelTimeoutNs, ...rest } = compute.limits();
  return {
    ...rest,
    memoryQuotaBytes: memoryQuotaBytes > Number.MAX_SAFE_INTEGER ? Infinity : Number(memoryQuotaBytes),
    kernelTimeoutMs: Number(kernelTimeoutNs) / 1e6,
  };
}

/** Waits for all the program's work, and throws the first failure that no call has thrown yet. */
export function synchronize() {
  call(compute.synchronize, false);
}
