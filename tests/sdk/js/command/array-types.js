// The types of elements, and the functions of each element.

import { Buffer, arrays as np } from "warpbox";
import { near, same, throws } from "./expect.js";

export function arrayTypes() {
  const samples = {
    int8: Int8Array.of(-128, 127),
    uint8: Uint8Array.of(0, 255),
    int16: Int16Array.of(-32768, 1),
    uint16: Uint16Array.of(0, 65535),
    int32: Int32Array.of(-(2 ** 31), 1),
    uint32: Uint32Array.of(0, 2 ** 32 - 1),
    int64: BigInt64Array.of(-(2n ** 63n), 1n),
    uint64: BigUint64Array.of(0n, 2n ** 64n - 1n),
    float16: Float16Array.of(-0.1, 65504),
    float32: Float32Array.of(-0.1, 1e38),
    float64: Float64Array.of(-0.1, 1e308),
  };
  for (const [dtype, values] of Object.entries(samples)) {
    const a = np.array(values);
    same([a.dtype, np.flip(a).read(), a.eq(values[1])], [dtype, values.toReversed(), [false, true]]);
    same(np.array([...values], dtype).read(), values);
  }
  const short = np.array([1.5, 257], "bfloat16");
  same([short.read(), short.toBuffer().read()], [Float32Array.of(1.5, 256), Uint16Array.of(0x3fc0, 0x4380)]);
  same(np.array(short.toBuffer(), "bfloat16").add(1), [2.5, 256]);
  same(np.array(Buffer.from([2, 0], Uint8Array), "bool"), [true, false]);
  same(np.array(BigInt64Array.of(3n), "float32").read(), Float32Array.of(3));
  same(np.array([1], "float32").view("uint32"), [0x3f80_0000]);

  // A 64-bit integer is a number wherever one holds it.
  same(np.arange(0, 100_000, 1, "int32").sum().item(), 4_999_950_000);
  same(np.array([5, 9]).argmax().item() + 1, 2);
  const large = np.array([2n ** 53n, 1n]);
  same([large.dtype, large.add(1).toArray(), large.max().item()], ["int64", [2n ** 53n + 1n, 2], 2n ** 53n]);
  same([large.sub(2 ** 40).dtype, np.ones(1, "int32").mul(2 ** 40).dtype], ["int64", "float64"]);
  same(np.full([], 2n ** 64n - 1n).dtype, "uint64");
  same(
    np
      .arange(2 ** 53 - 2, 2 ** 53, 1, "int64")
      .mul(2n)
      .read(),
    BigInt64Array.of(2n ** 54n - 4n, 2n ** 54n - 2n),
  );
  same(
    [np.linspace(0, 1, 5), np.eye(2, "int8").reshape(-1)],
    [
      [0, 0.25, 0.5, 0.75, 1],
      [1, 0, 0, 1],
    ],
  );

  throws(() => large.add(2n ** 64n), RangeError, "no integer type");
  throws(() => np.array([1n, 2.5]), TypeError, "BigInt");
  throws(() => np.array([-1], "uint64"), RangeError, "uint64 cannot hold");
  same(throws(() => np.ones(1, "uint8").add(300), "invalid-argument").details.kind, "overflow");
  throws(() => np.zeros(2, "complex64"), "unsupported", "left out");
  throws(() => np.fft.rfft(large), "unsupported", "left out");
}

export function arrayFunctions() {
  const values = [-0.75, 0.5, 2.25];
  const names = "sign ceil trunc cbrt expm1 log2 log10 log1p cos tan sinh cosh".split(" ");
  for (const name of names) near(np[name](values), values.map(Math[name]));
  for (const name of ["sin", "cos", "sinh", "cosh", "tanh"]) {
    near(np[`arc${name}`](values), values.map(Math[`a${name}`]));
  }
  near(np.exp2([-1, 3]), [0.5, 8]);
  near(np.erf(1), [0.8427007929497149]);
  near(np.erfc(1), [0.15729920705028513]);
  near(np.arctan2(1, -1), [0.75 * Math.PI]);
  near(np.logaddexp(0, 0.5), [Math.log1p(Math.exp(0.5))]);

  const odd = [NaN, -Infinity, -0];
  const pair = Int32Array.of(-7, 12);
  const cases = [
    [np.positive(pair), [-7, 12]],
    [np.negative(pair), [7, -12]],
    [np.square(pair), [49, 144]],
    [np.invert(pair), [6, -13]],
    [np.bitwiseCount(pair), [3, 2]],
    [np.reciprocal([4]), [0.25]],
    [np.round([0.5, 1.5]), [0, 2]],
    [np.rint([2.5]), [2]],
    [np.isnan(odd), [true, false, false]],
    [np.isinf(odd), [false, true, false]],
    [np.isfinite(odd), [false, false, true]],
    [np.signbit(odd.slice(1)), [true, true]],
    [np.logicalNot(odd), [false, false, true]],
    [np.fmin([NaN, 3], 2), [2, 2]],
    [np.fmax([NaN, 3], 2), [2, 3]],
    [np.copysign([2], -1), [-2]],
    [np.nextafter([1], 2), [1 + Number.EPSILON]],
  ];
  for (const [actual, expected] of cases) same(actual, expected);
  const withThree = {
    subtract: [-10, 9],
    multiply: [-21, 36],
    floorDivide: [-3, 4],
    remainder: [2, 0],
    fmod: [-1, 0],
    power: [-343, 1728],
    maximum: [3, 12],
    gcd: [1, 3],
    bitwiseAnd: [1, 0],
    bitwiseOr: [-5, 15],
    bitwiseXor: [-6, 15],
    leftShift: [-56, 96],
    rightShift: [-1, 1],
    equal: [false, false],
    notEqual: [true, true],
    less: [true, false],
    lessEqual: [true, false],
    greater: [false, true],
    greaterEqual: [false, true],
    logicalAnd: [true, true],
    logicalOr: [true, true],
    logicalXor: [false, false],
  };
  for (const [name, expected] of Object.entries(withThree)) same([name, np[name](pair, 3)], [name, expected]);
}
