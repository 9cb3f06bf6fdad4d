"""The baseline for examples/embeddings: the same network in PyTorch, eager and in f32.

It times one text, from its token ids on the host to its embedding on the host, and prints JSON.
"""

import argparse
import json
import statistics
import time
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import load_file

WIDTH, HEADS, LAYERS = 384, 12, 6


def embed(weights: dict[str, torch.Tensor], ids: torch.Tensor) -> torch.Tensor:
    def dense(x: torch.Tensor, name: str) -> torch.Tensor:
        return F.linear(x, weights[name + ".weight"], weights[name + ".bias"])

    def norm(x: torch.Tensor, name: str) -> torch.Tensor:
        gain, bias = weights[name + ".LayerNorm.weight"], weights[name + ".LayerNorm.bias"]
        return F.layer_norm(x, (WIDTH,), gain, bias, 1e-12)

    x = F.embedding(ids, weights["embeddings.word_embeddings.weight"])
    x = x + weights["embeddings.token_type_embeddings.weight"][0]
    x = norm(x + weights["embeddings.position_embeddings.weight"][: len(ids)], "embeddings")
    for index in range(LAYERS):
        layer = f"encoder.layer.{index}."
        query, key, value = (
            dense(x, layer + "attention.self." + name).view(1, -1, HEADS, WIDTH // HEADS).transpose(1, 2)
            for name in ("query", "key", "value")
        )
        mixed = F.scaled_dot_product_attention(query, key, value).transpose(1, 2).reshape(-1, WIDTH)
        x = norm(x + dense(mixed, layer + "attention.output.dense"), layer + "attention.output")
        wide = F.gelu(dense(x, layer + "intermediate.dense"))
        x = norm(x + dense(wide, layer + "output.dense"), layer + "output")
    return F.normalize(x.mean(0), dim=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="the folder with model.safetensors")
    parser.add_argument("answer", type=Path, help="the function's answer, for its tokens and to check it")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--rounds", type=int, default=1000)
    args = parser.parse_args()

    torch.set_float32_matmul_precision("highest")
    weights = load_file(args.model / "model.safetensors", device=args.device)
    answer = json.loads(args.answer.read_text())
    tokens, theirs = answer["tokens"][0], torch.tensor(answer["embeddings"][0])

    times = []
    warm_up = args.rounds // 10
    with torch.inference_mode():
        for _ in range(warm_up + args.rounds):
            start = time.perf_counter()
            ours = embed(weights, torch.tensor(tokens, device=args.device)).cpu()
            times.append((time.perf_counter() - start) * 1000)

    cosine = F.cosine_similarity(ours.double(), theirs.double(), dim=0).item()
    quartiles = [round(ms, 3) for ms in statistics.quantiles(times[warm_up:])]
    report = {"torch": torch.__version__, "tokens": len(tokens), "quartiles_ms": quartiles, "cosine": cosine}
    print(json.dumps(report))
    if not cosine >= 0.9999:
        raise SystemExit("the function's embedding differs from PyTorch's")


if __name__ == "__main__":
    main()
