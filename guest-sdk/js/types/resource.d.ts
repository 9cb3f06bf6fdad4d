/**
 * Something of the host's. It is released by `dispose()`, `using` or `scope`; by garbage collection, but
 * only after the task that made it is over; or else when the program or the request ends.
 */
export declare class Resource {
    #private;
    get disposed(): boolean;
    /** Never waits. Queued work, views and arrays that were made from this are not harmed. */
    dispose(): void;
    [Symbol.dispose](): void;
    /**
     * Lets this outlive the `scope` that it was made in.
     * @returns {this}
     */
    keep(): this;
}
/**
 * Runs `action`, and then disposes of the buffers and arrays that it made, but for those that it returns
 * (alone, or in arrays and plain objects) and those that it has called `keep()` on.
 * @template T
 * @param {() => T} action Not an async function.
 * @returns {T}
 */
export declare function scope<T>(action: () => T): T;
