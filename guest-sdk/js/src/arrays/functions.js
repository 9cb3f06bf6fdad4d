// Functions of each element, with NumPy's names and results.

import { strict } from "../checks.js";
import { binary, unary } from "./ndarray.js";

/** @import { NDArray, Operand } from "./ndarray.js" */

/** @typedef {(a: Operand) => NDArray} Unary */
/** @typedef {(a: Operand, b: Operand) => NDArray} Binary */

/** @type {(operation: import("warpbox:gpu/arrays@0.1.0").UnaryOperation) => Unary} */
const ofOne = (operation) => strict(operation, (/** @type {Operand} */ a) => unary(operation, a));

/** @type {(operation: import("warpbox:gpu/arrays@0.1.0").BinaryOperation) => Binary} */
const ofTwo = (operation) => strict(operation, /** @type {Binary} */ ((a, b) => binary(operation, a, b)));

export const negative = ofOne("negative");
export const positive = ofOne("positive");
export const abs = ofOne("absolute");
export const sign = ofOne("sign");
export const square = ofOne("square");
export const reciprocal = ofOne("reciprocal");
export const logicalNot = ofOne("logical-not");
export const invert = ofOne("invert");
export const floor = ofOne("floor");
export const ceil = ofOne("ceil");
export const trunc = ofOne("trunc");
export const round = ofOne("round");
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
export const erf = ofOne("erf");
export const erfc = ofOne("erfc");
export const isnan = ofOne("isnan");
export const isinf = ofOne("isinf");
export const isfinite = ofOne("isfinite");
export const signbit = ofOne("signbit");

export const add = ofTwo("add");
export const subtract = ofTwo("subtract");
export const multiply = ofTwo("multiply");
export const divide = ofTwo("divide");
export const floorDivide = ofTwo("floor-divide");
export const remainder = ofTwo("remainder");
export const fmod = ofTwo("fmod");
export const power = ofTwo("power");
export const minimum = ofTwo("minimum");
export const maximum = ofTwo("maximum");
export const arctan2 = ofTwo("arctan2");
export const hypot = ofTwo("hypot");
export const copysign = ofTwo("copysign");
export const equal = ofTwo("equal");
export const notEqual = ofTwo("not-equal");
export const less = ofTwo("less");
export const lessEqual = ofTwo("less-equal");
export const greater = ofTwo("greater");
export const greaterEqual = ofTwo("greater-equal");
export const logicalAnd = ofTwo("logical-and");
export const logicalOr = ofTwo("logical-or");
export const logicalXor = ofTwo("logical-xor");
export const bitwiseAnd = ofTwo("bitwise-and");
export const bitwiseOr = ofTwo("bitwise-or");
export const bitwiseXor = ofTwo("bitwise-xor");
export const leftShift = ofTwo("left-shift");
export const rightShift = ofTwo("right-shift");
