"""Which pretrained encoder a model takes."""

import sys
from typing import Any

import numpy as np
import tensorflow as tf

from kerasgx.encoders.reader import Reader, ReaderSettings
from kerasgx.files import PathLike
from kerasgx.graphs.padding import length_buckets, pad
from kerasgx.pretrained.precision import training_precision
from kerasgx.pretrained.published import Published
from kerasgx.tasks import Task
from kerasgx.text.schema import BATCH_SIZE, text_keys
from kerasgx.tracing import Traced
from kerasgx.training.probe import Probe

AUTO = "auto"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
ENGLISH = ("intfloat/e5-small-v2", "sentence-transformers/all-MiniLM-L6-v2")
"""E5 is better at opinions. MiniLM is better at topics and intents, and takes half the time."""

EncoderName = PathLike | None
"""A name on the model hub, a folder, `"auto"` to go by the language, or None for no encoder."""

_FEWEST_TO_CHOOSE, _MOST_TO_CHOOSE, _PIECES_TO_CHOOSE = 24, 1_000, 50_000
# Encoders are compared on this many pieces from the start of each text.
_FIRST_PIECES = 128
# Attention takes a growing share of the time in longer windows.
_LONGEST_WINDOW = 256


def is_none(encoder: EncoderName) -> bool:
    """Whether no encoder is wanted. The command line's word for that is understood too."""
    return encoder is None or (isinstance(encoder, str) and encoder.lower() == "none")


def candidates(encoder: Any, language: str) -> tuple[PathLike, ...]:
    """The encoders among which to choose, the usual one first."""
    if encoder != AUTO:
        return (encoder,)
    return ENGLISH if language == "en" else (MULTILINGUAL,)


def usual_window(published: Published) -> int:
    """How many tokens a model that we train reads at once."""
    return min(published.window, _LONGEST_WINDOW)


def best_encoder(
    names: tuple[PathLike, ...], texts: list[str], task: Task, targets: np.ndarray
) -> Published:
    """Returns the encoder on whose frozen vectors a linear model does best in cross-validation."""
    keys, weights = text_keys(texts), task.example_weights(targets, None)
    rows = np.argsort(keys)
    rows = rows[weights[rows] > 0][:_MOST_TO_CHOOSE]
    if len(names) == 1 or len(rows) < _FEWEST_TO_CHOOSE:
        return Published(names[0])
    found = [Published(name) for name in names]
    lengths = [len(one["pieces"]) for one in _starts(found[0], [texts[row] for row in rows])]
    rows = rows[np.cumsum(lengths) <= _PIECES_TO_CHOOSE]
    if len(texts) >= _MOST_TO_CHOOSE:
        print(f"Trying {len(names)} encoders on {len(rows):,} of the texts.", file=sys.stderr)

    def loss(published: Published) -> float:
        vectors = _frozen_vectors(published, [texts[row] for row in rows])
        return Probe(task, vectors, targets[rows], weights[rows], keys[rows]).loss

    return min(found, key=loss)


def _starts(published: Published, texts: list[str]) -> list[dict[str, np.ndarray]]:
    encodings = published.subwords.tokenizer.encode_batch(texts, add_special_tokens=False)
    return [{"pieces": np.array(one.ids[:_FIRST_PIECES], np.int32)} for one in encodings]


def _frozen_vectors(published: Published, texts: list[str]) -> np.ndarray:
    reader = Reader(ReaderSettings.of(published, usual_window(published)))
    published.load_into(reader.transformer)
    read = Traced(
        lambda batch: reader.mean_states(batch, False, training_precision()),
        {"pieces": tf.TensorSpec((None, None), "int32")},
    )
    starts, vectors = _starts(published, texts), np.zeros((len(texts), reader.width), np.float32)
    for rows in length_buckets([len(one["pieces"]) for one in starts], BATCH_SIZE):
        vectors[rows] = read(pad([starts[row] for row in rows]))
    return vectors
