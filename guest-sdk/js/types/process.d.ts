/**
 * The program's arguments, without its own name.
 * @type {string[]}
 */
export declare const args: string[];
/**
 * The variables that `--env` gave, or that the function was deployed with.
 * @type {Record<string, string | undefined>}
 */
export declare const env: Record<string, string | undefined>;
/**
 * Ends a command now.
 * @param {number} [code] From 0 to 255.
 * @returns {never}
 */
export declare function exit(code?: number): never;
/**
 * Waits for a line of standard input, and returns it without its line break, or `undefined` at the end.
 * @returns {string | undefined}
 */
export declare function readLine(): string | undefined;
