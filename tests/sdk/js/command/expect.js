import { arrays as np } from "warpbox";

const text = (value) =>
  JSON.stringify(value, (_, it) => {
    if (it instanceof Object.getPrototypeOf(Int8Array)) return [it.constructor.name, ...it];
    return typeof it === "bigint" || (typeof it === "number" && !Number.isFinite(it)) ? `#${it}` : it;
  });

export function same(actual, expected) {
  if (text(actual) !== text(expected)) throw new Error(`${text(actual)} is not ${text(expected)}`);
}

/** `kind` is an error's class or code. */
export function throws(action, kind, words = "") {
  try {
    action();
  } catch (error) {
    const isKind = typeof kind === "string" ? error.code === kind : error instanceof kind;
    if (isKind && error.message.includes(words)) return error;
    throw new Error(`it should be ${kind.name ?? kind} with "${words}"`, { cause: error });
  }
  throw new Error("nothing was thrown");
}

/** Sets the i-th element to i mod 251. */
export function pattern(values) {
  values.set([...Array(251).keys()]);
  for (let filled = 251; filled < values.length; filled *= 2) values.copyWithin(filled, 0, filled);
  return values;
}

/** For results that are rounded. `expected` has the elements in row-major order. */
export function near(array, expected) {
  const actual = [...array.read()];
  const agrees = (it, index) => Math.abs(it - expected[index]) < 1e-12 || Object.is(it, expected[index]);
  if (actual.length !== expected.length || !actual.every(agrees)) same(actual, expected);
}

/** `expected` has the array's elements in row-major order. */
export const holds = (array, expected) => same(array.reshape(-1), expected);

/** The integers from 0, in this shape. */
export function counting(...shape) {
  const size = shape.reduce((product, length) => product * length);
  return np.arange(0, size, 1, "int32").reshape(shape);
}
