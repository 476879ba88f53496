"""Keras's `fit`, `evaluate` and `predict` for raw strings."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from kerasgx.layers.checks import check_count, check_rate
from kerasgx.layers.neighbours import Tensor
from kerasgx.models.batches import Example, length_buckets, pad
from kerasgx.models.classifier import Classifier, new_rng
from kerasgx.models.labels import Label, hold_out
from kerasgx.models.token_embedding import TokenEmbedding
from kerasgx.text import TextGraph, get_parser
from kerasgx.text.encoder import KANJI_PER_WORD, TextEncoder
from kerasgx.text.parser import as_texts

if TYPE_CHECKING:
    from spacy.language import Language

_BATCH_SIZE = 32
_PREDICT_BATCH_SIZE = 128
_FILLS = {"edges": -1}


class TextClassifier(Classifier):
    """Base class of the text models. A subclass supplies `logits`.

    Args:
        units: Size of a token's features.
        word_dropout: Share of tokens whose features are zeroed in training. This also shows the
            model the zeros that explanations take as their baseline.
        adversarial: In training, each text's features are moved, by this share of one token's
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
        adversarial: float = 0.2,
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
        # The weights that are validated and kept are an average over about two epochs.
        averaged_steps = min(100, 2 * math.ceil(num_texts / _BATCH_SIZE))
        optimizer = keras.optimizers.AdamW(
            learning_rate,
            weight_decay=0.3,
            global_clipnorm=1.0,
            use_ema=True,
            ema_momentum=1 - 1 / averaged_steps,
        )
        optimizer.build(self.trainable_variables)
        # XLA would compile again for every batch's length.
        self.compile(
            optimizer, "sparse_categorical_crossentropy", metrics=["accuracy"], jit_compile=False
        )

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
            yield positions, pad([self.encoder.encode(graphs[i]) for i in positions], _FILLS)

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
        gradient, text = ops.cast(tape.gradient(loss, start), "float32"), (1, 2)
        # A text that is classified with certainty has a gradient too small to square.
        gradient /= ops.max(ops.abs(gradient), text, keepdims=True) + 1e-30
        # Measured in one token's length: a share of the whole text's could erase a long text's
        # one telling word.
        squares = ops.sum(ops.square(ops.cast(start, "float32")), axis=-1, keepdims=True)
        tokens = ops.sum(ops.cast(squares > 0, "float32"), text, keepdims=True)
        length = ops.sqrt(ops.sum(squares, text, keepdims=True) / ops.maximum(tokens, 1))
        return ops.cast(
            self.adversarial * length * tf.math.l2_normalize(gradient, text), start.dtype
        )

    def train_step(self, data: Any) -> dict[str, Tensor]:
        batch, labels, weights = keras.utils.unpack_x_y_sample_weight(data)
        return super().train_step((batch | {"labels": labels}, labels, weights))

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
        callbacks: Iterable[keras.callbacks.Callback] | None = None,
        shuffle: bool = True,
        **kwargs: Any,
    ) -> keras.callbacks.History:
        """Trains on texts `x` and labels `y`. Other arguments are as in Keras, except:

        Args:
            validation_split: Drawn at random from each class; equal texts stay on one side.
            patience: Stop after this many epochs without a lower validation loss, and keep the
                best weights. None, or no validation data, trains for all `epochs`.
            class_weight: Weights by class name.
        """
        texts = as_texts(x)
        labels = self.class_indices(y, len(texts))
        weights = self.example_weights(labels, class_weight, sample_weight)
        rng, validation = new_rng(), None
        held = np.zeros(len(texts), bool)
        if validation_data is not None:
            validation = self._labelled_dataset(*validation_data)
        elif (held := hold_out(labels, validation_split, rng, texts)).any():
            rows = np.flatnonzero(held)
            validation = self._dataset([texts[i] for i in rows], labels[rows], weights[rows])
        rows = np.flatnonzero(~held)
        training = self._dataset(
            [texts[i] for i in rows],
            labels[rows],
            weights[rows],
            batch_size,
            rng if shuffle else None,
        )
        return super().fit(
            training,
            epochs=epochs,
            validation_data=validation,
            callbacks=self.training_callbacks(callbacks, None if validation is None else patience),
            shuffle=False,
            **kwargs,
        )

    def evaluate(
        self,
        x: Any,
        y: Iterable[Label] | None = None,
        *,
        batch_size: int | None = None,
        sample_weight: Sequence[float] | None = None,
        **kwargs: Any,
    ) -> Any:
        """The loss and metrics on texts `x` and labels `y`."""
        if not isinstance(x, tf.data.Dataset):
            x = self._labelled_dataset(x, y, sample_weight, batch_size or _PREDICT_BATCH_SIZE)
        return super().evaluate(x, **kwargs)

    def predict(
        self, x: Iterable[str], *, batch_size: int = _PREDICT_BATCH_SIZE, verbose: Any = 0
    ) -> np.ndarray:
        """Probabilities: one row a text, one column for each of `class_names`."""
        graphs = self.to_graphs(x)
        probabilities = np.zeros((len(graphs), len(self.class_names)), np.float32)
        progress = keras.utils.Progbar(len(graphs), verbose=int(bool(verbose)), unit_name="text")
        for positions, batch in self.batches(graphs, batch_size):
            probabilities[positions] = self._probabilities(batch)
            progress.add(len(positions))
        return probabilities

    # Keras's own predict loop takes tens of milliseconds to set up, on every call.
    @tf.function(input_signature=[batch_spec], autograph=False)
    def _probabilities(self, batch: dict[str, Tensor]) -> Tensor:
        return self(batch, training=False)

    def _labelled_dataset(
        self, x: Any, y: Any, weights: Any = None, batch_size: int = _PREDICT_BATCH_SIZE
    ) -> tf.data.Dataset:
        texts = as_texts(x)
        labels = self.class_indices(y, len(texts))
        return self._dataset(texts, labels, self.example_weights(labels, None, weights), batch_size)

    def _dataset(
        self,
        texts: list[str],
        labels: np.ndarray,
        weights: np.ndarray,
        batch_size: int = _PREDICT_BATCH_SIZE,
        rng: np.random.Generator | None = None,
    ) -> tf.data.Dataset:
        if not texts:
            raise ValueError("`x` must hold at least one text. Received: none")
        examples = [self.encoder.encode(graph) for graph in self.to_graphs(texts)]
        lengths = [len(example["words"]) for example in examples]

        def epoch() -> Iterator[tuple[Example, np.ndarray, np.ndarray]]:
            for rows in length_buckets(lengths, batch_size, rng):
                yield pad([examples[i] for i in rows], _FILLS), labels[rows], weights[rows]

        spec = (self.batch_spec, tf.TensorSpec([None], "int32"), tf.TensorSpec([None], "float32"))
        count = tf.data.experimental.assert_cardinality(len(length_buckets(lengths, batch_size)))
        return tf.data.Dataset.from_generator(epoch, output_signature=spec).apply(count)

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
