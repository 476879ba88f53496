"""Keras's `fit`, `evaluate` and `predict` for raw strings."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from kerasgx.graphs.splits import hold_out
from kerasgx.layers.checks import check_count, check_rate
from kerasgx.layers.neighbours import Tensor
from kerasgx.models.batches import Example, LabelledTexts, length_buckets, pad
from kerasgx.models.classifier import Classifier, averaging_momentum, new_rng
from kerasgx.models.labels import Label
from kerasgx.models.token_embedding import TokenEmbedding
from kerasgx.text import TextGraph, get_parser
from kerasgx.text.encoder import KANJI_PER_WORD, TextEncoder
from kerasgx.text.parser import as_texts

if TYPE_CHECKING:
    from spacy.language import Language

_BATCH_SIZE = 32
_PREDICT_BATCH_SIZE = 128


class TextClassifier(Classifier):
    """Base class of the text models. A subclass supplies `logits`.

    Args:
        units: Size of a token's features.
        word_dropout: Share of tokens whose features are zeroed in training. This also shows the
            model the zeros that explanations take as their baseline.
        adversarial: In training, each text's features are moved, by up to this share of one token's
            length, in the direction that hurts most (Miyato et al., 2017). 0 turns it off.
    """

    batch_spec: ClassVar[dict[str, tf.TensorSpec]] = {
        "words": tf.TensorSpec((None, None), "int32"),
        "kanji": tf.TensorSpec((None, None, KANJI_PER_WORD), "int32"),
        "vectors": tf.TensorSpec((None, None), "int32"),
        "edges": tf.TensorSpec((None, None, 2), "int32"),
        "relations": tf.TensorSpec((None, None), "int32"),
    }

    def __init__(
        self,
        class_names: Sequence[Label],
        encoder: TextEncoder,
        *,
        units: int = 64,
        word_dropout: float = 0.15,
        adversarial: float = 0.5,
        **kwargs: Any,
    ) -> None:
        super().__init__(class_names, **kwargs)
        check_count("units", units)
        check_rate("word_dropout", word_dropout)
        check_rate("adversarial", adversarial)
        self.encoder = encoder
        self.units, self.word_dropout, self.adversarial = units, word_dropout, adversarial
        self.embedding = TokenEmbedding(encoder, units, dtype=self.dtype_policy)
        self.drop_words = keras.layers.Dropout(
            word_dropout, (None, None, 1), dtype=self.dtype_policy
        )

    def compile_for(self, num_texts: int, learning_rate: float) -> None:
        optimizer = keras.optimizers.AdamW(
            learning_rate,
            weight_decay=0.3,
            global_clipnorm=1.0,
            use_ema=True,
            ema_momentum=averaging_momentum(num_texts / _BATCH_SIZE),
        )
        optimizer.build(self.trainable_variables)
        self.compile(optimizer, "sparse_categorical_crossentropy", metrics=["accuracy"])

    def use_parser(self, nlp: Language) -> None:
        """Hands a loaded model the customised spaCy pipeline that it was trained with."""
        self.encoder.parser = get_parser(nlp)

    def to_graphs(self, texts: Iterable[str]) -> list[TextGraph]:
        """The graphs that this model makes of texts."""
        return self.encoder.to_graphs(texts)

    def batches(
        self, graphs: Sequence[TextGraph], batch_size: int = _PREDICT_BATCH_SIZE
    ) -> Iterator[tuple[np.ndarray, Example]]:
        """Padded batches for `call`, each with the positions in `graphs` of its rows."""
        for positions in length_buckets([len(graph) for graph in graphs], batch_size):
            yield positions, pad([self.encoder.encode(graphs[i]) for i in positions])

    def embed(self, batch: dict[str, Tensor], training: bool = False) -> Tensor:
        return self.drop_words(self.embedding(batch), training=training)

    def logits(self, embedded: Tensor, batch: dict[str, Tensor], training: bool = False) -> Tensor:
        raise NotImplementedError

    def call(self, batch: dict[str, Tensor], training: bool = False) -> Tensor:
        """Probabilities for one of `batches`. In training it also carries its `labels`."""
        embedded = self.embed(batch, training)
        if "labels" in batch and self.adversarial:
            embedded += ops.stop_gradient(self._worst_step(embedded, batch))
        return keras.activations.softmax(self.logits(embedded, batch, training))

    def _worst_step(self, embedded: Tensor, batch: dict[str, Tensor]) -> Tensor:
        start = ops.stop_gradient(embedded)
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(start)
            loss = ops.sparse_categorical_crossentropy(
                batch["labels"], self.logits(start, batch), True
            )
        # The step grows with how well a text is already known. At full size from the start, it
        # can outweigh a weak signal, and the model then learns nothing.
        chance = 1 / len(self.class_names)
        known = ops.relu(ops.exp(-loss) - chance)[:, None, None] / (1 - chance)
        gradient, text = ops.cast(tape.gradient(loss, start), "float32"), (1, 2)
        # A text that is classified with certainty has a gradient too small to square.
        gradient /= ops.max(ops.abs(gradient), text, keepdims=True) + 1e-30
        # Measured in one token's length: a share of the whole text's could erase a long text's
        # one telling word.
        squares = ops.sum(ops.square(ops.cast(start, "float32")), axis=-1, keepdims=True)
        tokens = ops.sum(ops.cast(squares > 0, "float32"), text, keepdims=True)
        length = ops.sqrt(ops.sum(squares, text, keepdims=True) / ops.maximum(tokens, 1))
        return ops.cast(
            self.adversarial * known * length * tf.math.l2_normalize(gradient, text), start.dtype
        )

    def train_step(self, data: Any) -> dict[str, Tensor]:
        batch, labels, weights = keras.utils.unpack_x_y_sample_weight(data)
        return super().train_step((batch | {"labels": labels}, labels, weights))

    def inputs_spec(self, training: bool) -> dict[str, tf.TensorSpec]:
        return self.batch_spec

    def fit(
        self,
        x: Iterable[str],
        y: Iterable[Label],
        *,
        epochs: int = 40,
        batch_size: int = _BATCH_SIZE,
        validation_split: float = 0.1,
        validation_data: tuple[Iterable[str], Iterable[Label]] | None = None,
        patience: int | None = 5,
        class_weight: dict[Label, float] | None = None,
        sample_weight: Sequence[float] | None = None,
        shuffle: bool = True,
        **options: Any,
    ) -> keras.callbacks.History:
        """Trains on texts `x` and labels `y`. Arguments are as in Keras, except:

        Args:
            validation_split: Drawn at random from each class; equal texts stay on one side.
            patience: Stop after this many epochs without a lower validation loss, and keep the
                best weights. None, or no validation data, trains for all `epochs`.
            class_weight: Weights by class name.
            **options: `callbacks`, `initial_epoch` and `verbose`.
        """
        texts, rng = as_texts(x), new_rng()
        data = self._labelled(texts, y, class_weight, sample_weight)
        if validation_data is None:
            held = hold_out(data.labels, validation_split, rng, texts)
            data, validation = data.select(~held), data.select(held)
        else:
            validation = self._labelled(*validation_data)
        return self.run_epochs(
            lambda: data.steps(batch_size, rng if shuffle else None),
            len(length_buckets(data.lengths, batch_size)),
            list(validation.steps(_PREDICT_BATCH_SIZE)),
            epochs=epochs,
            patience=patience,
            **options,
        )

    def evaluate(
        self,
        x: Iterable[str],
        y: Iterable[Label],
        *,
        batch_size: int = _PREDICT_BATCH_SIZE,
        sample_weight: Sequence[float] | None = None,
        **options: Any,
    ) -> Any:
        """The loss and metrics. `options` are `return_dict`, `callbacks` and `verbose`."""
        steps = self._labelled(x, y, None, sample_weight).steps(batch_size)
        return self.run_evaluation(list(steps), **options)

    def predict(
        self, x: Iterable[str], *, batch_size: int = _PREDICT_BATCH_SIZE, verbose: Any = 0
    ) -> np.ndarray:
        """Probabilities: one row a text, one column for each of `class_names`."""
        graphs = self.to_graphs(x)
        self.make_predict_function()
        probabilities = np.zeros((len(graphs), len(self.class_names)), np.float32)
        for positions, batch in self.batches(graphs, batch_size):
            probabilities[positions] = self.predict_function(batch)
        return probabilities

    def _labelled(
        self, x: Iterable[str], y: Iterable[Label], class_weight: Any = None, weights: Any = None
    ) -> LabelledTexts:
        if not (texts := as_texts(x)):
            raise ValueError("`x` must hold at least one text. Received: none")
        labels = self.class_indices(y, len(texts))
        weights = self.example_weights(labels, class_weight, weights)
        return LabelledTexts(
            [self.encoder.encode(g) for g in self.to_graphs(texts)], labels, weights
        )

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "encoder": self.encoder.get_config(),
            "units": self.units,
            "word_dropout": self.word_dropout,
            "adversarial": self.adversarial,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Any:
        return super().from_config(config | {"encoder": TextEncoder(**config["encoder"])})

    def save_assets(self, dir_path: str) -> None:
        self.encoder.save_assets(dir_path)

    def load_assets(self, dir_path: str) -> None:
        self.encoder.load_assets(dir_path)
