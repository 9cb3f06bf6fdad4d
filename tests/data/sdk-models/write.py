"""Writes the models that the SDKs' tests run, which are small enough to check by hand. It needs `onnx`."""

from pathlib import Path

import onnx
import onnx.parser

LOOKUP = """
<ir_version: 8, opset_import: ["" : 17]>
lookup (int64[n] ids, float gain, int32[n] counts) => (float[n, 2] rows, int32[1] total)
<float[3, 2] table = {1, 2, 3, 4, 5, 6}>
{
    picked = Gather(table, ids)
    rows = Mul(picked, gain)
    total = ReduceSum(counts)
}
"""

UNKNOWN = """
<ir_version: 8, opset_import: ["" : 17, "com.example" : 1]>
unknown (float[2] x) => (float[2] z)
{
    y = com.example.Twist(x)
    z = com.example.Fold(y)
}
"""

for name, text in [("lookup", LOOKUP), ("unknown", UNKNOWN)]:
    onnx.save(onnx.parser.parse_model(text), Path(__file__).with_name(f"{name}.onnx"))
