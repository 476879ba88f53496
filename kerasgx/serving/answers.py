"""The outputs that the signatures of all classifiers share."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from kerasgx.attribution.integral.path_integral import Integral
from kerasgx.serving.guards import Request


def prediction(logits: tf.Tensor, class_names: Sequence[Any]) -> Request:
    probabilities = tf.nn.softmax(tf.cast(logits, "float32"))
    names = tf.gather([str(name) for name in class_names], tf.argmax(probabilities, -1))
    return {"probabilities": probabilities, "class_name": names}


def check_of(integral: Integral, outputs: str = "log_odds") -> Request:
    """All of an integral but its attributions."""
    fields = integral._asdict()
    del fields["attributions"]
    fields[outputs] = fields.pop("outputs")
    return fields
