from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from kerasgx.layers import BiLSTM, GraphPooling, SeqSelfAttention
from kerasgx.layers.checks import check_choice, check_count, check_rate
from kerasgx.layers.neighbours import Tensor
from kerasgx.models.attention_model import AttentionModel
from kerasgx.models.blending import USUAL_SHARES, best_shares
from kerasgx.models.labelled_texts import LabelledTexts
from kerasgx.models.labels import Label, as_labels, find_classes
from kerasgx.models.ngram_scores import NgramScores, common_ngrams
from kerasgx.models.step_model import Step
from kerasgx.models.text_classifier import PREDICT_BATCH_SIZE, Embedded, TextClassifier
from kerasgx.models.windows import Windows
from kerasgx.text.parser import Parser, as_texts, get_parser
from kerasgx.text.reader import TextReader, batches
from kerasgx.text.vocabulary import FEATURES, Vocabulary
from kerasgx.tracing import Traced

if TYPE_CHECKING:
    from spacy.language import Language

_CLASSIC = {
    "features": ("words",),
    "ngrams": False,
    "learning_rate": 1e-3,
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
}
_FIT: dict[str, dict[str, Any]] = {
    "default": {"patience": 3},
    "classic": {"epochs": 1, "batch_size": 10, "validation_split": 0.0},
}


@keras.saving.register_keras_serializable(package="kerasgx")
class TextAttentionClassifier(TextClassifier):
    """Classifies raw texts by self-attention and a BiLSTM, beside a linear model of n-grams.

    The logits are the network's and the linear model's, times the two `shares`. Make one with
    `from_data`, which passes these arguments on.

    Args:
        window: The most tokens that attention and the LSTM see at once. A longer text is read in
            pieces, all of which count.
        order: `"lstm-first"` or `"attention-first"`.
        attention_type: `"multiplicative"` or `"additive"`, as for `SeqSelfAttention`.
        lstm_units: Size of each direction; by default half of `units`.
        residual: Add each layer's input to its output.
        pooling: A method of `GraphPooling`, or `"last"` for the LSTM's final states.
        dropout: Dropout rate before the layers and before the classes.
        **kwargs: `units`, `word_dropout` and `adversarial`, as for `TextClassifier`.
    """

    attention_methods = ("attention", "attention_output")

    def __init__(
        self,
        class_names: Sequence[Label],
        reader: TextReader,
        vocabulary: Vocabulary,
        *,
        recipe: str = "default",
        num_ngrams: int = 0,
        window: int = 64,
        order: str = "lstm-first",
        attention_type: str = "multiplicative",
        lstm_units: int | None = None,
        residual: bool = True,
        pooling: str = "attention",
        dropout: float = 0.3,
        **kwargs: Any,
    ) -> None:
        super().__init__(class_names, reader, vocabulary, **kwargs)
        check_count("window", window)
        check_choice("order", order, ("lstm-first", "attention-first"))
        check_choice("attention_type", attention_type, ("multiplicative", "additive"))
        check_choice("pooling", pooling, ("sum", "mean", "max", "attention", "last"))
        check_rate("dropout", dropout)
        lstm_units = self.units // 2 if lstm_units is None else lstm_units
        if pooling == "last" and order != "attention-first":
            raise ValueError("pooling='last' needs order='attention-first', to end in the LSTM.")
        if residual and pooling != "last" and 2 * lstm_units != self.units:
            raise ValueError(
                "`residual` needs `units` to be twice `lstm_units`. "
                f"Received: units={self.units}, lstm_units={lstm_units}"
            )
        self.recipe, self.num_ngrams, self.window, self.order = recipe, num_ngrams, window, order
        self.attention_type, self.lstm_units = attention_type, lstm_units
        self.residual, self.pooling, self.dropout = residual, pooling, dropout

        policy = {"dtype": self.dtype_policy}
        self.drop = keras.layers.Dropout(dropout, **policy)
        self.attention = SeqSelfAttention(attention_type=attention_type, name="attention", **policy)
        self.attention.build((None, None, 2 * lstm_units if order == "lstm-first" else self.units))
        self.bilstm = BiLSTM(lstm_units, return_sequences=pooling != "last", **policy)
        self.bilstm.build((None, None, self.units))
        if pooling != "last":
            self.pool = GraphPooling(pooling, **policy)
            self.pool.build((None, None, 2 * lstm_units))
        self.head = keras.layers.Dense(len(class_names), dtype="float32")
        self.head.build((None, 2 * lstm_units))
        if num_ngrams:
            self.ngrams = NgramScores(num_ngrams, len(class_names), reader.spec.unspaced)
            self.shares = self.add_weight(
                (2,), "ones", "float32", trainable=False, autocast=False, name="shares"
            )
        self.built = True

    @classmethod
    def from_data(
        cls,
        texts: Iterable[str],
        labels: Iterable[Label],
        language: str | Language | Parser,
        *,
        recipe: str = "default",
        **options: Any,
    ) -> TextAttentionClassifier:
        """A compiled model, sized for these texts and labels.

        Args:
            language: As for `gx.text.get_parser`.
            recipe: `"classic"` is Embedding(300) -> attention -> BiLSTM(356) -> Dense over 691
                tokens, which `fit` trains with Adam for one epoch in batches of 10.
            **options: `ngrams` (False leaves out the linear model); `features`, `split_mode`,
                `min_count` and `learning_rate`, as for `TextGraphClassifier.from_data`; and the
                constructor's arguments. They overrule the recipe.
        """
        check_choice("recipe", recipe, _FIT)
        options = _CLASSIC | options if recipe == "classic" else options
        return cls._from_data(as_texts(texts), labels, language, recipe=recipe, **options)

    @classmethod
    def _from_data(
        cls,
        texts: list[str],
        labels: Iterable[Label],
        language: str | Language | Parser,
        *,
        ngrams: bool = True,
        features: Collection[str] = FEATURES,
        split_mode: str | None = None,
        min_count: int = 4,
        learning_rate: float = 3e-3,
        **options: Any,
    ) -> TextAttentionClassifier:
        class_names = find_classes(as_labels(labels, len(texts)))
        reader = TextReader.using(get_parser(language, split_mode=split_mode, syntax=False))
        graphs = reader.to_graphs(texts)
        words = (batch["words"] for _, batch in batches(graphs, ["words"], PREDICT_BATCH_SIZE))
        keys = common_ngrams(words, reader.spec.unspaced) if ngrams else np.zeros(0)
        vocabulary = Vocabulary.of(graphs, reader.parser, features, min_count)
        model = cls(class_names, reader, vocabulary, num_ngrams=len(keys), **options)
        if len(keys):
            model.ngrams.keys.assign(keys)
        classic = keras.optimizers.Adam(learning_rate) if model.recipe == "classic" else None
        model.prepare_to_fit(len(texts), learning_rate, classic)
        return model

    def fit(self, x: Iterable[str], y: Iterable[Label], **options: Any) -> keras.callbacks.History:
        """As `TextClassifier.fit`. The epochs, and their history, are the network's alone.

        After them the linear model is fitted afresh, and the validation texts set `shares`.
        """
        return super().fit(x, y, **_FIT[self.recipe] | options)

    def _fit(
        self, data: LabelledTexts, validation: LabelledTexts, everything: LabelledTexts, *rest: Any
    ) -> keras.callbacks.History:
        if not self.num_ngrams:
            return super()._fit(data, validation, everything, *rest)
        self.shares.assign([1.0, 0.0])
        history = super()._fit(data, validation, everything, *rest)
        self.ngrams.solve(list(data.steps(PREDICT_BATCH_SIZE)))
        self.shares.assign(self._best_shares(list(validation.steps(PREDICT_BATCH_SIZE))))
        if len(data.labels) < len(everything.labels):
            self.ngrams.solve(list(everything.steps(PREDICT_BATCH_SIZE)))
        return history

    def _best_shares(self, steps: list[Step]) -> np.ndarray:
        if not steps:
            return USUAL_SHARES

        def both(batch: dict[str, Tensor]) -> Tensor:
            embedded = self.embed(batch)
            return ops.stack([self.logits(embedded), self._margins(embedded)])

        score = Traced(both, self.batch_spec)
        inputs, labels, weights = zip(*steps, strict=True)
        scores = np.concatenate([score(batch) for batch in inputs], axis=1)
        return best_shares(scores, np.concatenate(labels), np.concatenate(weights))

    def _margins(self, embedded: Embedded) -> Tensor:
        return ops.sum(embedded["ngram_scores"], axis=1) + self.ngrams.bias

    def embed(self, batch: dict[str, Tensor], training: bool = False) -> Embedded:
        embedded = super().embed(batch, training)
        if self.num_ngrams and not training:
            embedded["ngram_scores"] = self.ngrams(batch["words"])
        return embedded

    def gated(self, embedded: Embedded, gates: Tensor) -> Embedded:
        gated = super().gated(embedded, gates)
        if self.num_ngrams:
            gated["ngram_scores"] = embedded["ngram_scores"] * gates[..., None]
        return gated

    def forward(
        self, embedded: Embedded, training: bool = False
    ) -> tuple[Tensor, Tensor, Tensor, Windows]:
        """The logits; and for each piece, the attention layer's output and its scores."""
        windows = Windows(embedded["real"], self.window)
        h, real = self.drop(windows.cut(embedded["features"]), training=training), windows.real

        def recur(h: Tensor) -> Tensor:
            states = self.bilstm(h, mask=real)
            return h + states if self.residual and self.pooling != "last" else states

        if self.order == "lstm-first":
            h = recur(h)
        attended, scores = self.attention(h, mask=real, return_attention_scores=True)
        h = h + attended if self.residual else attended
        if self.order == "attention-first":
            h = recur(h)
        if self.pooling == "last":
            pooled = windows.mean(h)
        else:
            pooled = self.pool(windows.join(h), mask=embedded["real"])
        logits = self.head(self.drop(pooled, training=training))
        if "ngram_scores" in embedded:
            logits = self.shares[0] * logits + self.shares[1] * self._margins(embedded)
        return logits, attended, scores, windows

    def logits(self, embedded: Embedded, training: bool = False) -> Tensor:
        return self.forward(embedded, training)[0]

    def attention_links(self, embedded: Embedded) -> tuple[Tensor, Tensor]:
        _, _, scores, windows = self.forward(embedded)
        at = tf.where(windows.real[:, :, None] & windows.real[:, None])
        piece, target, source = tf.unstack(at, axis=1)
        ends = [tf.gather_nd(windows.positions, tf.stack([piece, i], 1)) for i in (source, target)]
        links = tf.stack([tf.gather(windows.texts, piece), *ends], axis=1)
        return links, tf.gather_nd(scores, at)[:, None, None]

    def attention_output(self, embedded: Embedded) -> Tensor:
        """`(B, T, F)`: what the attention layer gives for each token."""
        _, attended, _, windows = self.forward(embedded)
        return windows.join(attended)

    def attention_model(self) -> AttentionModel:
        """A model on the same weights: probabilities, the attention layer's output, its scores."""
        return AttentionModel(self)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "recipe": self.recipe,
            "num_ngrams": self.num_ngrams,
            "window": self.window,
            "order": self.order,
            "attention_type": self.attention_type,
            "lstm_units": self.lstm_units,
            "residual": self.residual,
            "pooling": self.pooling,
            "dropout": self.dropout,
        }
