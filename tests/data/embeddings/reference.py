"""Prints reference.jsonl: what sentence-transformers makes of some texts."""

import json

from sentence_transformers import SentenceTransformer

TEXTS = [
    "The quick brown fox doesn't jump over 1,024 unaffable dogs!",
    "Crème BRÛLÉE à Zürich, nai\u0308ve Ångström; İstanbul ΟΔΟΣ Straße",
    "東京タワーは高い。GPU加速 한국어",
    "I ❤️ kernels 🚀🚀 so👍much",
    "",
    "ze\u200bro\x00width\ufffd\x0b\tand\u00a0\u3000spaces\r\n«a—b» $5^2 ##ing",
    "Paris is the [MASK] of France.[SEP][mask] " + "a" * 101,
    " ".join(f"Tenant {n} launches untrusted kernels." for n in range(40)),
]

model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
for text in TEXTS:
    tokens = model.tokenizer(text, truncation=True, max_length=model.max_seq_length)["input_ids"]
    embedding = [round(value, 7) for value in model.encode(text).tolist()]
    print(json.dumps({"text": text, "tokens": tokens, "embedding": embedding}, separators=(",", ":")))
