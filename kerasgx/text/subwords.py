"""A pretrained encoder's pieces of words, and which of a parser's words each belongs to."""

from __future__ import annotations

import base64
import zlib
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from kerasgx.schema import Arrays
from kerasgx.text.parser import ParsedText

if TYPE_CHECKING:
    from tokenizers import Tokenizer

_TEXTS_AT_ONCE = 2_000


class Subwords:
    """A tokenizer, from the contents of its `tokenizer.json`.

    It reads a text whole, as in pretraining. So a piece may cover several of the parser's words.
    """

    def __init__(self, definition: str) -> None:
        self.definition = definition

    @cached_property
    def tokenizer(self) -> Tokenizer:
        """The tokenizer, which neither pads nor cuts."""
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_str(self.definition)
        tokenizer.no_padding()
        tokenizer.no_truncation()
        # A text that mentions "[SEP]" is only text.
        tokenizer.encode_special_tokens = True
        return tokenizer

    @property
    def size(self) -> int:
        """How many rows a table of its pieces needs."""
        added = self.tokenizer.get_added_tokens_decoder()
        return max(self.tokenizer.get_vocab_size(False), 1 + max(added, default=0))

    def frame(self) -> tuple[int, int]:
        """The ids that open and close every sequence, such as those of [CLS] and [SEP]."""
        ids = self.tokenizer.encode("").ids
        if len(ids) != 2:
            raise ValueError(
                f"The tokenizer must put one mark before a text and one after. It adds {len(ids)}."
            )
        return ids[0], ids[1]

    def split(self, texts: Sequence[ParsedText]) -> list[Arrays]:
        """For each text its `pieces`, as ids, and `piece_words`: each one's first and last word."""
        found = []
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            some = texts[start : start + _TEXTS_AT_ONCE]
            strings = [parsed.text if len(parsed) else "" for parsed in some]
            encodings = self.tokenizer.encode_batch(strings, add_special_tokens=False)
            for parsed, encoding in zip(some, encodings, strict=True):
                covered = _covered_words(np.reshape(encoding.offsets, (-1, 2)), parsed.spans)
                found.append({"pieces": np.array(encoding.ids, np.int32), "piece_words": covered})
        return found

    @cached_property
    def as_saved(self) -> str:
        """The definition as a short string. A multilingual one has 9 MB."""
        return base64.b64encode(zlib.compress(self.definition.encode(), 3)).decode()

    @classmethod
    def from_saved(cls, saved: str) -> Subwords:
        """The tokenizer that gave this string."""
        subwords = cls(zlib.decompress(base64.b64decode(saved)).decode())
        subwords.as_saved = saved
        return subwords


def _covered_words(pieces: np.ndarray, words: np.ndarray) -> np.ndarray:
    """The first and the last word that each piece covers, found from the spans of both.

    A piece between words, such as a space, goes with the next word, or at the end with the last.
    """
    first = np.minimum(np.searchsorted(words[:, 1], pieces[:, 0], "right"), len(words) - 1)
    last = np.maximum(np.searchsorted(words[:, 0], pieces[:, 1], "left") - 1, first)
    return np.stack([first, last], axis=1).astype(np.int32)
