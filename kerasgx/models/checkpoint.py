"""Going on with a `fit` that was stopped."""

import json
import time
from pathlib import Path
from typing import Any

import keras
import numpy as np

from kerasgx.files import PathLike, staged

_WORK_PER_SAVE = 5
_STOPPER_STATE = ("wait", "best", "best_epoch")


class Checkpoint(keras.callbacks.Callback):
    """Keeps all that training needs in one file. Keras's own callback forgets early stopping.

    It saves before each epoch, or less often if saving would take a fifth of the time.
    """

    def __init__(self, path: PathLike, stopper: Any, writes: bool = True) -> None:
        super().__init__()
        self._path, self._stopper, self._writes = Path(path), stopper, writes
        self._next_save = 0.0

    def _variables(self) -> list[keras.Variable]:
        return [*self.model.trainable_variables, *self.model.optimizer.variables, *self._seeds()]

    def _seeds(self) -> list[keras.Variable]:
        weights = set(map(id, self.model.weights))
        return [v for v in self.model.non_trainable_variables if id(v) not in weights]

    def restore(self) -> int:
        """Returns how many epochs are done; 0 if there is no file."""
        if not self._path.exists():
            return 0
        with np.load(self._path) as saved:
            state, variables = json.loads(saved["state"].item()), self._variables()
            if state["shapes"] != [list(variable.shape) for variable in variables]:
                raise ValueError(f"{self._path} is from another model. Delete it to start afresh.")
            for index, variable in enumerate(variables):
                variable.assign(saved[f"now{index}"])
            if self._stopper and state["stopper"]:
                vars(self._stopper).update(state["stopper"])
            if self._stopper and state["best"]:
                best = {index: saved[f"best{index}"] for index in state["best"]}
                self._stopper.best_weights = [
                    best.get(i, w) for i, w in enumerate(self.model.get_weights())
                ]
        self.model.history.history, self.model.history.epoch = state["history"], state["epochs"]
        return int(state["epoch"])

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        # Not at an epoch's end, when the averaged weights are swapped in.
        start = time.monotonic()
        if not (self._writes and self.model.history.epoch) or start < self._next_save:
            return
        variables, kept = self._variables(), getattr(self._stopper, "best_weights", None) or []
        best = {
            i: kept[i] for i, weight in enumerate(self.model.weights) if kept and weight.trainable
        }
        state = {
            "epoch": epoch,
            "epochs": self.model.history.epoch,
            "history": self.model.history.history,
            "shapes": [variable.shape for variable in variables],
            "stopper": self._stopper
            and {key: getattr(self._stopper, key) for key in _STOPPER_STATE},
            "best": list(best),
        }
        arrays: dict[str, Any] = {
            f"now{i}": variable.numpy() for i, variable in enumerate(variables)
        }
        arrays |= {f"best{i}": weight for i, weight in best.items()}
        with staged(self._path) as draft, draft.open("wb") as file:
            np.savez(file, state=json.dumps(state, default=list), **arrays)
        self._next_save = time.monotonic() + _WORK_PER_SAVE * (time.monotonic() - start)
