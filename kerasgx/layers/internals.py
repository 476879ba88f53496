"""Every use of a private name of Keras or TensorFlow, each with its reason.

Look here first when a new version breaks a test. `tests/test_internals.py` checks each one, and
that no other module has any. It is in this package because the layers import no other.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import keras
import tensorflow as tf
from keras.src.backend.common.symbolic_scope import in_symbolic_scope
from tensorflow.core.protobuf.config_pb2 import CallableOptions
from tensorflow.python.framework import op_callbacks

Variables = Mapping[str, Any]
"""One layer's saved arrays, under the keys "0", "1" and so on."""


def under_xla() -> bool:
    """Whether the function being traced will be compiled by XLA. Nothing public tells."""
    return tf.__internal__.get_enclosing_xla_context() is not None


def only_finding_shapes() -> bool:
    """Whether Keras runs a layer on made-up inputs, as it does to build a model that it loads."""
    return in_symbolic_scope()


def call_flat(graph: Any, tensors: Sequence[tf.Tensor]) -> Any:
    """Calls a concrete function without binding its arguments, which the benchmarks show to pay."""
    return graph._call_flat(tensors, graph.captured_inputs)


def variable_place(optimizer: keras.Optimizer, variable: Any) -> int:
    """Where a variable stands among an optimizer's. Keras's guide to subclassing uses this too."""
    return optimizer._get_variable_index(variable)


def layers_within(layer: keras.Layer) -> list[keras.Layer]:
    """Lists a layer's sublayers at any depth. Only a `Model` has a public list of them."""
    return layer._flatten_layers(include_self=False)


def calls_by_depth(model: keras.Function) -> list[list[Any]]:
    """A Functional model's calls of layers, from its inputs on. A layer may be in other models."""
    return [nodes for _, nodes in sorted(model._nodes_by_depth.items(), reverse=True)]


def logits_behind(output: tf.Tensor) -> tf.Tensor:
    """What a Keras softmax or sigmoid was given. Probabilities near 1 have lost those digits."""
    return getattr(output, "_keras_logits", output)


@contextmanager
def watched_operations(watch: Callable[[tf.Operation], Any]) -> Iterator[None]:
    """Shows `watch` each operation that this thread adds to the graph that is being traced.

    It may return tensors to use in place of the operation's outputs, and does not see operations
    of its own. Nothing public looks inside a layer's `call`, where users' look-ups happen.
    """
    graph = tf.compat.v1.get_default_graph()

    def callback(kind: str, inputs: Any, attrs: Any, outputs: Any, **where: Any) -> Any:
        return watch(outputs[0].op) if where.get("graph") is graph and outputs else None

    op_callbacks.add_op_callback(callback)
    try:
        yield
    finally:
        op_callbacks.remove_op_callback(callback)


def text_rules(layer: keras.layers.TextVectorization) -> tuple[Any, Any, Any]:
    """Reads a layer's `standardize`, `split` and `ngrams`. `get_config` would copy functions."""
    return layer._standardize, layer._split, layer._ngrams


def split_words(layer: keras.layers.TextVectorization, texts: tf.Tensor) -> Any:
    """Splits texts as the layer does, but forms no n-grams. Its public call gives only ids."""
    without_ngrams = SimpleNamespace(**vars(layer) | {"_ngrams": None})
    return type(layer)._preprocess(without_ngrams, texts)


def token_ids(layer: keras.layers.TextVectorization, tokens: tf.Tensor) -> tf.Tensor:
    """Looks tokens up in the layer's vocabulary. Most of its output modes do not give these ids."""
    return layer._lookup_layer._lookup_dense(tokens)


def restored_epoch(model: keras.Model) -> int:
    """Reads the epoch at which Keras's `BackupAndRestore` callback wants training to go on."""
    return model._initial_epoch or 0


def averaged_weights(optimizer: keras.Optimizer) -> list[keras.Variable]:
    """An optimizer's running averages, which nothing public can set; none if it keeps none."""
    inner = getattr(optimizer, "inner_optimizer", optimizer)
    return inner._model_variables_moving_average if inner.use_ema else []


def redirect_reads(
    store: Any, variables_at: Callable[[str, Callable[[str], Variables]], Variables]
) -> None:
    """Makes Keras load each layer from `variables_at(its path, a reader of saved paths)`.

    Keras has no hook for weights that have moved. But the `store` that it gives to a model's
    `load_own_variables` is the one that it then asks for each layer within.
    """
    read = store.get
    store.get = lambda path: variables_at(path, read)


def load_into_session(session: tf.compat.v1.Session, folder: str) -> Any:
    """Loads an export as TF Serving does, without the public wrapper's deprecation warning."""
    return tf.compat.v1.saved_model.loader.load.__wrapped__(session, ["serve"], folder)


def unchecked_call(session: tf.compat.v1.Session, feeds: list[str], fetches: list[str]) -> Any:
    """Feeds arrays as TF Serving does. `Session.run` would cast them, and check their shapes."""
    return session._make_callable_from_options(CallableOptions(feed=feeds, fetch=fetches))
