"""Writes a network of the real shapes, with seeded weights, as DIR/NAME.onnx. Its batch and its length are free.

usage: export.py (minilm | bert | resnet) DIR

It needs PyTorch and onnx, and transformers or torchvision. MiniLM is in float32, and the others are in float16.
"""

import sys
import warnings
from pathlib import Path

import torch

TEXT_INPUTS = ["input_ids", "attention_mask", "token_type_ids"]
VOCABULARY = 30522


class Encoder(torch.nn.Module):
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


def export(name: str, folder: Path) -> None:
    is_text = name != "resnet"
    example = inputs(name, 2, 8 if is_text else 224)
    output = "last_hidden_state" if is_text else "logits"
    free_axes = {0: "batch", 1: "length"} if is_text else {0: "batch"}
    device = "cuda" if torch.cuda.is_available() else "cpu"
    folder.mkdir(parents=True, exist_ok=True)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            network(name).to(device),
            tuple(tensor.to(device) for tensor in example.values()),
            folder / f"{name}.onnx",
            input_names=list(example),
            output_names=[output],
            dynamic_axes=dict.fromkeys([*example, output], free_axes),
            opset_version=17,
            dynamo=False,
        )


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    export(sys.argv[1], Path(sys.argv[2]))
