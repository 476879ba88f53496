"""Choosing among models by their loss on held-out examples, after a short training."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import tensorflow as tf

from kerasgx.feeds.feed import Batching, Fanout
from kerasgx.training.calibration import judged
from kerasgx.training.labelled import split_for_training
from kerasgx.training.loop import Schedule
from kerasgx.training.seeding import seeded


def trial_loss(
    build: Callable[[], Any],
    data: Any,
    epochs: int,
    patience: int,
    fanout: Fanout = None,
    share: float | None = None,
) -> float:
    """The calibrated validation loss of a model that is then thrown away.

    It depends on the data alone, so that every seed and every worker makes the same choice.

    Args:
        share: The share to hold out, if the data does not mark its validation examples.
    """

    def run() -> float:
        model = build()
        split = split_for_training(model, (data, None, None), validation_split=share)
        fitting = model.fitting(split, Batching(None, True, fanout, np.random.default_rng(0)))
        found, _ = fitting.learn(Schedule(epochs, patience, None, 0, 0), None, [], False)
        held_out = split.as_held_out(model.task, found)
        if not np.isfinite(held_out.parts).all():
            return np.inf
        return float(judged(model.task, held_out)[1].mean())

    with seeded(0):
        if not tf.distribute.has_strategy():
            return run()
        # Another thread is outside the strategy's scope.
        with ThreadPoolExecutor(1) as outside:
            return outside.submit(run).result()
