import { NDArray } from "./ndarray.js";
import type { Operand, Where } from "./ndarray.js";
export type Unary = (a: Operand) => NDArray;
export type Binary = (a: Operand, b: Operand) => NDArray;
export type Combining = Binary & {
    at(a: NDArray, where: Where, value: Operand): void;
};
export declare const negative: Unary;
export declare const positive: Unary;
export declare const abs: Unary;
export declare const sign: Unary;
export declare const square: Unary;
export declare const reciprocal: Unary;
export declare const logicalNot: Unary;
export declare const invert: Unary;
export declare const bitwiseCount: Unary;
export declare const floor: Unary;
export declare const ceil: Unary;
export declare const trunc: Unary;
export declare const round: Unary;
export declare const rint: Unary;
export declare const sqrt: Unary;
export declare const cbrt: Unary;
export declare const exp: Unary;
export declare const exp2: Unary;
export declare const expm1: Unary;
export declare const log: Unary;
export declare const log2: Unary;
export declare const log10: Unary;
export declare const log1p: Unary;
export declare const sin: Unary;
export declare const cos: Unary;
export declare const tan: Unary;
export declare const arcsin: Unary;
export declare const arccos: Unary;
export declare const arctan: Unary;
export declare const sinh: Unary;
export declare const cosh: Unary;
export declare const tanh: Unary;
export declare const arcsinh: Unary;
export declare const arccosh: Unary;
export declare const arctanh: Unary;
export declare const erf: Unary;
export declare const erfc: Unary;
export declare const isnan: Unary;
export declare const isinf: Unary;
export declare const isfinite: Unary;
export declare const signbit: Unary;
export declare const add: Combining;
export declare const subtract: Combining;
export declare const multiply: Combining;
export declare const minimum: Combining;
export declare const maximum: Combining;
export declare const logicalAnd: Combining;
export declare const logicalOr: Combining;
export declare const logicalXor: Combining;
export declare const bitwiseAnd: Combining;
export declare const bitwiseOr: Combining;
export declare const bitwiseXor: Combining;
export declare const divide: Binary;
export declare const floorDivide: Binary;
export declare const remainder: Binary;
export declare const fmod: Binary;
export declare const power: Binary;
export declare const fmin: Binary;
export declare const fmax: Binary;
export declare const arctan2: Binary;
export declare const hypot: Binary;
export declare const copysign: Binary;
export declare const nextafter: Binary;
export declare const logaddexp: Binary;
export declare const gcd: Binary;
export declare const equal: Binary;
export declare const notEqual: Binary;
export declare const less: Binary;
export declare const lessEqual: Binary;
export declare const greater: Binary;
export declare const greaterEqual: Binary;
export declare const leftShift: Binary;
export declare const rightShift: Binary;
/**
 * @param {Operand} condition
 * @param {Operand} ifTrue
 * @param {Operand} ifFalse
 */
export declare const where: (condition: Operand, ifTrue: Operand, ifFalse: Operand) => NDArray;
/**
 * @param {Operand} a
 * @param {Operand} least
 * @param {Operand} most
 */
export declare const clip: (a: Operand, least: Operand, most: Operand) => NDArray;
