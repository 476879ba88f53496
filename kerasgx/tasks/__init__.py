"""What a model predicts. Importing a task does not import TensorFlow."""

from typing import Any

from kerasgx.tasks.classification import Classification
from kerasgx.tasks.links import Linking
from kerasgx.tasks.multilabel import MultiLabel
from kerasgx.tasks.regression import Regression
from kerasgx.tasks.task import Task

__all__ = ["Classification", "MultiLabel", "Regression", "Task"]

TASKS: dict[str, type[Task]] = {
    task.name: task for task in (Classification, MultiLabel, Regression, Linking)
}


def task_from_config(config: dict[str, Any]) -> Task:
    """The task that gave these values from its `get_config`."""
    return TASKS[config["name"]].from_config(config)
