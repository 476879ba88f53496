"""The transformer and the n-grams that read a `TextClassifier`'s texts, or a table's."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from kerasgx.encoders.ngram_scores import NgramScores, common_ngrams
from kerasgx.encoders.reader import ReaderSettings
from kerasgx.encoders.texts import TextEncoder
from kerasgx.feeds.pieces import PieceFeed
from kerasgx.feeds.texts import TextFeed
from kerasgx.graphs.padding import length_buckets, pad
from kerasgx.models.encoder_choice import (
    EncoderName,
    best_encoder,
    candidates,
    is_none,
    usual_window,
)
from kerasgx.networks.network import ConstantNetwork
from kerasgx.networks.pooled import PooledNetwork
from kerasgx.pretrained.published import Published
from kerasgx.tasks import Task
from kerasgx.text.parser import Parser
from kerasgx.text.schema import BATCH_SIZE, TextSchema, text_keys
from kerasgx.training.tuning_adam import TuningAdam

_USUAL_RATE, _USUAL_WIDTH = 1e-4, 384
_MANY_TEXTS, _LEAST_SHARE = 2_000, 0.3


@dataclass(frozen=True)
class TextParts:
    """Describes a pretrained transformer and a linear model of n-grams. Either may be absent."""

    num_ngrams: int = 0
    reader: dict[str, Any] | None = None
    """This holds the fields of the transformer's `ReaderSettings`, if there is a transformer."""
    activation: str | None = None
    """A published classifier has this activation in the hidden layer of its head."""

    def layers(
        self, schema: TextSchema, task: Task, num_columns: int | None = None, dtype: Any = None
    ) -> tuple[TextEncoder, PooledNetwork | ConstantNetwork]:
        """The encoder, which holds the n-grams, and the network, which holds the transformer."""
        count, ngrams = len(task.names), None
        if self.num_ngrams:
            ngrams = NgramScores(self.num_ngrams, count, schema.spec.unspaced)
        encoder = TextEncoder(schema, ngrams, num_columns)
        if self.reader is None:
            return encoder, ConstantNetwork(count)
        reader = ReaderSettings(**self.reader)
        return encoder, PooledNetwork(reader, count, num_columns or 1, self.activation, dtype=dtype)

    def feed(self, encoder: TextEncoder, *columns: list[str]) -> TextFeed:
        """Texts, ready to be cut into batches."""
        if self.reader is None:
            return TextFeed(encoder, *columns)
        return PieceFeed(encoder, self.reader["window"] - 2, *columns)

    def usual_shares(self, task: Task) -> tuple[float, ...]:
        """The factors of the network and of any n-grams, until held-out examples set them."""
        shares = task.pretrained_shares if self.reader else task.usual_shares
        return shares if self.num_ngrams else (1.0,)

    def optimizer(self, num_texts: int, learning_rate: float | None = None) -> TuningAdam:
        """Returns the transformer's optimizer. Few texts or wide layers lower the default rate."""
        if learning_rate is None:
            width = self.reader["sizes"]["width"] if self.reader else _USUAL_WIDTH
            by_texts = float(np.clip(num_texts / _MANY_TEXTS, _LEAST_SHARE, 1))
            learning_rate = _USUAL_RATE * by_texts * min(1.0, _USUAL_WIDTH / width) ** 1.5
        return TuningAdam(learning_rate, global_clipnorm=1.0)


class Learned(NamedTuple):
    """What `from_data` finds in the texts, before there is a model to hold it."""

    schema: TextSchema
    parts: TextParts
    ngram_keys: np.ndarray
    published: Published | None

    def fill(self, encoder: TextEncoder, network: PooledNetwork | ConstantNetwork) -> None:
        """Gives new layers their n-grams and their pretrained weights."""
        if encoder.ngrams is not None:
            encoder.ngrams.keys.assign(self.ngram_keys)
        if self.published is not None and isinstance(network, PooledNetwork):
            self.published.load_into(network.reader.transformer)


def learn_texts(
    columns: Sequence[list[str]],
    parser: Parser,
    encoder: EncoderName,
    labelled: tuple[Task, np.ndarray],
    min_examples: int | None,
    window: int | None = None,
) -> Learned:
    """Chooses the encoder and the n-grams for these texts.

    An n-gram is kept if `min_examples` texts have it. With `min_examples=None`, none is kept.
    """
    joined = list(map("\n".join, zip(*columns, strict=True)))
    schema, published, reader = TextSchema(parser.spec, loaded_parser=parser), None, None
    if not is_none(encoder):
        published = best_encoder(candidates(encoder, parser.spec.language), joined, *labelled)
        reader = asdict(ReaderSettings.of(published, window or usual_window(published)))
        schema.subwords = published.subwords
    keys = np.zeros(0, np.int64)
    if min_examples is not None:
        keys = _ngrams_in(columns, text_keys(joined), schema, min_examples)
    return Learned(schema, TextParts(len(keys), reader), keys, published)


def _ngrams_in(
    columns: Sequence[list[str]], keys: np.ndarray, schema: TextSchema, min_examples: int
) -> np.ndarray:
    # A text that occurs twice is still one example, and makes none of its words common.
    firsts = np.unique(keys, return_index=True)[1]
    parsed = [schema.parser.parse([texts[row] for row in firsts]) for texts in columns]
    rows = [
        [{"words": np.array(one.words, object)} for one in row] for row in zip(*parsed, strict=True)
    ]
    batches = (
        pad(list(chain(*(rows[at] for at in some))), len(columns))["words"]
        for some in length_buckets(
            [sum(len(one["words"]) for one in row) for row in rows], BATCH_SIZE
        )
    )
    return common_ngrams(batches, schema.spec.unspaced, min_examples)
