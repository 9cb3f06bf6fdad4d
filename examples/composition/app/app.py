"""Makes a million samples on the device, and has a Rust component count them there. Only the counts leave it.

cargo build --release --target wasm32-wasip2 -p composition
warpbox run --stats stats.json "$(warpbox build examples/composition/app)"
"""

import warpbox.numpy as np
from warpbox import Buffer
from wit_world.imports import histogram

SAMPLES = 1_000_000
BINS = 8

wave = np.sin((np.arange(SAMPLES) + 0.5) * (2 * np.pi / SAMPLES)).astype(np.float32)
counts = Buffer.from_raw(histogram.count(wave.tobuffer().raw, -1.0, 1.0, BINS), "uint32")
for place, count in enumerate(counts):
    print(f"{2 * place / BINS - 1:+.2f} {count:6} {'#' * (count // 5000)}")
