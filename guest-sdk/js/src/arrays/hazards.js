// The operations on integers that NumPy's rules answer otherwise than JavaScript's numbers and BigInts would.
// Arithmetic on `int64` is not among them, since the host watches that itself.

import { elementOfCode, isInteger } from "./dtypes.js";

/** @import { Applied } from "./observer.js" */

/**
 * - `arithmetic` wraps, and gives 0 for a division by zero.
 * - `bitwise` works in fewer than JavaScript's 32 bits.
 * - `cast` takes a real that may be out of range.
 * - `short` gives `float16` or `float32` for an integer of 8 or 16 bits, where `Math` gives a double.
 * @typedef {"arithmetic" | "bitwise" | "cast" | "short"} Hazard
 */

const ARITHMETIC = new Set([
  ...["add", "subtract", "multiply", "negative", "absolute", "square", "power", "reciprocal"],
  ...["floor_divide", "remainder", "fmod", "diff", "sum", "prod", "cumsum", "cumprod"],
  ...["matmul", "einsum", "convolve", "correlate", "conv"],
]);

const BITWISE = new Set(["invert", "left_shift"]);

const REAL_VALUED = new Set([
  ...["rint", "sqrt", "cbrt", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "erf", "erfc"],
  ...[
    "sin",
    "cos",
    "tan",
    "arcsin",
    "arccos",
    "arctan",
    "sinh",
    "cosh",
    "tanh",
    "arcsinh",
    "arccosh",
    "arctanh",
  ],
  ...["arctan2", "hypot", "copysign", "nextafter", "logaddexp", "softmax", "gelu"],
]);

/**
 * @param {Applied} applied
 * @returns {Hazard | undefined}
 */
export function hazardOf({ operation, operands, result }) {
  const element = () => elementOfCode(result.element());
  const takesReals = () =>
    operands.some((it) => it.tag === "array" && elementOfCode(it.val.element()).kind === "real");
  if (ARITHMETIC.has(operation) || BITWISE.has(operation)) {
    const { dtype, kind } = element();
    if (kind === "real" || dtype === "int64") return undefined;
    // NumPy's `true + true` is `true`, so booleans count in arithmetic.
    if (ARITHMETIC.has(operation)) return "arithmetic";
    return kind === "bool" ? undefined : "bitwise";
  }
  // A cast between integers wraps just as a store to a typed array does.
  if (operation === "astype" && isInteger(element()) && takesReals()) return "cast";
  if (REAL_VALUED.has(operation) && !takesReals() && element().dtype !== "float64") return "short";
  return undefined;
}
