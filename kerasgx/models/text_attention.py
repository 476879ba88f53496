"""Models of texts of any length: self-attention and a BiLSTM, beside a linear model of n-grams."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any, Self

import keras

from kerasgx.encoders.ngram_scores import NgramScores, common_ngrams
from kerasgx.encoders.tokens import TokenEncoder
from kerasgx.layers.checks import check_choice
from kerasgx.models.answering import Classifier, Regressor
from kerasgx.models.attention_model import AttentionModel
from kerasgx.models.encoder_choice import EncoderName
from kerasgx.models.text import (
    PretrainedWords,
    TextModel,
    TokenSettings,
    WordSettings,
    take_settings,
)
from kerasgx.networks.sequence import SequenceNetwork, SequenceSettings
from kerasgx.tasks import Task
from kerasgx.tasks.labels import Labels
from kerasgx.text.languages import guess_language
from kerasgx.text.parser import Parser, as_texts, get_parser
from kerasgx.text.schema import TextSchema
from kerasgx.training.trainable import Recipe

if TYPE_CHECKING:
    from spacy.language import Language

_OPTIONS: dict[str, dict[str, Any]] = {
    "default": {"ngrams": True, "learning_rate": 3e-3},
    "classic": {
        "ngrams": False,
        "learning_rate": 1e-3,
        "features": ("words",),
        "units": 300,
        "window": 691,
        "order": "attention-first",
        "attention_type": "additive",
        "lstm_units": 356,
        "residual": False,
        "pooling": "last",
        "dropout": 0.0,
        "word_dropout": 0.0,
        "adversarial": 0.0,
    },
}
_RECIPES = {
    "default": Recipe(epochs=40, patience=3),
    "classic": Recipe(epochs=1, patience=5, batch_size=10, validation_split=0.0),
}


class TextAttentionModel(TextModel):
    """Adds up an attention network and a linear model of n-grams, each weighted by its share."""

    def __init__(
        self,
        task: Task,
        schema: TextSchema,
        *,
        recipe: str = "default",
        num_ngrams: int = 0,
        reader: dict[str, Any] | None = None,
        **options: Any,
    ) -> None:
        tokens = take_settings(TokenSettings, options)
        shape = take_settings(SequenceSettings, options)
        dtype, num_outputs = options.get("dtype"), len(task.names)
        ngrams = NgramScores(num_ngrams, num_outputs, schema.spec.unspaced) if num_ngrams else None
        encoder = TokenEncoder(
            schema, tokens.units, tokens.word_dropout, ngrams, reader, dtype=dtype
        )
        network = SequenceNetwork(shape, tokens.units, num_outputs, dtype=dtype)
        training = replace(_RECIPES[recipe], objective=tokens.objective)
        settings = asdict(tokens) | asdict(shape) | {"recipe": recipe, "num_ngrams": num_ngrams}
        settings |= {"reader": reader} if reader else {}
        super().__init__(task, schema, encoder, network, training, settings, **options)

    @classmethod
    def from_data(
        cls,
        texts: Iterable[str],
        labels: Labels,
        language: str | Language | Parser | None = None,
        *,
        encoder: EncoderName = None,
        recipe: str = "default",
        split_mode: str | None = None,
        task: Task | None = None,
        **options: Any,
    ) -> Self:
        """A compiled model, sized for these texts and labels.

        Args:
            texts: Raw strings.
            labels: One label or target a text.
            language, split_mode: As for `gx.text.get_parser`. By default the language is found.
            encoder: A pretrained encoder, as for `TextClassifier`, whose frozen states join the
                tokens' features. By default there is none, and nothing is downloaded.
            recipe: `"classic"` is Embedding(300) -> attention -> BiLSTM(356) -> Dense over 691
                tokens, which `fit` trains with Adam for one epoch in batches of 10.
            task: By default it is found from the labels.
            **options: `ngrams` (False leaves out the linear model), `learning_rate`, and the fields
                of `WordSettings`, `TokenSettings` and `SequenceSettings`, which docs/text.md lists.
                They overrule the recipe.

        Returns:
            The model, not yet trained.

        Raises:
            ValueError: If the labels do not suit this model, or if an option is unknown.

        Example:
            >>> texts, labels = ["a good film", "a bad film"], ["good", "bad"]
            >>> model = gx.models.TextAttentionClassifier.from_data(texts, labels, units=16)
            >>> model.predict(texts).shape
            (2, 2)
        """
        check_choice("recipe", recipe, _RECIPES)
        options, texts = _OPTIONS[recipe] | options, as_texts(texts)
        task, targets = cls.task_and_targets(task, labels, len(texts))
        parser = get_parser(language or guess_language(texts), split_mode=split_mode, syntax=False)
        words, keys = take_settings(WordSettings, options), []
        schema, graphs = words.learn(TextSchema(parser.spec, loaded_parser=parser), texts)
        if options.pop("ngrams"):
            batches = (batch["words"] for _, batch in schema.batches(graphs))
            keys = common_ngrams(batches, parser.spec.unspaced, words.min_examples).tolist()
        learning_rate = options.pop("learning_rate")
        pretrained = PretrainedWords(encoder, schema, graphs)
        options |= pretrained.settings
        model = cls(task, schema, recipe=recipe, num_ngrams=len(keys), **options)
        if model.encoder.ngrams is not None:
            model.encoder.ngrams.keys.assign(keys)
        optimizer = keras.optimizers.Adam(learning_rate) if recipe == "classic" else None
        return model.prepare_for_texts(targets, learning_rate, pretrained, optimizer)

    @property
    def shares(self) -> keras.Variable:
        """The factors of the network and of the linear model, which held-out texts set."""
        return self.calibration.entries["shares"]

    def attention_model(self) -> AttentionModel:
        """A model on the same weights, which also gives the attention layer's output and scores."""
        if not self.network.attention_methods:
            raise ValueError(
                "This model has no attention layer of its own. Its encoder is pretrained."
            )
        return AttentionModel(self)


@keras.saving.register_keras_serializable(package="kerasgx")
class TextAttentionClassifier(Classifier, TextAttentionModel):
    """Classifies texts of any length, with no parser. Make one with `from_data`.

    Example:
        >>> texts, topics = ["sales rose", "profit and sales"], [["sales"], ["profit", "sales"]]
        >>> gx.models.TextAttentionClassifier.from_data(texts, topics).task.name
        'multilabel'
    """

    regressor_name = "TextAttentionRegressor"


@keras.saving.register_keras_serializable(package="kerasgx")
class TextAttentionRegressor(Regressor, TextAttentionModel):
    """Predicts numbers from texts of any length, with no parser. Make one with `from_data`.

    Example:
        >>> texts, stars = ["a good film", "a bad film"], [4.5, 1.0]
        >>> gx.models.TextAttentionRegressor.from_data(texts, stars).predict(texts).shape
        (2,)
    """
