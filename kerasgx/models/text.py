"""The base class and the settings that the text models share."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass, fields, replace
from typing import TYPE_CHECKING, Any, Self

import keras
import numpy as np

from kerasgx.encoders.reader import ReaderSettings
from kerasgx.encoders.tokens import TokenEncoder
from kerasgx.feeds.texts import TRAINING_BATCH_SIZE, TextFeed
from kerasgx.feeds.word_states import WordStateFeed
from kerasgx.layers.checks import check_count, check_rate
from kerasgx.models.answering import Answering, averaging_momentum
from kerasgx.models.encoder_choice import EncoderName, candidates, is_none, usual_window
from kerasgx.models.model import Model
from kerasgx.pretrained.published import Published
from kerasgx.schema import MIN_EXAMPLES
from kerasgx.text import TextGraph, get_parser
from kerasgx.text.parser import as_texts
from kerasgx.text.schema import TextSchema, text_keys
from kerasgx.text.vocabulary import FEATURES, Vocabulary
from kerasgx.training.objectives import Adversarial, Objective, plain

if TYPE_CHECKING:
    from spacy.language import Language

_SAMPLE = 32


def take_settings[Settings: Any](kind: type[Settings], options: dict[str, Any]) -> Settings:
    """Makes a dataclass from those of `options` that are its fields, and removes them."""
    return kind(**{f.name: options.pop(f.name) for f in fields(kind) if f.name in options})


@dataclass(frozen=True)
class TokenSettings:
    """A token's features, and how training disturbs them. Each is an option of `from_data`."""

    units: int = 64
    word_dropout: float = 0.15
    """The share of tokens that are zeroed, which also shows the model an explanation's baseline."""
    adversarial: float = 0.5
    """The largest adversarial move, as a share of one token's length. 0 turns it off."""

    def __post_init__(self) -> None:
        check_count("units", self.units)
        check_rate("word_dropout", self.word_dropout)
        check_rate("adversarial", self.adversarial)

    @property
    def objective(self) -> Objective:
        """What a training step runs."""
        return Adversarial(self.adversarial) if self.adversarial else plain


@dataclass(frozen=True)
class WordSettings:
    """Which words a model learns. Each is an option of `from_data`."""

    features: Collection[str] = FEATURES
    """A token may get pretrained `"vectors"`, and learned embeddings of `"words"` and `"kanji"`."""
    min_count: int = 4
    """How often a word that has a vector must occur to get an embedding too."""
    min_examples: int = MIN_EXAMPLES
    """How many different texts must have a word, kanji or n-gram for the model to keep it."""

    def learn(self, schema: TextSchema, texts: list[str]) -> tuple[TextSchema, list[TextGraph]]:
        """Returns the schema with these texts' vocabulary, and each distinct text as parsed."""
        graphs = schema.read(texts)
        # A text that occurs twice is still one example, and makes none of its words common.
        firsts = np.sort(np.unique(text_keys(texts), return_index=True)[1])
        distinct = [graphs[row] for row in firsts]
        vocabulary = Vocabulary.of(
            graphs, distinct, schema.parser, self.features, self.min_count, self.min_examples
        )
        return replace(schema, vocabulary=vocabulary), distinct


class PretrainedWords:
    """The frozen encoder, if any, from which a new model's words get features in their context.

    Attributes:
        settings: The arguments of the model's constructor that describe it.
    """

    def __init__(self, encoder: EncoderName, schema: TextSchema, graphs: list[TextGraph]) -> None:
        """Opens the encoder, if one is named, and puts its tokenizer into `schema`."""
        self._published, self._sample = None, graphs[:: max(1, len(graphs) // _SAMPLE)]
        self.settings: dict[str, Any] = {}
        if not is_none(encoder):
            self._published = published = Published(candidates(encoder, schema.spec.language)[0])
            # The last layers serve the task of pretraining, and say less about each word.
            depth = math.ceil(published.sizes["num_layers"] * 2 / 3)
            self.settings["reader"] = asdict(
                ReaderSettings.of(published, usual_window(published), depth)
            )
            schema.subwords = published.subwords

    def fill(self, encoder: TokenEncoder) -> None:
        """Gives a new model's encoder the pretrained weights."""
        if self._published is not None and encoder.reader is not None:
            self._published.load_into(encoder.reader.transformer)
            found = (
                encoder.find_training_states(batch).numpy()[batch["words"] != ""]
                for _, batch in encoder.schema.batches(self._sample)
            )
            encoder.adapt(np.concatenate(list(found)))


class TextModel(Answering, Model):
    """Tokens with pretrained and learned features, and a network over them."""

    schema_class = TextSchema
    schema: TextSchema
    encoder: Any

    def prepare_for_texts(
        self,
        targets: np.ndarray,
        learning_rate: float,
        pretrained: PretrainedWords,
        optimizer: keras.Optimizer | None = None,
    ) -> Self:
        """Loads the word vectors and any encoder's weights, and returns the compiled model."""
        pretrained.fill(self.encoder)
        if self.encoder.embedding.has_vectors:
            self.encoder.embedding.set_vectors(self.schema.parser.vectors)
        optimizer = optimizer or keras.optimizers.AdamW(
            learning_rate,
            weight_decay=0.3,
            global_clipnorm=1.0,
            use_ema=True,
            ema_momentum=averaging_momentum(len(targets) / TRAINING_BATCH_SIZE),
        )
        return self.prepare(optimizer, targets)

    def feed(self, x: str | Iterable[str]) -> TextFeed:
        """Texts, ready to be cut into batches."""
        kind = TextFeed if self.encoder.reader is None else WordStateFeed
        return kind(self.encoder, as_texts(x))

    def use_parser(self, nlp: Language) -> None:
        """Hands a loaded model the customised spaCy pipeline that it was trained with."""
        self.schema.loaded_parser = get_parser(nlp)
