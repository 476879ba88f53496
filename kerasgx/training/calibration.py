"""What held-out examples decided, kept among a model's weights."""

from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf

from kerasgx.tasks import Task
from kerasgx.tasks.calibration import HeldOut, Rule, calibrated, plain_rule


def judged(task: Task, held_out: HeldOut) -> tuple[Rule, np.ndarray]:
    """The rule that suits held-out examples best, and the weighted loss of each under it."""
    rule = task.calibrate(held_out)
    outputs = tf.constant(calibrated(held_out.parts, rule), "float32")
    losses, _ = task.mastery(tf.constant(held_out.targets), outputs)
    return rule, np.asarray(losses) * held_out.weights


class Calibration(keras.layers.Layer):
    """Holds a task's `Rule`, and turns the raw outputs of a model's parts into calibrated ones.

    Its variables are saved in the order of the rule's entries.
    """

    def __init__(self, task: Task, num_parts: int) -> None:
        super().__init__(dtype="float32")
        # A linear part has no say until it has been solved.
        rule = plain_rule(np.eye(num_parts)[0], len(task.names)) | task.default_rule()
        self.task, self.num_parts = task, num_parts
        self.entries = {
            name: self.add_weight(value.shape, "zeros", trainable=False, name=name)
            for name, value in rule.items()
        }
        self.assign(rule)
        self.built = True

    def call(self, parts: Sequence[tf.Tensor]) -> tf.Tensor:
        return calibrated(parts, self.tensors())

    def tensors(self) -> dict[str, tf.Tensor]:
        """The rule, for use inside a graph."""
        return {name: tf.convert_to_tensor(entry.value) for name, entry in self.entries.items()}

    def rule(self) -> Rule:
        """The rule as arrays."""
        return {name: np.array(entry.numpy()) for name, entry in self.entries.items()}

    def assign(self, rule: Rule) -> None:
        """Sets the entries that `rule` names, and leaves the others."""
        for name, value in rule.items():
            self.entries[name].assign(np.asarray(value, np.float32))

    def update(self, earlier: Rule, found: Rule, steps: int) -> None:
        """Stores the rule that was `found` after `steps` more steps of training.

        A handful of new examples must not undo what hundreds showed before. So if they are too few,
        the `earlier` rule is mixed in. Its weight grows with the examples behind it, and shrinks
        with the share of all training steps that came after it.
        """
        total_steps, count = earlier["steps"] + steps, found["held_out"]
        unchanged = (earlier["steps"] / total_steps) ** 2 if total_steps else 1
        enough = self.task.enough_held_out
        trust = min(float(earlier["held_out"]), enough) * unchanged if count < enough else 0
        share = count / (count + trust)
        mixed = self.task.mixed(earlier, found, float(share))
        self.assign(mixed | {"held_out": count + trust, "steps": total_steps})
