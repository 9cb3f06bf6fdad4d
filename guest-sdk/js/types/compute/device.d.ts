export type Limits = {
    /**
     * Such as 90 for `sm_90`.
     */
    computeCapability: number;
    multiprocessors: number;
    maxThreadsPerBlock: number;
    maxSharedBytes: number;
    /**
     * For all of the tenant's buffers together; `Infinity` if there is none.
     */
    memoryQuotaBytes: number;
    kernelTimeoutMs: number;
    /**
     * True where the kernels that the guard refuses run as written.
     */
    dedicated: boolean;
    /**
     * False where kernels run on the CPU.
     */
    accelerated: boolean;
};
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
export declare function limits(): Limits;
/** Waits for all the program's work, and throws the first failure that no call has thrown yet. */
export declare function synchronize(): void;
