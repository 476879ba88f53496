"""The text columns of a table model as a model of their own, for as long as a `fit` lasts."""

from kerasgx.encoders.text_columns import TextColumnsEncoder
from kerasgx.feeds.feed import Batching
from kerasgx.models.model import Model
from kerasgx.models.text_parts import TextParts
from kerasgx.training.checkpoint import steps_taken
from kerasgx.training.fitting import Fitting
from kerasgx.training.labelled import Split
from kerasgx.training.trainable import Recipe
from kerasgx.training.tuning import Tuning


class TextsAlone(Model):
    """Trains a table model's text layers, with that model's loss and a separate optimizer."""

    def __init__(
        self, table: Model, encoder: TextColumnsEncoder, parts: TextParts, count: int
    ) -> None:
        task, texts = table.task, encoder.texts
        with table.distribute_strategy.scope():
            recipe = Recipe(usual_shares=parts.usual_shares(task))
            super().__init__(task, texts.schema, texts, encoder.text_network, recipe, {})
            experience = table.calibration.rule()["steps"] + steps_taken(table)
            self.calibration.assign({"steps": experience})
            self.compile(parts.optimizer(count), table.loss, run_eagerly=table.run_eagerly)
        self._kind = Fitting if parts.reader is None else Tuning

    def fitting(self, split: Split, batching: Batching) -> Fitting:
        """Returns the object that trains the model on these examples."""
        return self._kind(self, self._steps, split, batching)
