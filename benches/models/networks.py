"""Whole networks from a Python guest, with their data on the device, against PyTorch. Every result is checked.

usage: networks.py WARPBOX DEVICE GUEST.wasm DIR [JOB...]

Models that DIR lacks are exported there. `../python` must be on PYTHONPATH. The CPU device gets small inputs.
"""

import json
import math
import statistics
import sys
from pathlib import Path
from typing import Any

import baseline
import export
import torch
from safetensors.torch import save_file
from timing import ON_GPU, Ask, cell, guest, heading, race, row, settle

# Each model's name, batch and length.
MODELS = {
    "minilm": ("minilm", 1, 32),
    "minilm-64": ("minilm", 64, 32),
    "bert": ("bert", 32, 128),
    "resnet": ("resnet", 1, 224),
    "resnet-32": ("resnet", 32, 224),
}
# The shapes of SmolLM2.
LLAMA_SIZES = [
    "hidden_size",
    "intermediate_size",
    "num_hidden_layers",
    "num_attention_heads",
    "num_key_value_heads",
]
LLAMAS = {"llama-135m": (576, 1536, 30, 9, 3), "llama-1.7b": (2048, 8192, 24, 32, 32)}
LLAMA_CONFIG = {
    "vocab_size": 49152,
    "rms_norm_eps": 1e-5,
    "rope_theta": 100_000.0,
    "tie_word_embeddings": True,
}
PROMPT_LENGTH = 128 if ON_GPU else 3

CALLS = 20 if ON_GPU else 1
TOLERANCES = {torch.float32: 1e-5, torch.float16: 1e-2, torch.bfloat16: 1e-1}
"""The norm of the two sides' difference, as a share of the result's. Each rounds in places of its own."""


def load_model(ask: Ask, folder: Path, name: str, batch: int, length: int) -> baseline.Call:
    if not (folder / f"{name}.onnx").exists():
        export.export(name, folder)
    inputs = export.inputs(name, batch, length) if ON_GPU else export.inputs(name, min(batch, 2), length // 8)
    save_file(inputs, folder / "inputs.safetensors")
    ask(f"model {name}")
    return baseline.model(name, inputs)


def load_llama(ask: Ask, folder: Path, *sizes: int) -> baseline.Call:
    config: dict[str, Any] = LLAMA_CONFIG | dict(zip(LLAMA_SIZES, sizes))
    if not ON_GPU:
        config |= {"vocab_size": 512, "num_hidden_layers": 2}
    torch.manual_seed(0)
    table = (0.02 * torch.randn(baseline.TABLE_LENGTH)).bfloat16()
    tokens = torch.randint(config["vocab_size"], (PROMPT_LENGTH + 1,))
    step, weights = baseline.llama(config, table, tokens)
    save_file({"table": table, "tokens": tokens}, folder / "inputs.safetensors")
    (folder / "llama.json").write_text(json.dumps({"config": config, "weights": weights}))
    ask("llama")
    return step


def measure(ask: Ask, folder: Path, job: str) -> bool:
    """Prints its row, and gives whether the results agree."""
    peer = load_model(ask, folder, *MODELS[job]) if job in MODELS else load_llama(ask, folder, *LLAMAS[job])

    def ours(calls: int = 1, waits: int = CALLS) -> float:
        return float(ask(f"run {calls} {waits}")[0]) / CALLS

    def theirs(calls: int = 1, waits: int = CALLS) -> float:
        return baseline.seconds(peer, calls, waits) / CALLS

    # A network has dozens of kernels, whose lean variants are compiled one after another.
    history = [math.inf, math.inf, math.inf]
    while history[-1] <= 0.98 * history[-3]:
        settle(ours)
        history.append(min(ours() for _ in range(3)))
    times = race(ours, theirs, lambda: ours(CALLS, 1), lambda: theirs(CALLS, 1))
    ask("save")
    got = torch.frombuffer(bytearray((folder / "result.bin").read_bytes()), dtype=torch.float32)
    wanted = peer().flatten().cpu()
    error = float((got - wanted.float()).norm() / wanted.float().norm())
    cells = []
    for own, other in (times[:2], times[2:]):
        cells += [cell(own), cell(other), f"{statistics.median(own) / statistics.median(other):.2f}×"]
    agrees = error <= TOLERANCES[wanted.dtype]
    row(job, *cells, f"{error:.1e}" + ("" if agrees else ", which is wrong"))
    return agrees


def main(component: str, folder: str, *jobs: str) -> None:
    Path(folder).mkdir(parents=True, exist_ok=True)
    heading(
        "Job",
        "Warpbox, ms a call and a wait",
        "PyTorch",
        "Time",
        f"{CALLS} in a row",
        "PyTorch",
        "Time",
        "Difference",
    )
    all_agree = True
    for job in jobs or [*MODELS, *LLAMAS]:
        with guest("--dir", f"{folder}::.", component) as ask:
            all_agree &= measure(ask, Path(folder), job)
    sys.exit(not all_agree)


if __name__ == "__main__":
    main(*sys.argv[3:])
