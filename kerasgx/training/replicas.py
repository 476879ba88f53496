"""Steps under a `tf.distribute` strategy. Each worker makes every batch, and takes its share."""

import random
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

Share = Callable[[Any, np.ndarray], Any]
"""(a batch's inputs, some of its rows) -> the inputs for those."""


def is_replicated(model: keras.Model) -> bool:
    """Whether the model was made under a strategy with several replicas."""
    return bool(model.distribute_strategy.num_replicas_in_sync > 1)


def on_replicas(
    model: keras.Model, step: Callable[..., Any], spec: Any, share: Share
) -> Callable[..., Any]:
    """Wraps `step` to share a batch among replicas, with the gradient of a single process."""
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

    def share_of(data: Any, replica: int) -> Any:
        inputs, targets, weights = data
        if len(targets) < count:
            return data
        rows = np.array_split(np.arange(len(targets)), count)[replica]
        return share(inputs, rows), targets[rows], weights[rows]

    return lambda data: run([share_of(data, replica) for replica in local])


def agreed_rng(model: keras.Model) -> np.random.Generator:
    """A generator that follows `keras.utils.set_random_seed`, and is the same on all workers."""
    seed = random.getrandbits(63)
    if is_replicated(model):
        # A variable starts from the first worker's value.
        with model.distribute_strategy.scope():
            seed = int(tf.Variable(seed, dtype="int64", trainable=False).numpy())
    return np.random.default_rng(seed)


def share_weight(weights: tf.Tensor) -> tf.Tensor | float:
    """Returns the size of this replica's share of the batch, over the mean size of all shares.

    Keras takes the mean of the replicas' means, so a larger share must weigh more.
    """
    context = tf.distribute.get_replica_context()
    if context.num_replicas_in_sync == 1:
        return 1.0
    size = tf.cast(tf.size(weights), "float32")
    return size / context.all_reduce("mean", size)


def clipped_as_a_whole(gradients: list[tf.Tensor], norm: float | None) -> list[tf.Tensor]:
    """Clips the sum of all replicas' gradients, and returns this replica's part of it.

    Keras would clip each replica's gradient before adding them up, which changes the direction.
    """
    context = tf.distribute.get_replica_context()
    if not norm or context.num_replicas_in_sync == 1:
        return gradients
    total, _ = tf.clip_by_global_norm(context.all_reduce("sum", gradients), norm)
    return [gradient / context.num_replicas_in_sync for gradient in total]
