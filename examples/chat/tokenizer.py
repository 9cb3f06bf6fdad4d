"""SmolLM2's byte-pair encoding. The package `tokenizers` is native code, which a Python guest cannot load."""

import codecs
import itertools
import json
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path

# In the vocabulary, a byte that is printable stands for itself, and the others follow from U+0100.
PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
OTHERS = [byte for byte in range(256) if byte not in PRINTABLE]
LETTERS = {byte: chr(byte) for byte in PRINTABLE} | {byte: chr(0x100 + i) for i, byte in enumerate(OTHERS)}
BYTES = {letter: byte for byte, letter in LETTERS.items()}

# GPT-2's words, but with each digit alone.
WORD = re.compile(r"'(?:[stmd]|re|ve|ll)| ?[A-Za-z]+|\d| ?[^\sA-Za-z\d]+|\s+(?![^\s\d])|\s+", re.ASCII)


def stand_in(character: str) -> str:
    """An ASCII character of the same kind, since `re` knows no categories of Unicode."""
    if character.isascii():
        return character
    if character.isspace():
        return "\t"
    return {"L": "a", "N": "0"}.get(unicodedata.category(character)[0], "!")


class Tokenizer:
    def __init__(self, path: str) -> None:
        model = json.loads(Path(path).read_bytes())["model"]
        self.ids: dict[str, int] = model["vocab"]
        self.pieces = {number: piece for piece, number in self.ids.items()}
        # A merge is "a b", or in newer files ["a", "b"].
        merges = (merge.split(" ") if isinstance(merge, str) else merge for merge in model["merges"])
        self.ranks = {(left, right): rank for rank, (left, right) in enumerate(merges)}

    def encode(self, text: str) -> list[int]:
        """A special token's name in the text is only text, so a message cannot end its own turn."""
        words = (text[word.start() : word.end()] for word in WORD.finditer("".join(map(stand_in, text))))
        return [self.ids[piece] for word in words for piece in self.split(word)]

    def split(self, word: str) -> list[str]:
        # The vocabulary lacks a few bytes, which are left out.
        pieces = [LETTERS[byte] for byte in word.encode(errors="replace") if LETTERS[byte] in self.ids]
        while len(pieces) > 1:
            ranks = [self.ranks.get(pair, math.inf) for pair in itertools.pairwise(pieces)]
            best = ranks.index(min(ranks))
            if ranks[best] == math.inf:
                break
            pieces[best : best + 2] = [pieces[best] + pieces[best + 1]]
        return pieces

    def decode(self, tokens: Iterable[int]) -> Iterator[str]:
        """Gives text as tokens come, holding back a character until it is whole."""
        chunks = (bytes(BYTES[letter] for letter in self.pieces[token]) for token in tokens)
        return codecs.iterdecode(chunks, "utf-8", "replace")
