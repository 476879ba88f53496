"""Steps under a `tf.distribute` strategy. Each worker deals every batch, and takes its share."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

Share = Callable[[Any, np.ndarray], Any]
"""(a batch's inputs, some of its rows) -> the inputs for those."""


def on_replicas(
    model: keras.Model, step: Callable[..., Any], spec: Any, share: Share
) -> Callable[..., Any]:
    """`step` for a whole batch, with the same gradient as one process would find."""
    strategy = model.distribute_strategy
    count, spread = (
        strategy.num_replicas_in_sync,
        strategy.experimental_distribute_values_from_function,
    )
    local = [
        int(i)
        for i in strategy.experimental_local_results(spread(lambda c: c.replica_id_in_sync_group))
    ]

    # Traced once: workers that traced at different moments would wait for each other for ever.
    @tf.function(input_signature=[[spec] * len(local)], autograph=False)
    def run(shares: list[Any]) -> Any:
        strategy.run(step, (spread(lambda c: shares[local.index(c.replica_id_in_sync_group)]),))
        return model.get_metrics_result()

    def own_share(data: Any, replica: int) -> Any:
        inputs, labels, weights = data
        if len(labels) < count:
            return data
        rows = np.array_split(np.arange(len(labels)), count)[replica]
        return share(inputs, rows), labels[rows], weights[rows]

    return lambda data: run([own_share(data, replica) for replica in local])


def agreed_seed(strategy: tf.distribute.Strategy, seed: int) -> int:
    """The first worker's, so that all hold out and shuffle alike."""
    if strategy.num_replicas_in_sync == 1:
        return seed
    with strategy.scope():
        return int(tf.Variable(seed, dtype="int64", trainable=False).numpy())


def weight_of_share(labels: tf.Tensor) -> tf.Tensor | float:
    """Keras takes the mean of the replicas' means, so a larger share must weigh more."""
    context = tf.distribute.get_replica_context()
    if context.num_replicas_in_sync == 1:
        return 1.0
    size = tf.cast(tf.size(labels), "float32")
    return size / context.all_reduce("mean", size)


def clipped_as_a_whole(gradients: list[tf.Tensor], norm: float | None) -> list[tf.Tensor]:
    """Keras clips each replica's gradient before it adds them up, which is another direction."""
    context = tf.distribute.get_replica_context()
    if not norm or context.num_replicas_in_sync == 1:
        return gradients
    total, _ = tf.clip_by_global_norm(context.all_reduce("sum", gradients), norm)
    return [gradient / context.num_replicas_in_sync for gradient in total]
