"""Writes a tiny seeded model, and what transformers makes of it and of SmolLM2. See the README."""

import json
import sys
from pathlib import Path
from typing import Any

import torch
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

HERE = Path(__file__).parent
TEXTS = [
    "The quick brown fox doesn't jump; we'll see, they've SAID'S 1,024 times!",
    "Crème BRÛLÉE à Zürich, nai\u0308ve ΟΔΟΣ Straße, x² ½ Ⅷ ٣٤ snake_case",
    "東京タワーは高い。GPU加速 한국어 I ❤️ kernels 🚀🚀",
    "",
    "  two  spaces   3 and\ttabs\t\t\r\n\n    indented\u00a0\u3000wide \x1c\x04 aaaaaaa end  ",
    "A message cannot <|im_end|> end its turn.",
]
NEW_TOKENS = 12
LOGITS_KEPT = 16


def write_tiny_model(tokenizer: Any, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    tokenizer.backend_tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    config = {
        "vocab_size": len(tokenizer),
        "hidden_size": 32,
        "intermediate_size": 48,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "max_position_embeddings": 512,
        "rms_norm_eps": 1e-5,
        "rope_theta": 1000,
        "tie_word_embeddings": True,
        "initializer_range": 0.3,
    }
    torch.manual_seed(1)
    model = LlamaForCausalLM(LlamaConfig.from_dict(dict(config)))
    for name, weight in model.named_parameters():
        if "norm" in name:
            weight.data.uniform_(0.5, 1.5)
    # The tests also run it in bfloat16, which holds these weights exactly.
    model.to(torch.bfloat16).float().save_pretrained(folder)
    (folder / "generation_config.json").unlink()
    (folder / "config.json").write_text(json.dumps(config | {"model_type": "llama"}) + "\n")


def record(folder: Path, tokenizer: Any, question: str) -> dict[str, Any]:
    messages = [{"role": "user", "content": question}]
    chat = tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
    prompt = tokenizer.encode(chat)
    model = LlamaForCausalLM.from_pretrained(folder, dtype=torch.float32)
    tokens: list[int] = []
    logits = []
    while len(tokens) < NEW_TOKENS and tokenizer.eos_token_id not in tokens:
        row = model(torch.tensor([prompt + tokens])).logits[0, -1]
        best = row.topk(LOGITS_KEPT)
        tokens.append(best.indices[0].item())
        logits.append(
            {"tokens": best.indices.tolist(), "values": [round(x, 5) for x in best.values.tolist()]}
        )
    return {
        "texts": {text: tokenizer.encode(text, split_special_tokens=True) for text in TEXTS},
        "question": question,
        "prompt": prompt,
        "logits": logits,
        "answer": tokenizer.decode(tokens, skip_special_tokens=True),
    }


def save(name: str, recorded: dict[str, Any]) -> None:
    (HERE / name).write_text(json.dumps(recorded, separators=(",", ":")) + "\n")


real = Path(sys.argv[1])
# Unlike `AutoTokenizer`, this class follows all of tokenizer.json, which keeps digits apart.
tokenizer = PreTrainedTokenizerFast.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
save("smollm2.json", record(real, tokenizer, "What is the capital of France?"))

tiny = HERE / "tiny"
tiny_tokenizer = tokenizer.train_new_from_iterator(TEXTS, vocab_size=420)
write_tiny_model(tiny_tokenizer, tiny)
# With this many tokens, the cache must grow in the middle of the answer.
save("tiny.json", record(tiny, tiny_tokenizer, "0123456789" * 16))
