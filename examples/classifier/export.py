"""Writes model.onnx and labels.txt, from timm's weights for ResNet-18. It needs `onnx`, and not PyTorch.

usage: python3 export.py FOLDER

The folder has timm's model.safetensors, and a config.json with ImageNet's `id2label`.
"""

import json
import sys
from pathlib import Path
from typing import Any

import onnx
from onnx import TensorProto, helper

folder = Path(sys.argv[1])
nodes: list[onnx.NodeProto] = []


def node(operator: str, *inputs: str, **attributes: Any) -> str:
    output = f"{operator}_{len(nodes)}"
    nodes.append(helper.make_node(operator, inputs, [output], **attributes))
    return output


def convolve(x: str, conv: str, norm: str, size: int, stride: int) -> str:
    x = node("Conv", x, f"{conv}.weight", strides=[stride] * 2, pads=[size // 2] * 4)
    statistics = [f"{norm}.{part}" for part in ("weight", "bias", "running_mean", "running_var")]
    return node("BatchNormalization", x, *statistics)


def block(x: str, name: str, stride: int) -> str:
    y = node("Relu", convolve(x, f"{name}.conv1", f"{name}.bn1", 3, stride))
    y = convolve(y, f"{name}.conv2", f"{name}.bn2", 3, 1)
    if stride > 1:
        x = convolve(x, f"{name}.downsample.0", f"{name}.downsample.1", 1, stride)
    return node("Relu", node("Add", y, x))


def weights(path: Path) -> list[TensorProto]:
    """A safetensors file has the length of its JSON header, the header, and then the elements."""
    file = path.read_bytes()
    start = 8 + int.from_bytes(file[:8], "little")
    tensors = []
    for name, entry in json.loads(file[8:start]).items():
        if entry.get("dtype") == "F32":
            first, end = entry["data_offsets"]
            elements = file[start + first : start + end]
            tensors.append(helper.make_tensor(name, TensorProto.FLOAT, entry["shape"], elements, raw=True))
    return tensors


x = node("Relu", convolve("pixel_values", "conv1", "bn1", 7, 2))
x = node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
for stage, stride in [(1, 1), (2, 2), (3, 2), (4, 2)]:
    x = block(x, f"layer{stage}.0", stride)
    x = block(x, f"layer{stage}.1", 1)
x = node("Flatten", node("GlobalAveragePool", x))
nodes.append(helper.make_node("Gemm", [x, "fc.weight", "fc.bias"], ["logits"], transB=1))

inputs = [helper.make_tensor_value_info("pixel_values", TensorProto.FLOAT, ["batch", 3, 224, 224])]
outputs = [helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["batch", 1000])]
graph = helper.make_graph(nodes, "resnet18", inputs, outputs, weights(folder / "model.safetensors"))
model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)])
onnx.checker.check_model(model)
onnx.save(model, folder / "model.onnx")

labels = json.loads((folder / "config.json").read_bytes())["id2label"]
(folder / "labels.txt").write_text("".join(labels[str(number)] + "\n" for number in range(1000)), "utf-8")
