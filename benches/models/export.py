"""Writes a network of the real shapes, with seeded weights, as DIR/NAME.onnx. Its batch and its length are free.

usage: export.py (minilm | bert | resnet) DIR

It needs PyTorch and onnx, and transformers or torchvision. MiniLM is in float32, and the others are in float16.
"""

import sys
import warnings
from pathlib import Path

import onnx
import torch

TEXT_INPUTS = ["input_ids", "attention_mask", "token_type_ids"]
VOCABULARY = 30522


class Encoder(torch.nn.Module):  # type: ignore[misc]
    """A BERT that takes its inputs in order, and gives only its last hidden state."""

    def __init__(self, **sizes: int) -> None:
        from transformers import BertConfig, BertModel

        super().__init__()
        self.bert = BertModel(BertConfig(vocab_size=VOCABULARY, **sizes), add_pooling_layer=False)

    def forward(self, ids: torch.Tensor, mask: torch.Tensor, types: torch.Tensor) -> torch.Tensor:
        return self.bert(input_ids=ids, attention_mask=mask, token_type_ids=types).last_hidden_state


def resnet() -> torch.nn.Module:
    from torchvision.models import resnet50

    model = resnet50()
    # With no statistics from training, each block would double the variance of its input.
    for name, weight in model.named_parameters():
        if name.endswith("bn3.weight"):
            weight.data.fill_(0.25)
    return model


def network(name: str) -> torch.nn.Module:
    torch.manual_seed(0)
    match name:
        case "minilm":
            model: torch.nn.Module = Encoder(hidden_size=384, num_hidden_layers=6, intermediate_size=1536)
        case "bert":
            model = Encoder()
        case "resnet":
            model = resnet()
        case _:
            sys.exit(__doc__)
    # Biases start as zeros and scales as ones, which an exporter would merge or leave out.
    for weight in model.parameters():
        if weight.dim() == 1:
            weight.data += 0.05 * torch.randn_like(weight)
    return model.eval().to(torch.float32 if name == "minilm" else torch.float16)


def inputs(name: str, batch: int, length: int) -> dict[str, torch.Tensor]:
    """An image is `length` pixels square. Every other text ends in padding."""
    generator = torch.Generator().manual_seed(1)
    if name == "resnet":
        return {"images": torch.randn(batch, 3, length, length, generator=generator).half()}
    ids = torch.randint(VOCABULARY, (batch, length), generator=generator)
    mask = torch.ones_like(ids)
    mask[1::2, 3 * length // 4 :] = 0
    return dict(zip(TEXT_INPUTS, [ids, mask, torch.zeros_like(ids)]))


def halve(model: onnx.ModelProto) -> None:
    """Puts float16 wherever it has float32. Given a module in float16, the exporter turns much of it into float32."""
    graph = model.graph
    attributes = [attribute for node in graph.node for attribute in node.attribute]
    for tensor in [*graph.initializer, *(attribute.t for attribute in attributes)]:
        if tensor.data_type == onnx.TensorProto.FLOAT:
            halved = onnx.numpy_helper.to_array(tensor).astype("float16")
            tensor.CopyFrom(onnx.numpy_helper.from_array(halved, tensor.name))
    for attribute in attributes:
        if attribute.name == "to" and attribute.i == onnx.TensorProto.FLOAT:
            attribute.i = onnx.TensorProto.FLOAT16
    for port in [*graph.input, *graph.output, *graph.value_info]:
        if port.type.tensor_type.elem_type == onnx.TensorProto.FLOAT:
            port.type.tensor_type.elem_type = onnx.TensorProto.FLOAT16


def export(name: str, folder: Path) -> None:
    is_text = name != "resnet"
    example = inputs(name, 2, 8 if is_text else 224)
    output = "last_hidden_state" if is_text else "logits"
    free_axes = {0: "batch", 1: "length"} if is_text else {0: "batch"}
    path = folder / f"{name}.onnx"
    folder.mkdir(parents=True, exist_ok=True)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            network(name).float(),
            tuple(tensor.float() if tensor.is_floating_point() else tensor for tensor in example.values()),
            path,
            input_names=list(example),
            output_names=[output],
            dynamic_axes=dict.fromkeys([*example, output], free_axes),
            opset_version=17,
            dynamo=False,
        )
        if name != "minilm":
            model = onnx.load(path)
            halve(model)
            onnx.save(model, path)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    export(sys.argv[1], Path(sys.argv[2]))
