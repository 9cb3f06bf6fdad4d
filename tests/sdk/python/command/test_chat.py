"""The network and the tokenizer of examples/chat, against transformers.

The folder /model has the model, and the variable RECORDED names what transformers made of it.
"""

import collections
import json
import math
import os
import unittest
from pathlib import Path

import warpbox.numpy as np
from llama import Cache, Llama, sample
from tokenizer import Tokenizer
from warpbox import safetensors

RECORDED = json.loads(Path(os.environ["RECORDED"]).read_bytes())


class Chat(unittest.TestCase):
    def test_texts_get_the_same_tokens_and_come_back(self):
        tokenizer = Tokenizer("/model/tokenizer.json")
        for text, tokens in RECORDED["texts"].items():
            self.assertEqual(tokenizer.encode(text), tokens, text)
            # SmolLM2 has no token for this byte.
            self.assertEqual("".join(tokenizer.decode(tokens)).replace("\x04", ""), text.replace("\x04", ""))

    def check_logits(self, dtype, tolerance):
        weights = safetensors.load_file("/model/model.safetensors")
        weights = {name: weight.astype(dtype) for name, weight in weights.items()}
        np.evaluate(*weights.values())
        model = Llama(json.loads(Path("/model/config.json").read_bytes()), weights)
        cache = Cache(model)
        *start, token = RECORDED["prompt"]
        model.read(start, cache)
        for best in RECORDED["logits"]:
            logits = model.step(np.array([token]), cache)[0, best["tokens"]]
            np.testing.assert_allclose(logits.astype(np.float32), best["values"], rtol=0, atol=tolerance)
            token = best["tokens"][0]

    def test_logits_agree_in_float32(self):
        self.check_logits(np.float32, 1e-3)

    def test_logits_agree_in_bfloat16(self):
        self.check_logits(np.bfloat16, 0.5)

    def test_tokens_are_drawn_by_their_shares(self):
        # At this temperature the shares are squared, to 16 : 4 : 1 and one that is too unlikely.
        logits = np.broadcast_to(np.log(np.array([2, 4, 0.8, 1])), (4200, 4))
        counts = collections.Counter(sample(logits, 0.5, np.random.default_rng(1)).tolist())
        for token, expected in enumerate([800, 3200, 0, 200]):
            self.assertLessEqual(abs(counts[token] - expected), 4 * math.sqrt(expected), counts)


unittest.main()
