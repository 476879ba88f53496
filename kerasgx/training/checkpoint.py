"""Going on with a `fit` that was stopped."""

import json
import shutil
import time
import zipfile
from pathlib import Path
from typing import Any

import keras
import numpy as np

from kerasgx.files import PathLike, staged

_WORK_PER_SAVE = 5
_STOPPER_STATE = ("wait", "best", "best_epoch")
_FINISHED = "finished"


def steps_taken(model: keras.Model) -> int:
    """How many updates the model's optimizer has made."""
    return int(model.optimizer.iterations.numpy())


def is_new(model: keras.Model) -> bool:
    """Whether the model has learned nothing yet. One that has learned may know any example."""
    return not (steps_taken(model) or model.calibration.rule()["steps"])


def training_variables(model: keras.Model) -> list[keras.Variable]:
    """All that a step changes: trainable weights, the optimizer's state, and dropout's seeds."""
    weights = set(map(id, model.weights))
    seeds = [variable for variable in model.non_trainable_variables if id(variable) not in weights]
    return [*model.trainable_variables, *model.optimizer.variables, *seeds]


class Checkpoint(keras.callbacks.Callback):
    """Keeps all that training needs in one file. Keras's own callback forgets early stopping.

    It saves before each epoch, or less often if saving would take a fifth of the time.

    Args:
        job: A digest of the model, data and settings. Only the same job goes on from the file.
    """

    def __init__(self, path: PathLike, job: str) -> None:
        super().__init__()
        self._path, self._job = Path(path), job
        self._stopper: Any = None
        self._next_save, self._is_ours = 0.0, False

    @property
    def _writes(self) -> bool:
        """Whether this process writes the file. Of several workers, only the first does."""
        return bool(getattr(self.model.distribute_strategy.extended, "should_checkpoint", True))

    def check(self) -> None:
        """Refuses a file that is not a checkpoint, or is that of another, unfinished job."""
        if not self._path.exists():
            return
        if not zipfile.is_zipfile(self._path) or "state" not in np.load(self._path):
            raise ValueError(f"{self._path} exists, and is not a checkpoint. Choose another file.")
        with np.load(self._path) as saved:
            if _FINISHED not in saved and json.loads(saved["state"].item()).get("job") != self._job:
                raise ValueError(
                    f"{self._path} is from another model, other data or other settings, whose "
                    "training has not finished. Delete it to start afresh, or choose another file."
                )

    def restore(self, stopper: keras.callbacks.EarlyStopping | None) -> int:
        """Loads the saved state, and returns how many epochs are done, or 0 to start afresh."""
        self._stopper = stopper
        if not self._path.exists():
            return 0
        with np.load(self._path) as saved:
            state = json.loads(saved["state"].item())
            if state.get("job") != self._job or (_FINISHED in saved and steps_taken(self.model)):
                return 0
            for index, variable in enumerate(training_variables(self.model)):
                variable.assign(saved[f"now{index}"])
            if stopper and state["stopper"]:
                vars(stopper).update(state["stopper"])
            if stopper and state["best"]:
                best = {index: saved[f"best{index}"] for index in state["best"]}
                weights = enumerate(self.model.get_weights())
                stopper.best_weights = [best.get(index, weight) for index, weight in weights]
            self._is_ours = _FINISHED not in saved
        self.model.history.history, self.model.history.epoch = state["history"], state["epochs"]
        return int(state["epoch"])

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        # Saving at an epoch's end would store the averaged weights, which are swapped in then.
        start = time.monotonic()
        if not (self._writes and self.model.history.epoch) or start < self._next_save:
            return
        kept = getattr(self._stopper, "best_weights", None)
        best = {
            i: kept[i] for i, weight in enumerate(self.model.weights) if kept and weight.trainable
        }
        state = {
            "job": self._job,
            "epoch": epoch,
            "epochs": self.model.history.epoch,
            "history": self.model.history.history,
            "stopper": self._stopper
            and {key: getattr(self._stopper, key) for key in _STOPPER_STATE},
            "best": list(best),
        }
        variables = enumerate(training_variables(self.model))
        arrays: dict[str, Any] = {f"now{i}": variable.numpy() for i, variable in variables}
        arrays |= {f"best{i}": weight for i, weight in best.items()}
        with staged(self._path) as draft, draft.open("wb") as file:
            np.savez(file, state=json.dumps(state, default=list), **arrays)
        self._is_ours = True
        self._next_save = time.monotonic() + _WORK_PER_SAVE * (time.monotonic() - start)

    def finish(self) -> None:
        """Marks the file as one that another job may replace."""
        if self._writes and self._is_ours and self._path.exists():
            with staged(self._path) as draft:
                shutil.copy(self._path, draft)
                with zipfile.ZipFile(draft, "a") as archive:
                    archive.writestr(_FINISHED, "")
