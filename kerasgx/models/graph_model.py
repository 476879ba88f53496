"""What the node and graph classifiers share."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import keras
import numpy as np

from kerasgx.models.architectures import Architecture
from kerasgx.models.classifier import Classifier
from kerasgx.models.feature_scaling import FeatureScaling
from kerasgx.models.labels import Label


def relative(weights: np.ndarray) -> np.ndarray:
    """Weights with a mean of 1, so that Keras's loss is their weighted mean."""
    return (weights / weights.mean()).astype(np.float32)


class GraphModel(Classifier):
    """A classifier that is built from an `Architecture`."""

    def __init__(
        self,
        class_names: Sequence[Label],
        architecture: Architecture,
        scaling: FeatureScaling,
        **kwargs: Any,
    ) -> None:
        super().__init__(class_names, **kwargs)
        self.architecture, self.scaling = architecture, scaling

    def compile_defaults(self) -> None:
        optimizer = keras.optimizers.Adam(
            self.architecture.learning_rate,
            epsilon=1e-8,
            use_ema=self.architecture.weight_averaging > 0,
            ema_momentum=self.architecture.weight_averaging,
        )
        optimizer.build(self.trainable_variables)
        self.compile(optimizer, "sparse_categorical_crossentropy", weighted_metrics=["accuracy"])

    def compute_loss(
        self,
        x: Any = None,
        y: Any = None,
        y_pred: Any = None,
        sample_weight: Any = None,
        training: bool = True,
    ) -> Any:
        loss = super().compute_loss(x, y, y_pred, sample_weight, training)
        return loss if training or self.architecture.validate_penalty else loss - sum(self.losses)

    @property
    def schedule(self) -> dict[str, Any]:
        """`fit`'s defaults."""
        return {"epochs": self.architecture.epochs, "patience": self.architecture.patience}

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "architecture": asdict(self.architecture),
            "scaling": asdict(self.scaling),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Any:
        parts = {
            "architecture": Architecture(**config["architecture"]),
            "scaling": FeatureScaling(**config["scaling"]),
        }
        return super().from_config(config | parts)
