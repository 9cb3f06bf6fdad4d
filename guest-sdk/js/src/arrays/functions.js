// Functions of each element, with NumPy's names and results.

import { mention, strict } from "../checks.js";
import { listOf } from "./convert.js";
import { assign } from "./host.js";
import { NDArray, apply } from "./ndarray.js";

/** @import { Operand, Where } from "./ndarray.js" */

/** @typedef {(a: Operand) => NDArray} Unary */
/** @typedef {(a: Operand, b: Operand) => NDArray} Binary */

/**
 * `at(a, where, value)` combines `value` into those elements of `a`. An index that repeats counts each time.
 * @typedef {Binary & { at(a: NDArray, where: Where, value: Operand): void }} Combining
 */

/** @type {(operation: string) => Unary} */
const ofOne = (operation) => strict(operation, /** @type {Unary} */ ((a) => apply(operation, [a])));

/** @type {(operation: string) => Binary} */
const ofTwo = (operation) => strict(operation, /** @type {Binary} */ ((a, b) => apply(operation, [a, b])));

/** @type {(operation: string) => Combining} */
const combining = (operation) => {
  /** @type {Combining["at"]} */
  const at = (a, where, value) => {
    if (!(a instanceof NDArray)) throw new TypeError(`\`at\` changes an NDArray, not ${mention(a)}`);
    assign(a.raw, listOf(where), value, operation);
  };
  return Object.assign(ofTwo(operation), { at });
};

export const negative = ofOne("negative");
export const positive = ofOne("positive");
export const abs = ofOne("absolute");
export const sign = ofOne("sign");
export const square = ofOne("square");
export const reciprocal = ofOne("reciprocal");
export const logicalNot = ofOne("logical_not");
export const invert = ofOne("invert");
export const bitwiseCount = ofOne("bitwise_count");
export const floor = ofOne("floor");
export const ceil = ofOne("ceil");
export const trunc = ofOne("trunc");
export const round = ofOne("round");
export const rint = ofOne("rint");
export const sqrt = ofOne("sqrt");
export const cbrt = ofOne("cbrt");
export const exp = ofOne("exp");
export const exp2 = ofOne("exp2");
export const expm1 = ofOne("expm1");
export const log = ofOne("log");
export const log2 = ofOne("log2");
export const log10 = ofOne("log10");
export const log1p = ofOne("log1p");
export const sin = ofOne("sin");
export const cos = ofOne("cos");
export const tan = ofOne("tan");
export const arcsin = ofOne("arcsin");
export const arccos = ofOne("arccos");
export const arctan = ofOne("arctan");
export const sinh = ofOne("sinh");
export const cosh = ofOne("cosh");
export const tanh = ofOne("tanh");
export const arcsinh = ofOne("arcsinh");
export const arccosh = ofOne("arccosh");
export const arctanh = ofOne("arctanh");
export const erf = ofOne("erf");
export const erfc = ofOne("erfc");
export const isnan = ofOne("isnan");
export const isinf = ofOne("isinf");
export const isfinite = ofOne("isfinite");
export const signbit = ofOne("signbit");

export const add = combining("add");
export const subtract = combining("subtract");
export const multiply = combining("multiply");
export const minimum = combining("minimum");
export const maximum = combining("maximum");
export const logicalAnd = combining("logical_and");
export const logicalOr = combining("logical_or");
export const logicalXor = combining("logical_xor");
export const bitwiseAnd = combining("bitwise_and");
export const bitwiseOr = combining("bitwise_or");
export const bitwiseXor = combining("bitwise_xor");

export const divide = ofTwo("divide");
export const floorDivide = ofTwo("floor_divide");
export const remainder = ofTwo("remainder");
export const fmod = ofTwo("fmod");
export const power = ofTwo("power");
export const fmin = ofTwo("fmin");
export const fmax = ofTwo("fmax");
export const arctan2 = ofTwo("arctan2");
export const hypot = ofTwo("hypot");
export const copysign = ofTwo("copysign");
export const nextafter = ofTwo("nextafter");
export const logaddexp = ofTwo("logaddexp");
export const gcd = ofTwo("gcd");
export const equal = ofTwo("equal");
export const notEqual = ofTwo("not_equal");
export const less = ofTwo("less");
export const lessEqual = ofTwo("less_equal");
export const greater = ofTwo("greater");
export const greaterEqual = ofTwo("greater_equal");
export const leftShift = ofTwo("left_shift");
export const rightShift = ofTwo("right_shift");

/**
 * @param {Operand} condition
 * @param {Operand} ifTrue
 * @param {Operand} ifFalse
 */
export const where = (condition, ifTrue, ifFalse) => apply("where", [condition, ifTrue, ifFalse]);

/**
 * @param {Operand} a
 * @param {Operand} least
 * @param {Operand} most
 */
export const clip = (a, least, most) => apply("clip", [a, least, most]);
