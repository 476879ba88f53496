"""The zoo's models of texts and tables: an example is a row of tokens or columns."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, Protocol, runtime_checkable

import numpy as np
import tensorflow as tf

from kerasgx.attribution.integral.gates import Gated, GatedFunction
from kerasgx.attribution.results.explanation import Explanation
from kerasgx.attribution.results.table_explanation import TableExplanation
from kerasgx.attribution.results.text_explanation import TextExplanation
from kerasgx.attribution.subjects.methods import GATE_METHODS, Request
from kerasgx.attribution.subjects.subject import Subject
from kerasgx.graphs.examples import refuse_node
from kerasgx.text import TextGraph
from kerasgx.tracing import Traced

Tensors = dict[str, Any]


@runtime_checkable
class RowModel(Protocol):
    """What explaining needs of a text or table model.

    One with attention also has `attention_links`, and perhaps `attention_output`.
    """

    class_names: list[Any]
    batch_spec: dict[str, tf.TensorSpec]
    attention_methods: tuple[str, ...]

    def as_examples(self, inputs: Any) -> tuple[list[Any], bool]:
        """`inputs` as a list of texts or rows, and whether it was just one."""

    def read(self, inputs: Any) -> list[Any]:
        """A `TextGraph` for each text, or a dict for each row of a table."""

    def batches(self, examples: Sequence[Any]) -> Iterator[tuple[np.ndarray, Tensors]]:
        """Padded batches, each with the positions in `examples` of its rows."""

    def embed(self, batch: Tensors) -> Tensors:
        """All that `logits` needs. `"real"` is `(B, N)`, true for each token or column."""

    def gated(self, embedded: Tensors, gates: tf.Tensor) -> Tensors: ...

    def logits(self, embedded: Tensors) -> tf.Tensor: ...


def gated_logits(model: RowModel, gates: tf.Tensor, embedded: Tensors) -> tf.Tensor:
    return model.logits(model.gated(embedded, gates))


def attention_scores(model: Any, method: str, embedded: Tensors) -> tf.Tensor:
    """`(B, N)`: the attention that each token receives, or its largest attention output."""
    if method == "attention_output":
        return tf.reduce_max(model.attention_output(embedded), axis=-1)
    links, scores = model.attention_links(embedded)
    received = tf.reduce_mean(tf.cast(scores, "float32"), axis=(1, 2))
    return tf.scatter_nd(links[:, :2], received, tf.shape(embedded["real"]))


def attention_matrices(model: Any, embedded: Tensors) -> tf.Tensor:
    """`(B, layers, heads, N, N)`, in which row i is what token i attends to."""
    links, scores = model.attention_links(embedded)
    count, length = tf.unstack(tf.shape(embedded["real"]))
    shape = tf.concat([[count, length, length], tf.shape(scores)[1:]], 0)
    by_source = tf.scatter_nd(tf.cast(links, "int32"), tf.cast(scores, "float32"), shape)
    return tf.transpose(tf.ensure_shape(by_source, [None] * 5), (0, 3, 4, 2, 1))


class RowSubject(Subject):
    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self.methods = (*GATE_METHODS, *model.attention_methods)
        # A bound method would keep the model alive.
        self._embed = Traced(lambda batch: model.embed(batch), model.batch_spec)
        spec = {
            name: tf.TensorSpec((None, *tensor.shape[1:]), tensor.dtype)
            for name, tensor in self._embed.graph.structured_outputs.items()
        }
        self._function = GatedFunction(partial(gated_logits, model), spec)
        self._inside = {
            name: Traced(partial(attention_scores, model, name), spec)
            for name in model.attention_methods
        }

    def examples(self, inputs: Any, node: Any) -> tuple[list[Any], bool]:
        refuse_node(node)
        return self._model.as_examples(inputs)

    def batches(self, examples: Sequence[Any]) -> Iterator[Gated]:
        return self._batches(self._model.read(examples))

    def _batches(self, read: list[Any]) -> Iterator[Gated]:
        for positions, batch in self._model.batches(read):
            fixed = {name: tensor.numpy() for name, tensor in self._embed(batch).items()}
            real = fixed["real"]
            yield Gated(self._function, fixed, positions, real.sum(axis=1), real.shape[1:])

    def explain(
        self, examples: Sequence[Any], request: Request
    ) -> Iterator[tuple[int, Explanation]]:
        read = self._model.read(examples)
        for gated in self._batches(read):
            scored = request.score(gated, partial(self._look_inside, request.method, gated))
            for position, fields in zip(gated.positions, scored, strict=True):
                kind = (
                    TextExplanation if isinstance(read[position], TextGraph) else TableExplanation
                )
                yield position, kind(read[position], **fields)

    def _look_inside(self, method: str, gated: Gated) -> np.ndarray:
        return self._inside[method](gated.fixed).numpy()
