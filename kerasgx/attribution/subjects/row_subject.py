"""The zoo's models of texts and tables: an example is a row of tokens or columns."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from kerasgx.attribution.integral.gates import Gated, GatedFunction, GateFunction
from kerasgx.attribution.integral.path_integral import Integral
from kerasgx.attribution.integral.quadrature import Rule
from kerasgx.attribution.results.explanation import Explanation
from kerasgx.attribution.results.table_explanation import TableExplanation
from kerasgx.attribution.results.text_explanation import TextExplanation
from kerasgx.attribution.results.text_table_explanation import TextTableExplanation
from kerasgx.attribution.subjects.methods import GATE_METHODS, Request
from kerasgx.attribution.subjects.subject import Subject, ZooModel, quantity_of
from kerasgx.chunks import TOKENS_AT_ONCE, with_few_rows
from kerasgx.tracing import Traced

Tensors = dict[str, tf.Tensor]


def gated_outputs(model: ZooModel, gates: tf.Tensor, encoded: Tensors) -> tf.Tensor:
    """The model's outputs, with each token or column scaled by its gate."""
    return model.calibrated_outputs(model.encoder.gated(encoded, gates))


def attention_scores(model: ZooModel, method: str, encoded: Tensors) -> tf.Tensor:
    """`(B, N)`: the attention that each token receives, or its largest attention output."""
    if method == "attention_output":
        return tf.reduce_max(model.network.attention_output(encoded), axis=-1)
    links, scores = model.network.attention_links(encoded)
    received = tf.reduce_mean(tf.cast(scores, "float32"), axis=(1, 2))
    return tf.scatter_nd(links[:, :2], received, tf.shape(encoded["real"]))


def attention_matrices(model: ZooModel, encoded: Tensors) -> tf.Tensor:
    """The `(B, layers, heads, N, N)` attention, in which row i is what token i attends to."""
    links, scores = model.network.attention_links(encoded)
    count, length = tf.unstack(tf.shape(encoded["real"]))
    shape = tf.concat([[count, length, length], tf.shape(scores)[1:]], 0)
    by_source = tf.scatter_nd(tf.cast(links, "int32"), tf.cast(scores, "float32"), shape)
    return tf.transpose(tf.ensure_shape(by_source, [None] * 5), (0, 3, 4, 2, 1))


@dataclass(frozen=True)
class _ShortTexts:
    """Integrates so few points at once that a transformer can keep their states for the gradient.

    Otherwise it must run twice, to bound its memory.
    """

    usual: GatedFunction
    with_few_rows: GatedFunction
    points: int

    def choose(self, explained: np.ndarray) -> Any:
        return self.usual.choose(explained)

    def evaluate(self, gates: np.ndarray, rows: np.ndarray, fixed: Any) -> np.ndarray:
        return self.usual.evaluate(gates, rows, fixed)

    def integrate(
        self, gates: np.ndarray, fixed: Any, target: np.ndarray, rule: Rule, chunk: int | None
    ) -> Integral:
        chunk = min(chunk or self.points, self.points)
        return self.with_few_rows.integrate(gates, fixed, target, rule, chunk)


class RowSubject(Subject):
    """A zoo model of texts or tables, with a gate for each token or column.

    Args:
        result: Makes an explanation from what the schema has read and from its `ScoreFields`.
    """

    def __init__(self, result: Callable[..., Explanation], model: ZooModel) -> None:
        super().__init__(model)
        self.methods = (*GATE_METHODS, *model.network.attention_methods)
        self._result = result
        self._encode = Traced(model.encoder.encode_raw, model.encoder.raw_spec)
        spec = {
            name: tf.TensorSpec((None, *tensor.shape[1:]), tensor.dtype)
            for name, tensor in self._encode.graph.structured_outputs.items()
        }
        forward, quantity = partial(gated_outputs, model), quantity_of(model)
        self._function = GatedFunction(forward, quantity, spec)
        self._with_few_rows = GatedFunction(with_few_rows()(forward), quantity, spec)
        self._inside = {
            name: Traced(partial(attention_scores, model, name), spec)
            for name in model.network.attention_methods
        }

    def batches(self, examples: Sequence[Any]) -> Iterator[Gated]:
        return self._batches(self._model.schema.read(examples))

    def _batches(self, read: list[Any]) -> Iterator[Gated]:
        for positions, batch in self._model.schema.batches(read):
            fixed = {name: tensor.numpy() for name, tensor in self._encode(batch).items()}
            real = fixed["real"]
            function = self._function_for(batch)
            yield Gated(function, fixed, positions, real.sum(axis=1), real.shape[1:])

    def _function_for(self, batch: dict[str, np.ndarray]) -> GateFunction:
        if "pieces" not in batch or batch["pieces"][0].size > TOKENS_AT_ONCE:
            return self._function
        points = TOKENS_AT_ONCE // (batch["pieces"][0].size + 2) or 1
        return _ShortTexts(self._function, self._with_few_rows, points)

    def explain(
        self, examples: Sequence[Any], request: Request
    ) -> Iterator[tuple[int, Explanation]]:
        read = self._model.schema.read(examples)
        for gated in self._batches(read):
            scored = request.score(gated, partial(self._look_inside, request.method, gated))
            for position, fields in zip(gated.positions, scored, strict=True):
                yield position, self._result(read[position], **fields)

    def _look_inside(self, method: str, gated: Gated) -> np.ndarray:
        return self._inside[method](gated.fixed).numpy()


text_subject = partial(RowSubject, TextExplanation)
table_subject = partial(RowSubject, TableExplanation)
text_table_subject = partial(RowSubject, TextTableExplanation.of)
