"""The outputs that the signatures of all models share."""

import tensorflow as tf

from kerasgx.attribution.integral.path_integral import Integral
from kerasgx.models import Model
from kerasgx.serving.signatures.guards import Request


def prediction(model: Model, outputs: tf.Tensor) -> Request:
    """The default signature's answer, for the model's calibrated outputs."""
    return model.task.served(model.task.predictions(outputs), model.calibration.tensors())


def check_of(integral: Integral, outputs: str) -> Request:
    """The fields of an integral except its attributions. `outputs` renames the field so called."""
    fields = integral._asdict()
    del fields["attributions"]
    fields[outputs] = fields.pop("outputs")
    return fields
