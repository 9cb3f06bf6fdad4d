"""The networks in PyTorch, each replayed as a CUDA graph, with no TF32.

usage: baseline.py (minilm | bert | resnet) BATCH LENGTH

It prints the milliseconds of a call and a wait. `networks.py` uses it as a module.
"""

import copy
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
from export import inputs, network

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
TABLE_LENGTH = 1_000_003
"""A Llama's weights repeat a table of seeded numbers, which spares writing gigabytes to a file. This is a prime."""

Call = Callable[[], torch.Tensor]

torch.set_grad_enabled(False)
torch.backends.cuda.matmul.allow_tf32 = False
torch.backends.cudnn.allow_tf32 = False
torch.backends.cudnn.benchmark = True


def wait() -> None:
    if DEVICE == "cuda":
        torch.cuda.synchronize()


def as_graph(call: Call) -> Call:
    if DEVICE != "cuda":
        return call
    # Libraries choose their kernels in the first calls, which a graph cannot record.
    stream = torch.cuda.Stream()
    wait()
    with torch.cuda.stream(stream):
        for _ in range(3):
            call()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        result = call()

    # The graph reads tensors that only `call` keeps alive.
    def replay(_kept: Call = call) -> torch.Tensor:
        graph.replay()
        return result

    return replay


def model(name: str, given: dict[str, torch.Tensor]) -> Call:
    module = network(name).to(DEVICE)
    tensors = [tensor.to(DEVICE) for tensor in given.values()]
    if name == "resnet":
        module = module.to(memory_format=torch.channels_last)
        tensors = [tensor.to(memory_format=torch.channels_last) for tensor in tensors]
    return as_graph(lambda: module(*tensors))


def llama(config: dict[str, Any], table: torch.Tensor, tokens: torch.Tensor) -> tuple[Call, dict[str, Any]]:
    """The step for the last token, and each weight's shape with its start in the table."""
    from transformers import AutoModelForCausalLM, LlamaConfig

    with torch.device(DEVICE):
        module = AutoModelForCausalLM.from_config(LlamaConfig(**config), dtype=table.dtype).eval()
    table = table.to(DEVICE)
    weights = {}
    start = 0
    for name, weight in module.named_parameters():
        weights[name] = (weight.shape, start)
        taken = table[(start + torch.arange(weight.numel(), device=DEVICE)) % len(table)].view(weight.shape)
        weight.copy_(taken + 1 if weight.dim() == 1 else taken)
        start += weight.numel()
    ids = tokens[None].to(DEVICE)
    read = module(ids[:, :-1]).past_key_values

    def step() -> torch.Tensor:
        # A step replaces each layer's keys and values, and the next must start from the same ones.
        cache = copy.copy(read)
        cache.layers = [copy.copy(layer) for layer in read.layers]
        return module(ids[:, -1:], past_key_values=cache).logits

    return as_graph(step), weights


def seconds(call: Call, calls: int, waits: int) -> float:
    """Of making so many calls and waiting, so many times over."""
    wait()
    start = time.perf_counter()
    for _ in range(waits):
        for _ in range(calls):
            call()
        wait()
    return time.perf_counter() - start


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    replayed = model(sys.argv[1], inputs(sys.argv[1], int(sys.argv[2]), int(sys.argv[3])))
    print(f"{1000 * statistics.median(seconds(replayed, 1, 1) for _ in range(100)):.4g}")
