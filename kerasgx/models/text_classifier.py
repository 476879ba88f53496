"""Keras's `fit`, `evaluate` and `predict` for raw strings."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from kerasgx.graphs.padding import Batch, length_buckets
from kerasgx.layers.checks import check_count, check_rate
from kerasgx.layers.neighbours import Tensor
from kerasgx.models.adversarial import worst_step
from kerasgx.models.classifier import Classifier, ClassWeight, averaging_momentum, validation_rows
from kerasgx.models.labelled_texts import LabelledTexts
from kerasgx.models.labels import Label
from kerasgx.models.token_embedding import TokenEmbedding
from kerasgx.text import TextGraph, get_parser
from kerasgx.text.parser import as_texts
from kerasgx.text.reader import TextReader, batches, to_arrays
from kerasgx.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from spacy.language import Language

_BATCH_SIZE = 32
PREDICT_BATCH_SIZE = 128

Embedded = dict[str, Tensor]
"""A batch after its look-ups: `features` `(B, T, units)`, `real` `(B, T)`, and any more."""


class TextClassifier(Classifier):
    """Base class of the text models. A subclass supplies `logits` and `attention_links`.

    Args:
        units: Size of a token's features.
        word_dropout: Share of tokens whose features are zeroed in training. This also shows the
            model the zeros that explanations take as their baseline.
        adversarial: In training, each text's features are moved, by up to this share of one token's
            length, in the direction that hurts most (Miyato et al., 2017). 0 turns it off.
    """

    kind = "text"

    def __init__(
        self,
        class_names: Sequence[Label],
        reader: TextReader,
        vocabulary: Vocabulary,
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
        self.reader, self.vocabulary = reader, vocabulary
        self.units, self.word_dropout, self.adversarial = units, word_dropout, adversarial
        self.embedding = TokenEmbedding(vocabulary, units, dtype=self.dtype_policy)
        self.drop_words = keras.layers.Dropout(
            word_dropout, (None, None, 1), dtype=self.dtype_policy
        )

    @property
    def batch_spec(self) -> dict[str, tf.TensorSpec]:
        """The tensors that `call` takes."""
        return {"words": tf.TensorSpec((None, None), "string")}

    def prepare_to_fit(
        self, num_texts: int, learning_rate: float, optimizer: keras.Optimizer | None = None
    ) -> None:
        """Takes the parser's word vectors, and compiles."""
        if self.embedding.has_vectors:
            self.embedding.set_vectors(self.reader.parser.vectors)
        optimizer = optimizer or keras.optimizers.AdamW(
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
        self.reader.parser = get_parser(nlp)

    def as_examples(self, texts: Iterable[str]) -> tuple[list[str], bool]:
        return as_texts(texts), isinstance(texts, str)

    def read(self, texts: Iterable[str]) -> list[TextGraph]:
        """The tokens, and any edges, that this model makes of texts."""
        return self.reader.to_graphs(texts)

    def batches(
        self, graphs: Sequence[TextGraph], batch_size: int = PREDICT_BATCH_SIZE
    ) -> Iterator[tuple[np.ndarray, Batch]]:
        """Padded batches for `call`, each with the positions in `graphs` of its rows."""
        return batches(graphs, self.batch_spec, batch_size)

    def embed(self, batch: dict[str, Tensor], training: bool = False) -> Embedded:
        features = self.drop_words(self.embedding(batch["words"]), training=training)
        return {"features": features, "real": tf.not_equal(batch["words"], "")}

    def gated(self, embedded: Embedded, gates: Tensor) -> Embedded:
        """`embedded` with each token scaled by its gate: 1 keeps the word, and 0 removes it."""
        features = embedded["features"]
        return embedded | {"features": features * ops.cast(gates, features.dtype)[..., None]}

    def logits(self, embedded: Embedded, training: bool = False) -> Tensor:
        raise NotImplementedError

    def attention_links(self, embedded: Embedded) -> tuple[Tensor, Tensor]:
        """`(E, 3)` rows of (text, source, target), and their attention, `(E, layers, heads)`."""
        raise NotImplementedError

    def call(self, batch: dict[str, Tensor], training: bool = False) -> Tensor:
        """Probabilities for one of `batches`."""
        return keras.activations.softmax(self.logits(self.embed(batch, training), training))

    def outputs_to_train(self, tape: tf.GradientTape, inputs: Any, labels: Tensor) -> Tensor:
        embedded = self.embed(inputs, training=True)
        if self.adversarial:
            with tape.stop_recording():
                step = worst_step(
                    lambda x: self.logits(embedded | {"features": x}), embedded["features"], labels
                )
            embedded["features"] += self.adversarial * step
        return keras.activations.softmax(self.logits(embedded, training=True))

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
        class_weight: ClassWeight = None,
        sample_weight: Sequence[float] | None = None,
        shuffle: bool = True,
        **options: Any,
    ) -> keras.callbacks.History:
        """Trains on texts `x` and labels `y`. Arguments are as in Keras, except:

        Args:
            validation_split: A share of each class, the same in every call. Equal texts stay on
                one side.
            patience: Stop after this many epochs without a lower validation loss, and keep the
                best weights. None, or no validation data, trains for all `epochs`.
            class_weight: Weights by class name, or `"balanced"`.
            **options: `callbacks`, `initial_epoch` and `verbose`; and `checkpoint`, a file in which
                to keep the state of training, and from which to go on if it exists.
        """
        texts, rng = as_texts(x), self.new_rng()
        data = everything = self._labelled(texts, y, class_weight, sample_weight)
        if validation_data is None:
            held = validation_rows(data.labels, validation_split, texts)
            data, validation = data.select(~held), data.select(held)
        else:
            validation = self._labelled(*validation_data)
        options |= {"epochs": epochs, "patience": patience}
        return self._fit(
            data, validation, everything, batch_size, rng if shuffle else None, options
        )

    def _fit(
        self,
        data: LabelledTexts,
        validation: LabelledTexts,
        everything: LabelledTexts,
        batch_size: int,
        rng: np.random.Generator | None,
        options: dict[str, Any],
    ) -> keras.callbacks.History:
        """`everything` is `data` and whatever was held out from it."""
        return self.run_epochs(
            lambda: data.steps(batch_size, rng),
            len(length_buckets(data.lengths, batch_size)),
            list(validation.steps(PREDICT_BATCH_SIZE)),
            **options,
        )

    def evaluate(
        self,
        x: Iterable[str],
        y: Iterable[Label],
        *,
        batch_size: int = PREDICT_BATCH_SIZE,
        sample_weight: Sequence[float] | None = None,
        **options: Any,
    ) -> Any:
        """The loss and metrics. `options` are `return_dict`, `callbacks` and `verbose`."""
        steps = self._labelled(x, y, None, sample_weight).steps(batch_size)
        return self.run_evaluation(list(steps), **options)

    def predict(
        self,
        x: Iterable[str],
        *,
        batch_size: int = PREDICT_BATCH_SIZE,
        client: Any = None,
        verbose: Any = 0,
    ) -> np.ndarray:
        """Probabilities: one row a text, one column for each of `class_names`.

        With a Dask `client`, its workers parse and predict.
        """
        if client is not None:
            return self.predict_on_cluster(client, as_texts(x), batch_size=batch_size)
        graphs = self.read(x)
        return self.predict_batches(self.batches(graphs, batch_size), len(graphs), verbose)

    def _labelled(
        self, x: Iterable[str], y: Iterable[Label], class_weight: Any = None, weights: Any = None
    ) -> LabelledTexts:
        if not (texts := as_texts(x)):
            raise ValueError("`x` must hold at least one text. Received: none")
        labels = self.class_indices(y, len(texts))
        weights = self.example_weights(labels, class_weight, weights)
        examples = [to_arrays(graph, self.batch_spec) for graph in self.read(texts)]
        return LabelledTexts(examples, labels, weights)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "reader": self.reader.get_config(),
            "vocabulary": asdict(self.vocabulary),
            "units": self.units,
            "word_dropout": self.word_dropout,
            "adversarial": self.adversarial,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Any:
        reader, vocabulary = TextReader(**config["reader"]), Vocabulary(**config["vocabulary"])
        return super().from_config(config | {"reader": reader, "vocabulary": vocabulary})
