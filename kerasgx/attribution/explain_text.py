"""Explanations of a text model's predictions."""

import weakref
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Protocol, overload, runtime_checkable

import numpy as np
import tensorflow as tf
from scipy.special import expit

from kerasgx.attribution.explanation import Explanation
from kerasgx.attribution.path_integral import PathIntegral, Quadrature
from kerasgx.text import TextGraph

Batch = dict[str, np.ndarray]


@runtime_checkable
class TextModel(Protocol):
    """What `explain` needs of a model."""

    class_names: list[Any]
    batch_spec: dict[str, tf.TensorSpec]

    def to_graphs(self, texts: Iterable[str]) -> list[TextGraph]: ...

    def batches(self, graphs: Sequence[TextGraph]) -> Iterator[tuple[np.ndarray, Batch]]:
        """Padded batches, each with the positions in `graphs` of its rows."""

    def embed(self, batch: Any) -> tf.Tensor:
        """`(B, N, units)`. Zeros must mean that there is no word."""

    def logits(self, embedded: tf.Tensor, batch: Any) -> tf.Tensor: ...


def log_odds(logits: tf.Tensor) -> tf.Tensor:
    """`log(p / (1 - p))` for every class. Unlike `p`, it does not flatten out near certainty."""
    logits = tf.cast(logits, "float32")
    top = tf.one_hot(tf.argmax(logits, axis=1), tf.shape(logits)[1], True, False)
    shifted = logits - tf.stop_gradient(tf.reduce_max(logits, axis=1, keepdims=True))
    # The sum over the other classes comes from a subtraction, except for the top class,
    # where that would lose all precision.
    shares = tf.exp(shifted)
    others = tf.math.log(tf.where(top, 1.0, tf.reduce_sum(shares, 1, keepdims=True) - shares))
    below_top = tf.reduce_logsumexp(tf.where(top, -1e30, shifted), axis=1, keepdims=True)
    return shifted - tf.where(top, below_top, others)


class _Traced:
    """A model's two halves, traced once for texts of any length."""

    def __init__(self, model: TextModel) -> None:
        proxy = weakref.proxy(model)
        embed = tf.function(lambda batch: proxy.embed(batch), [model.batch_spec], autograph=False)
        self.embed = embed.get_concrete_function()
        embedded = tf.TensorSpec.from_tensor(self.embed.outputs[0])
        self.integral = PathIntegral(
            lambda moving, batch: log_odds(proxy.logits(moving[0], batch)),
            ([tf.TensorSpec(embedded.shape, embedded.dtype)], model.batch_spec),
        )


_TRACED: weakref.WeakKeyDictionary[TextModel, _Traced] = weakref.WeakKeyDictionary()


@overload
def explain(model: TextModel, texts: str, target: Any = None, **options: Any) -> Explanation: ...
@overload
def explain(
    model: TextModel, texts: Iterable[str], target: Any = None, **options: Any
) -> list[Explanation]: ...
def explain(
    model: TextModel, texts: str | Iterable[str], target: Any = None, **options: Any
) -> Explanation | list[Explanation]:
    """Scores each token by integrated gradients: one `Explanation` for a text, a list for a list.

    The scores add up to the target's log-odds, less its log-odds on the same graph with every
    word's embedding set to zero.

    Args:
        model: A text model from `gx.models`.
        texts: A string, or several.
        target: One of `model.class_names`; by default the predicted class.
        **options: `tolerance`, `steps`, `max_steps` and `chunk_size`, as for
            `integrated_gradients`.
    """
    if not isinstance(model, TextModel):
        raise TypeError(
            "`model` must be a model from `gx.models`; `gx.integrated_gradients` takes any Keras "
            f"model. Received: {type(model).__name__}"
        )
    class_names = list(model.class_names)
    if target is not None and target not in class_names:
        raise ValueError(f"`target` must be one of {class_names}. Received: target={target!r}")
    quadrature = Quadrature(**options)
    graphs = model.to_graphs(texts)
    if model not in _TRACED:
        _TRACED[model] = _Traced(model)
    traced = _TRACED[model]

    explanations = {}
    for positions, batch in model.batches(graphs):
        embedded = traced.embed(batch).numpy()
        targets = None if target is None else np.full(len(positions), class_names.index(target))
        result = traced.integral([embedded], [np.zeros_like(embedded)], batch, targets, quadrature)
        scores = result.attributions[0].sum(axis=-1, dtype=float)
        for row, position in enumerate(positions.tolist()):
            explanations[position] = Explanation(
                graph=graphs[position],
                scores=scores[row, : len(graphs[position])],
                label=class_names[result.target[row]],
                probabilities=dict(
                    zip(class_names, expit(result.outputs[row]).tolist(), strict=True)
                ),
                delta=float(result.delta[row]),
                steps=int(result.steps[row]),
                converged=bool(result.converged[row]),
            )
    ordered = [explanations[position] for position in range(len(graphs))]
    return ordered[0] if isinstance(texts, str) else ordered
