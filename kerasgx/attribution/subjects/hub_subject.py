"""KerasHub's BERT and DistilBERT classifiers, explained word by word."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from kerasgx.attribution.integral.gates import Gated, GatedFunction, Quantity
from kerasgx.attribution.integral.path_integral import LARGEST_OUTPUT
from kerasgx.attribution.results.explanation import Explanation
from kerasgx.attribution.results.maps import rollout
from kerasgx.attribution.results.text_explanation import TextExplanation
from kerasgx.attribution.subjects.methods import GATE_METHODS, Request
from kerasgx.attribution.subjects.subject import Subject
from kerasgx.attribution.taps import layers_in, recorded_attention, tapped
from kerasgx.graphs.padding import length_buckets, pad
from kerasgx.layers.internals import logits_behind
from kerasgx.schema import refuse_node
from kerasgx.tasks import Classification, MultiLabel, Regression, Task
from kerasgx.text import TextGraph
from kerasgx.text.parser import as_texts
from kerasgx.tracing import Traced

_BATCH_SIZE = 16
_CHUNK = re.compile(r"[^ \t\n\r\f]+")
_REGRESSION_LOSS = re.compile(r"^mean_.*error|^(mse|mae|huber|log_cosh)", re.IGNORECASE)
_CJK = "\u3400-\u4dbf\u4e00-\u9fff"
_WORD = re.compile(rf"[^\W_{_CJK}]+|.", re.DOTALL)
_SPEC = {
    # A piece's word counts from 1; special tokens and padding have 0.
    "word": tf.TensorSpec((None, None), "int32"),
    "ids": tf.TensorSpec((None, None), "int32"),
    "real": tf.TensorSpec((None, None), "bool"),
    # Never read. It stands in for the model's activations, whose size sets how many run at once.
    "ballast": tf.TensorSpec((None, None, 64), "bool"),
}

Tensors = dict[str, Any]


def is_hub_classifier(model: Any) -> bool:
    tokenizer = getattr(getattr(model, "preprocessor", None), "tokenizer", None)
    return hasattr(tokenizer, "suffix_indicator") and hasattr(model, "num_classes")


class HubSubject(Subject):
    """A KerasHub classifier. A closed gate turns a word into [MASK]s, and special tokens stay."""

    methods = (*GATE_METHODS, "attention")

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self._tokenizer = model.preprocessor.tokenizer
        quantity = Quantity(self.task.explained, *LARGEST_OUTPUT)
        self._function = GatedFunction(self._logits, quantity, _SPEC)
        self._attention = Traced(self._attention_layers, _SPEC)

    @property
    def task(self) -> Task:
        """What the activation and the loss call for. Outputs go by number or by `class_names`."""
        model, count = self._model, self._model.num_classes
        loss = getattr(model.loss, "name", None) or getattr(model.loss, "__name__", model.loss)
        names = getattr(model, "class_names", None)
        if isinstance(loss, str) and _REGRESSION_LOSS.search(loss):
            return Regression(tuple(names or range(count)), (0.0,) * count, (1.0,) * count)
        if count > 1 and getattr(model, "activation", None) is keras.activations.sigmoid:
            return MultiLabel(tuple(names or range(count)))
        return Classification(tuple(names or range(max(2, count))))

    def _logits(self, gates: tf.Tensor | None, fixed: Tensors) -> tf.Tensor:
        def fade(call: Any, ids: tf.Tensor, **options: Any) -> tf.Tensor:
            assert gates is not None
            own = tf.gather(
                tf.pad(gates, [(0, 0), (1, 0)], constant_values=1), fixed["word"], batch_dims=1
            )
            words, masked = call(ids), call(tf.constant([[self._tokenizer.mask_token_id]]))
            return masked + tf.cast(own, words.dtype)[..., None] * (words - masked)

        given = {
            "token_ids": fixed["ids"],
            "padding_mask": tf.cast(fixed["real"], "int32"),
            "segment_ids": tf.zeros_like(fixed["ids"]),
        }
        with tapped({} if gates is None else {self._model.backbone.token_embedding: fade}):
            output = self._model({name: given[name] for name in self._model.input}, training=False)
        logits = logits_behind(output)
        return (
            tf.pad(logits, [(0, 0), (1, 0)]) if logits.shape[1] < len(self.task.names) else logits
        )

    def _attention_layers(self, fixed: Tensors) -> list[tf.Tensor]:
        with recorded_attention(layers_in(self._model, keras.layers.MultiHeadAttention)) as calls:
            self._logits(None, fixed)
        return [scores for _, scores in calls]

    def _examples(self, inputs: Any, node: Any) -> tuple[list[Any], bool]:
        refuse_node(node)
        return as_texts(inputs), isinstance(inputs, str)

    def _pieces(self, strings: list[str]) -> dict[str, list[int]]:
        ids = self._tokenizer.tokenize(strings) if strings else []
        return {string: [int(i) for i in own] for string, own in zip(strings, ids, strict=True)}

    def _read(self, text: str) -> tuple[TextGraph, Tensors]:
        """A text's words, and the arrays that the model runs on.

        White space always ends a word. Finer cuts are kept where they change no piece.
        """
        chunks = list(_CHUNK.finditer(text))
        finer = [list(_WORD.finditer(text, *chunk.span())) for chunk in chunks]
        pieces = self._pieces(list({found[0] for found in chain(chunks, *finer)}))
        words = []
        for chunk, parts in zip(chunks, finer, strict=True):
            same = [i for part in parts for i in pieces[part[0]]] == pieces[chunk[0]]
            words += [word for word in (parts if same else [chunk]) if pieces[word[0]]]
        ids = [i for word in words for i in pieces[word[0]]]
        if len(ids) + 2 > (limit := self._model.preprocessor.sequence_length):
            raise ValueError(
                f"This model reads {limit} word pieces, and would cut a text of {len(ids) + 2} "
                f"short: {text[:40]!r}. Explain it in parts."
            )
        owners = [i + 1 for i, word in enumerate(words) for _ in pieces[word[0]]]
        arrays = {
            "word": np.array([0, *owners, 0], np.int32),
            "ids": np.array(
                [self._tokenizer.cls_token_id, *ids, self._tokenizer.sep_token_id], np.int32
            ),
            "real": np.ones(len(ids) + 2, bool),
            "ballast": np.zeros((len(ids) + 2, 64), bool),
        }
        return TextGraph.unlinked(text, [word.span() for word in words]), arrays

    def batches(self, examples: Sequence[Any]) -> Iterator[Gated]:
        return self._batches([self._read(text) for text in examples])

    def _batches(self, read: list[tuple[TextGraph, Tensors]]) -> Iterator[Gated]:
        for rows in length_buckets([len(arrays["ids"]) for _, arrays in read], _BATCH_SIZE):
            counts = np.array([len(read[row][0]) for row in rows])
            fixed = pad([read[row][1] for row in rows])
            yield Gated(self._function, fixed, rows, counts, (max(1, counts.max()),))

    def explain(
        self, examples: Sequence[Any], request: Request
    ) -> Iterator[tuple[int, Explanation]]:
        read = [self._read(text) for text in examples]
        for gated in self._batches(read):
            scored = request.score(gated, partial(self._rollout, gated))
            for position, fields in zip(gated.positions, scored, strict=True):
                yield position, TextExplanation(read[position][0], **fields)

    def _rollout(self, gated: Gated) -> np.ndarray:
        """How much of [CLS], which the classifier reads, comes from each word."""
        by_piece = rollout([scores.numpy() for scores in self._attention(gated.fixed)])[:, 0]
        return np.stack(
            [
                np.bincount(words, shares, gated.shape[0] + 1)[1:]
                for words, shares in zip(gated.fixed["word"], by_piece, strict=True)
            ]
        )

    def attention(self, text: str) -> tuple[list[str], list[np.ndarray]]:
        """The word pieces, and each layer's `(heads, pieces, pieces)` scores."""
        arrays = self._read(text)[1]
        tokens = [self._tokenizer.id_to_token(i) for i in arrays["ids"].tolist()]
        return tokens, [scores[0].numpy() for scores in self._attention(pad([arrays]))]
