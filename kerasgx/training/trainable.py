"""What training needs of a model, and the settings that a preset brings."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import keras
import tensorflow as tf

from kerasgx.encoders.encoder import Encoder
from kerasgx.feeds.feed import Feed
from kerasgx.networks.network import Network
from kerasgx.tasks import Task
from kerasgx.training.calibration import Calibration
from kerasgx.training.objectives import Objective, plain


@dataclass(frozen=True)
class Recipe:
    """The defaults of a model's `fit`, and what its training step minimises."""

    epochs: int = 0
    patience: int = 0
    """A transformer's tuning ignores `epochs` and `patience`, and goes by the number of texts."""
    batch_size: int | None = None
    """With None, the feed chooses the batch size."""
    validation_split: float | None = None
    """With None, the task chooses the share to hold out."""
    objective: Objective = plain
    validate_penalty: bool = True
    """Whether the validation and test loss include the weight penalty, as they do in Keras."""
    usual_shares: tuple[float, ...] | None = None
    """The factor of each part of the model until held-out data sets it; by default the task's."""
    anneals: bool = False
    """Whether the learning rate rises briefly, and then falls over the epochs of each `fit`."""
    holds_out_from: int = 0
    """Below this many examples, a first `fit` learns from all, and validates by folds alone."""


class Trainable(Protocol):
    """The parts of a compiled zoo model that training uses."""

    task: Task
    encoder: Encoder
    network: Network
    calibration: Calibration
    recipe: Recipe
    optimizer: keras.Optimizer
    stop_training: bool
    history: keras.callbacks.History
    before_saving: Callable[[], None] | None

    def feed(self, x: Any) -> Feed:
        """The inputs that a user passed, ready to be cut into batches."""

    def parts(self, encoded: Any) -> list[tf.Tensor]:
        """The raw outputs of the network, and then of any models beside it."""

    def __getattr__(self, name: str) -> Any:
        """Allows the other attributes of a Keras model, which have no type annotations."""
