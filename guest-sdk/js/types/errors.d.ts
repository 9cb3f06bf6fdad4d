/**
 * @typedef {"invalid-argument" | "not-found" | "compile-failed" | "kernel-rejected" | "kernel-fault"
 *   | "timed-out" | "quota-exceeded" | "out-of-memory" | "device-lost" | "unsupported" | "access-denied"
 *   | "cancelled" | "other"} ErrorCode
 */
export type ErrorCode = "invalid-argument" | "not-found" | "compile-failed" | "kernel-rejected" | "kernel-fault" | "timed-out" | "quota-exceeded" | "out-of-memory" | "device-lost" | "unsupported" | "access-denied" | "cancelled" | "other";
/** Why the host refused a call, or why the work that it waited for failed. */
export declare class GpuError extends Error {
    /** @readonly */
    code: ErrorCode;
    /**
     * Facts such as `kernel`, `argument` and `offset`.
     * @readonly
     * @type {Readonly<Record<string, string | undefined>>}
     */
    details: Readonly<Record<string, string | undefined>>;
    /**
     * @param {ErrorCode} code
     * @param {string} message
     * @param {Record<string, string>} [details]
     */
    constructor(code: ErrorCode, message: string, details?: Record<string, string>);
}
