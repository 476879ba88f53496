"""What classifiers can do that regressors cannot, and the reverse."""

import math
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any, ClassVar

import numpy as np

from kerasgx.inputs import Inputs
from kerasgx.schema import Schema
from kerasgx.tasks import Classification, MultiLabel, Regression, Task
from kerasgx.tasks import labels as given
from kerasgx.tasks.labels import Label, Labels, Threshold
from kerasgx.training.calibration import Calibration


def averaging_momentum(steps_per_epoch: float) -> float:
    """The momentum of a running average of the weights over about two epochs, or 100 steps."""
    return 1 - 1 / min(100, 2 * math.ceil(steps_per_epoch))


class Answering:
    """A mixin that chooses a preset's task. `Model` supplies the attributes declared here."""

    task: Task
    schema: Schema
    calibration: Calibration
    predict_rows: Callable[..., np.ndarray]

    @classmethod
    def find_task(cls, labels: Labels, unseen: Labels = ()) -> Task:
        """The task for these training labels."""
        raise NotImplementedError

    @classmethod
    def task_and_targets(
        cls, task: Task | None, labels: Labels, count: int, unseen: Labels = ()
    ) -> tuple[Task, np.ndarray]:
        """The given task or else the one that the labels call for, and the encoded labels."""
        labels = list(labels) if isinstance(labels, Iterator) else labels
        given.as_list(labels, count)  # A wrong number of labels is the likelier mistake.
        task = task or cls.find_task(labels, unseen)
        return task, task.encode(labels, count)


class Classifier(Answering):
    """A model of classes. Given a list of labels for each example, it is multi-label."""

    regressor_name: ClassVar[str]
    """An error suggests this preset if the labels look like quantities."""

    @classmethod
    def find_task(cls, labels: Labels, unseen: Labels = ()) -> Task:
        """The task for these labels, which are refused if they look like another kind of target."""
        rows = [*given.as_list(labels), *given.as_list(unseen)]
        several = any(map(given.is_several, rows))
        task = (MultiLabel if several else Classification).find(labels, unseen)
        if all(isinstance(name, str) for name in task.names):
            if not several and (pair := given.reordered_lists(list(map(str, task.names)))):
                raise ValueError(
                    f"The labels {pair[0]!r} and {pair[1]!r} list the same things. For several "
                    f"labels an example, pass lists, such as {given.split_cell(pair[0])}."
                )
            return task
        flat = chain.from_iterable(row if given.is_several(row) else [row] for row in rows)
        if given.are_quantities(np.fromiter(flat, float)):
            raise ValueError(
                f"The labels are {len(task.names):,} different numbers, which look like quantities "
                f"and not like classes. Use `gx.models.{cls.regressor_name}`, or if they are "
                "classes, pass them as strings."
            )
        return task

    @property
    def class_names(self) -> list[Label]:
        """The classes or labels, in the order of `predict`'s columns."""
        return list(self.task.names)

    def predict_labels(self, x: Inputs, *, threshold: Threshold = None) -> Any:
        """The model's decision for each example.

        That is the most probable class, unless a class is rare and validation data showed that
        favouring it does better. A multi-label model has a threshold for each label.

        Args:
            x: As for `predict`.
            threshold: The probability from which to choose a class or label, by name. A bare number
                is for every class or label; of two classes, for the clear minority or the second.

        Returns:
            An array of class names, with None where no class reaches its threshold. From a
            multi-label model, a list of labels for each example.

        Raises:
            ValueError: If a threshold is not from 0 to 1, or names no class.

        Example:
            >>> table = pd.DataFrame({"amount": [1, 2, 8, 9]})
            >>> model = gx.models.TableClassifier.from_data(table, ["ok", "ok", "ok", "fraud"])
            >>> model.predict_labels(table, threshold={"fraud": 0}).tolist()
            ['fraud', 'fraud', 'fraud', 'fraud']
        """
        labels = self.task.labels(self.predict_rows(x), self.calibration.rule(), threshold)
        return self.schema.arrange(labels, x)


class Regressor(Answering):
    """A model of one number an example, or of several, of which any may be missing."""

    @classmethod
    def find_task(cls, labels: Labels, unseen: Labels = ()) -> Task:
        """Returns a regression task with the names and the scale of these targets."""
        return Regression.find(labels)

    @property
    def target_names(self) -> list[Label]:
        """The targets, in the order of `predict`'s columns."""
        return list(self.task.names)

    def predict_interval(self, x: Inputs, *, coverage: float = 0.9) -> tuple[Any, Any]:
        """The range in which the true value lies, for this share of examples like those held out.

        Args:
            x: As for `predict`.
            coverage: From 0.5 to 0.99.

        Returns:
            The lower and the upper ends, each in the shape that `predict` gives.

        Raises:
            ValueError: If no `fit` has held examples out.

        Example:
            >>> table = pd.DataFrame({"size": np.arange(50.0)})
            >>> model = gx.models.TableRegressor.from_data(table, 3 * table["size"])
            >>> _ = model.fit(table, 3 * table["size"], epochs=2, verbose=0)
            >>> lower, upper = model.predict_interval(table)
            >>> bool((lower < model.predict(table)).all())
            True
        """
        lower, upper = self.task.known_interval(
            self.predict_rows(x), self.calibration.rule(), coverage
        )
        return self.schema.arrange(lower, x), self.schema.arrange(upper, x)
