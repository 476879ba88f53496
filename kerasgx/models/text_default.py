"""The recommended models of texts: a pretrained transformer beside a linear model of n-grams."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, Self

import keras
import numpy as np

from kerasgx.encoders.reader import ReaderSettings
from kerasgx.feeds.feed import Batching
from kerasgx.feeds.texts import TextFeed
from kerasgx.files import PathLike
from kerasgx.models.answering import Classifier, Regressor
from kerasgx.models.encoder_choice import AUTO, EncoderName, is_none
from kerasgx.models.text import TextModel
from kerasgx.models.text_attention import TextAttentionModel
from kerasgx.models.text_parts import TextParts, learn_texts
from kerasgx.networks.pooled import PooledNetwork
from kerasgx.pretrained.published import Published
from kerasgx.schema import MIN_EXAMPLES
from kerasgx.tasks import Classification, MultiLabel, Regression, Task
from kerasgx.tasks.labels import Labels
from kerasgx.text.languages import OTHER, guess_language
from kerasgx.text.parser import Parser, as_texts, get_tokenizer
from kerasgx.text.schema import TextSchema
from kerasgx.training.fitting import Fitting
from kerasgx.training.labelled import Split
from kerasgx.training.trainable import Recipe
from kerasgx.training.tuning import Tuning

if TYPE_CHECKING:
    from spacy.language import Language

_OPTIONS = {"ngrams", "window", "min_examples", "learning_rate", "dtype", "name"}
_HOLDS_OUT_FROM = 1_000
# A published model does not tell how much it has learned. A later `fit` takes it for this much.
_ASSUMED_EXPERIENCE = 1_000


class DefaultTextModel(TextAttentionModel):
    """A pretrained transformer beside n-grams. With no encoder, it is a `TextAttentionModel`."""

    def __init__(
        self, task: Task, schema: TextSchema, *, parts: dict[str, Any] | None = None, **options: Any
    ) -> None:
        if parts is None:
            super().__init__(task, schema, **options)
        else:
            layers = TextParts(**parts).layers(schema, task, dtype=options.get("dtype"))
            shares = TextParts(**parts).usual_shares(task)
            recipe = Recipe(usual_shares=shares, holds_out_from=_HOLDS_OUT_FROM)
            TextModel.__init__(self, task, schema, *layers, recipe, {"parts": parts}, **options)
        self._parts = None if parts is None else TextParts(**parts)

    @classmethod
    def from_data(
        cls,
        texts: Iterable[str],
        labels: Labels,
        language: str | Language | Parser | None = None,
        *,
        encoder: EncoderName = AUTO,
        task: Task | None = None,
        **options: Any,
    ) -> Self:
        """A compiled model with a pretrained encoder, which is downloaded the first time.

        Args:
            texts: Raw strings, in any language and of any length.
            labels: One label or target a text.
            language: A code such as `"ja"`, or a spaCy pipeline. By default it is found.
            encoder: A name on the model hub, or a folder. By default the language decides, and for
                English also cross-validation. None needs no download, and is the network of
                `TextAttentionClassifier`, with that model's options.
            task: By default it is found from the labels.
            **options: `learning_rate`; `window`, the most pieces that are read at once; `ngrams`
                (False leaves out the linear model); `min_examples`, how many texts must have an
                n-gram; and `dtype="mixed_bfloat16"`, to predict faster and less exactly.

        Returns:
            The model, not yet trained.

        Raises:
            ValueError: If the labels do not suit this model, or if the encoder is not supported.
            OSError: If the download fails.

        Example:
            >>> texts, labels = ["a good film", "a bad film"], ["good", "bad"]
            >>> model = gx.models.TextClassifier.from_data(texts, labels)
            >>> _ = model.fit(texts, labels, verbose=0)
            >>> model.predict_labels(texts).tolist()
            ['good', 'bad']
        """
        if is_none(encoder):
            return super().from_data(texts, labels, language, task=task, **options)
        if unknown := sorted(set(options) - _OPTIONS):
            raise ValueError(
                f"With an encoder, the options are {sorted(_OPTIONS)}. Received: {unknown}. "
                "Those of `TextAttentionClassifier` go with `encoder=None`."
            )
        texts = as_texts(texts)
        task, targets = cls.task_and_targets(task, labels, len(texts))
        parser = get_tokenizer(language or guess_language(texts))
        fewest, window = options.pop("min_examples", MIN_EXAMPLES), options.pop("window", None)
        fewest = fewest if options.pop("ngrams", True) else None
        learned = learn_texts([texts], parser, encoder, (task, targets), fewest, window)
        rate = options.pop("learning_rate", None)
        model = cls(task, learned.schema, parts=asdict(learned.parts), **options)
        learned.fill(model.encoder, model.network)
        return model.prepare(learned.parts.optimizer(len(texts), rate), targets)

    @classmethod
    def from_pretrained(
        cls, name: PathLike, language: str | Language | Parser = OTHER, dtype: str | None = None
    ) -> Self:
        """A published model that was fine-tuned on whole texts, with its head and its names.

        It can be explained, saved and exported as it is. `fit` goes on from what it has learned.

        Args:
            name: Its name on the model hub, or a folder.
            language: It sets the words that get scores, and not the predictions. By default they
                are parted by spaces and punctuation, so pass `"ja"` for Japanese.
            dtype: As for `from_data`.

        Returns:
            The model. Its probabilities are the published ones, which we have not calibrated.

        Raises:
            ValueError: If it is not supported, has no such head, or is for the other preset.
            OSError: If the download fails.

        Example:
            >>> name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
            >>> gx.models.TextClassifier.from_pretrained(name).predict_labels(["Dull."]).tolist()
            ['NEGATIVE']
        """
        published = Published(name)
        activation, weights = published.head()
        task = _published_task(published, len(weights[-1]))
        if task.is_quantity != issubclass(cls, Regressor):
            other = "TextRegressor" if task.is_quantity else "TextClassifier"
            raise ValueError(f"The task of {published.name!r} is {task.name}. Use `{other}`.")
        reader = ReaderSettings.of(published, published.sizes["max_length"])
        parts, parser = TextParts(0, asdict(reader), activation), get_tokenizer(language)
        schema = TextSchema(parser.spec, loaded_parser=parser, subwords=published.subwords)
        model = cls(task, schema, parts=asdict(parts), dtype=dtype)
        published.load_into(model.network.reader.transformer)
        model.network.hidden.set_weights(weights[:2])
        model.network.head.set_weights(weights[2:])
        model.calibration.assign({"steps": np.array(_ASSUMED_EXPERIENCE)})
        model.compile(parts.optimizer(num_texts=0), metrics=task.metrics())
        return model

    def feed(self, x: str | Iterable[str]) -> TextFeed:
        """Texts, ready to be cut into batches."""
        return (
            super().feed(x) if self._parts is None else self._parts.feed(self.encoder, as_texts(x))
        )

    def sentence_vectors(self, x: str | Iterable[str]) -> np.ndarray:
        """Returns each text's vector before the last layer. The model must have an encoder."""
        if self._parts is None:
            raise ValueError("A model without an encoder has no vectors of whole texts.")
        feed = self.feed(x)
        return self._steps.vectors(feed.batches(np.arange(len(feed))), len(feed), lambda **_: None)

    def fitting(self, split: Split, batching: Batching) -> Fitting:
        """Returns the object that trains the model on these examples."""
        kind = Tuning if isinstance(self.network, PooledNetwork) else Fitting
        return kind(self, self._steps, split, batching)


def _published_task(published: Published, count: int) -> Task:
    """Reads a published model's task from its config.

    As in `transformers`, a single output is a regression unless the config says multi-label.
    """
    given = published.config.get("id2label") or {}
    names = tuple(given.get(str(index), f"LABEL_{index}") for index in range(count))
    if len(set(names)) < count:
        raise ValueError(f"{published.name!r} has the same name for two classes: {list(names)}")
    kind = published.config.get("problem_type")
    if kind == "multi_label_classification":
        return MultiLabel(names)
    if kind == "regression" or count == 1:
        return Regression(names, (0.0,) * count, (1.0,) * count)
    return Classification(names)


@keras.saving.register_keras_serializable(package="kerasgx")
class TextClassifier(Classifier, DefaultTextModel):
    """Classifies texts in any language, also from few labels. Make one with `from_data`.

    Example:
        >>> texts, labels = ["a good film", "a bad film"], ["good", "bad"]
        >>> gx.models.TextClassifier.from_data(texts, labels, encoder=None).class_names
        ['bad', 'good']
    """

    regressor_name = "TextRegressor"


@keras.saving.register_keras_serializable(package="kerasgx")
class TextRegressor(Regressor, DefaultTextModel):
    """Predicts numbers from texts in any language. Make one with `from_data`.

    Example:
        >>> texts, stars = ["a good film", "a bad film"], [4.5, 1.0]
        >>> gx.models.TextRegressor.from_data(texts, stars, encoder=None).predict(texts).shape
        (2,)
    """
