"""Writes what `warpbox-bench` needs to serve MiniLM: the model, 64 texts, PyTorch's answers and PyTorch's time.

usage: served.py DIR

It needs all that export.py does.
"""

import json
import statistics
import sys
from pathlib import Path

import baseline
import export

TEXTS = 64
TOKENS = 32
REPLAYS = 20


def main(folder: Path) -> None:
    export.export("minilm", folder)
    texts = export.inputs("minilm", TEXTS, TOKENS)
    replay = baseline.model("minilm", texts)
    answers = replay()
    # Replays follow each other with no wait, and their inputs and outputs stay on the GPU.
    seconds = statistics.median(baseline.seconds(replay, calls=REPLAYS, waits=1) / REPLAYS for _ in range(15))
    (folder / "answers.bin").write_bytes(answers.cpu().numpy().tobytes())
    last_bias = export.network("minilm").state_dict()["bert.encoder.layer.5.output.LayerNorm.bias"]
    description = {
        "inputs": {name: tensor.tolist() for name, tensor in texts.items()},
        "last_bias": last_bias.tolist(),
        "baseline_seconds": seconds,
    }
    (folder / "served.json").write_text(json.dumps(description))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
