/**
 * @typedef {"invalid-argument" | "not-found" | "compile-failed" | "kernel-rejected" | "kernel-fault"
 *   | "timed-out" | "quota-exceeded" | "out-of-memory" | "device-lost" | "unsupported" | "access-denied"
 *   | "cancelled" | "other"} ErrorCode
 */

/** Why the host refused a call, or why the work that it waited for failed. */
export class GpuError extends Error {
  /**
   * @param {ErrorCode} code
   * @param {string} message
   * @param {Record<string, string>} [details]
   */
  constructor(code, message, details = {}) {
    super(message);
    /** @readonly */
    this.code = code;
    /**
     * Facts such as `kernel`, `argument` and `offset`.
     * @readonly
     * @type {Readonly<Record<string, string | undefined>>}
     */
    this.details = details;
  }

  static {
    this.prototype.name = "GpuError";
  }
}
