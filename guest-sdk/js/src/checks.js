// The bindings wrap a number that does not fit, so each is checked before it reaches them.

/**
 * A value, briefly, for a message.
 * @param {unknown} value
 */
export function mention(value) {
  if (typeof value === "string") return JSON.stringify(value.slice(0, 40));
  if (typeof value === "bigint") return `${value}n`;
  if (typeof value === "function") return "a function";
  if (typeof value !== "object" || value === null) return String(value);
  return `an object (${value.constructor?.name ?? "with no class"})`;
}

/**
 * @param {string} what
 * @param {unknown} value
 * @returns {number}
 */
export function whole(what, value, least = 0, most = Number.MAX_SAFE_INTEGER) {
  if (typeof value !== "number") throw new TypeError(`${what} must be a number, not ${mention(value)}`);
  if (Number.isInteger(value) && value >= least && value <= most) return value;
  throw new RangeError(`${what} must be a whole number from ${least} to ${most}, not ${value}`);
}

/**
 * @param {string} what
 * @param {unknown} value
 */
export const signed = (what, value) => whole(what, value, Number.MIN_SAFE_INTEGER);

/**
 * @param {string} what
 * @param {unknown} value
 */
export const uint32 = (what, value) => whole(what, value, 0, 0xffff_ffff);

/**
 * @param {string} what
 * @param {unknown} value
 */
export function real(what, value) {
  if (typeof value === "number") return value;
  throw new TypeError(`${what} must be a number, not ${mention(value)}`);
}

/**
 * @template T
 * @param {string} what
 * @param {unknown} name
 * @param {Readonly<Record<string, T>>} choices
 * @returns {T}
 */
export function choice(what, name, choices) {
  if (typeof name === "string" && Object.hasOwn(choices, name)) return choices[name];
  throw new TypeError(`${what} must be one of ${Object.keys(choices).join(", ")}, not ${mention(name)}`);
}

/**
 * Refuses a misspelt option, which would else be ignored.
 * @param {string} what
 * @param {unknown} options
 * @param {readonly string[]} known
 */
export function onlyKeys(what, options, known) {
  if (typeof options !== "object" || options === null) {
    throw new TypeError(`${what} must be an object with ${known.join(", ")}, not ${mention(options)}`);
  }
  for (const key in options) {
    if (!known.includes(key))
      throw new TypeError(`${what} can have ${known.join(", ")}, but not ${mention(key)}`);
  }
}

/**
 * Refuses more arguments, such as NumPy's function of that name takes, which would else be ignored. An array's
 * `map` and `reduce` may add their index and array.
 * @template {(...args: any[]) => unknown} F
 * @param {string} name
 * @param {F} action It has no default parameters.
 * @returns {F}
 */
export function strict(name, action) {
  const most = action.length;
  /** @type {(this: unknown, ...args: unknown[]) => unknown} */
  const checked = function (...args) {
    if (args.length <= most || (args.length === most + 2 && Array.isArray(args[most + 1]))) {
      return action.apply(this, args);
    }
    throw new TypeError(`\`${name}\` was given ${args.length} arguments, and takes at most ${most}`);
  };
  return /** @type {F} */ (checked);
}

/**
 * @param {unknown} value
 * @returns {value is Record<string, unknown>}
 */
export function isPlainObject(value) {
  if (typeof value !== "object" || value === null) return false;
  const prototype = Object.getPrototypeOf(value);
  return prototype === Object.prototype || prototype === null;
}
