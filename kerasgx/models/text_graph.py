"""Models of texts that attend along a graph of their tokens."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, Self

import keras

from kerasgx.encoders.tokens import TokenEncoder
from kerasgx.models.answering import Classifier, Regressor
from kerasgx.models.encoder_choice import EncoderName
from kerasgx.models.text import (
    PretrainedWords,
    TextModel,
    TokenSettings,
    WordSettings,
    take_settings,
)
from kerasgx.networks.token_graph import TokenGraphNetwork, TokenGraphSettings
from kerasgx.tasks import Task
from kerasgx.tasks.labels import Labels
from kerasgx.text.languages import guess_language
from kerasgx.text.parser import Parser, as_texts, get_parser
from kerasgx.text.schema import TextSchema
from kerasgx.training.trainable import Recipe

if TYPE_CHECKING:
    from spacy.language import Language


class TextGraphModel(TextModel):
    """Token features, graph attention along a text's edges, and pooling."""

    def __init__(
        self,
        task: Task,
        schema: TextSchema,
        *,
        reader: dict[str, Any] | None = None,
        **options: Any,
    ) -> None:
        tokens = take_settings(TokenSettings, options)
        shape = take_settings(TokenGraphSettings, options)
        dtype = options.get("dtype")
        encoder = TokenEncoder(schema, tokens.units, tokens.word_dropout, None, reader, dtype=dtype)
        num_relations = len(schema.vocabulary.relations) if schema.uses_relations else None
        network = TokenGraphNetwork(
            shape, tokens.units, num_relations, len(task.names), dtype=dtype
        )
        recipe = Recipe(epochs=40, patience=5, objective=tokens.objective)
        settings = asdict(tokens) | asdict(shape) | ({"reader": reader} if reader else {})
        super().__init__(task, schema, encoder, network, recipe, settings, **options)

    @classmethod
    def from_data(
        cls,
        texts: Iterable[str],
        labels: Labels,
        language: str | Language | Parser | None = None,
        *,
        encoder: EncoderName = None,
        graph: str = "dependency",
        num_neighbors: int = 3,
        use_relations: bool = False,
        split_mode: str | None = None,
        learning_rate: float = 3e-3,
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
            graph, num_neighbors: The graph rule, as for `gx.text.to_graphs`.
            use_relations: Whether the layers see each edge's relation, such as a dependency label.
            learning_rate: The learning rate of the AdamW optimizer.
            task: By default it is found from the labels.
            **options: The fields of `WordSettings`, `TokenSettings` and `TokenGraphSettings`,
                which docs/text.md lists.

        Returns:
            The model, not yet trained.

        Raises:
            ValueError: If the labels do not suit this model, or if an option is unknown.

        Example:
            >>> texts, labels = ["朝食は最高だった。", "部屋は狭かった。"], ["良", "悪"]
            >>> model = gx.models.TextGraphClassifier.from_data(texts, labels, num_layers=1)
            >>> model.predict(texts).shape
            (2, 2)
        """
        texts = as_texts(texts)
        task, targets = cls.task_and_targets(task, labels, len(texts))
        language = language or guess_language(texts)
        parser = get_parser(language, split_mode=split_mode, syntax=graph == "dependency")
        uses_relations = use_relations and options.get("num_layers") != 0
        schema = TextSchema(parser.spec, graph, num_neighbors, uses_relations, loaded_parser=parser)
        schema, graphs = take_settings(WordSettings, options).learn(schema, texts)
        pretrained = PretrainedWords(encoder, schema, graphs)
        model = cls(task, schema, **options, **pretrained.settings)
        return model.prepare_for_texts(targets, learning_rate, pretrained)


@keras.saving.register_keras_serializable(package="kerasgx")
class TextGraphClassifier(Classifier, TextGraphModel):
    """Classifies sentences by attention along their dependency trees. Make one with `from_data`.

    Example:
        >>> texts, labels = ["朝食は最高だった。", "部屋は狭かった。"], ["良", "悪"]
        >>> gx.models.TextGraphClassifier.from_data(texts, labels, "ja").class_names
        ['悪', '良']
    """

    regressor_name = "TextGraphRegressor"


@keras.saving.register_keras_serializable(package="kerasgx")
class TextGraphRegressor(Regressor, TextGraphModel):
    """Predicts numbers by attention along sentences' dependency trees. Make one with `from_data`.

    Example:
        >>> texts, stars = ["朝食は最高だった。", "部屋は狭かった。"], [4.5, 2.0]
        >>> gx.models.TextGraphRegressor.from_data(texts, stars, "ja").predict(texts).shape
        (2,)
    """
