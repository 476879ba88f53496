"""Loading a published encoder as a Keras layer and a tokenizer."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from kerasgx.files import PathLike
from kerasgx.graphs.padding import pad
from kerasgx.layers.transformer import Transformer
from kerasgx.pretrained.published import Published
from kerasgx.text.parser import as_texts

if TYPE_CHECKING:
    from tokenizers import Tokenizer


@dataclass(frozen=True)
class Encoder:
    """A published encoder as parts for a Keras model of your own.

    Example:
        >>> encoder = gx.pretrained.load_encoder("sentence-transformers/all-MiniLM-L6-v2")
        >>> ids, mask = encoder.tokenize(["a good film", "no"])
        >>> tuple(encoder.layer(ids, mask=mask).shape)
        (2, 5, 384)
    """

    layer: Transformer
    tokenizer: Tokenizer

    def tokenize(self, texts: str | Iterable[str]) -> tuple[np.ndarray, np.ndarray]:
        """The padded ids of texts, with their opening and closing marks, and which are real."""
        encodings = self.tokenizer.encode_batch(as_texts(texts))
        ids = pad([{"pieces": np.array(one.ids, np.int32)} for one in encodings])["pieces"]
        return np.maximum(ids, 0), ids >= 0


def load_encoder(name: PathLike, dtype: str | None = None) -> Encoder:
    """Reads a BERT, MiniLM, E5, DistilBERT, RoBERTa or XLM-R model. No code in it is run.

    Args:
        name: Its name on the model hub, or a folder with its `config.json`, `model.safetensors`,
            and `tokenizer.json` or `vocab.txt`.
        dtype: The layer's policy, such as `"mixed_bfloat16"`.

    Returns:
        Its layer, with the published weights, and its tokenizer.

    Raises:
        ValueError: If it is of another kind, or damaged.
        OSError: If the download fails.

    Example:
        >>> gx.pretrained.load_encoder("sentence-transformers/all-MiniLM-L6-v2").layer.num_layers
        6
    """
    published = Published(name)
    tokenizer, layer = published.subwords.tokenizer, Transformer(**published.sizes, dtype=dtype)
    published.load_into(layer)
    return Encoder(layer, tokenizer)
