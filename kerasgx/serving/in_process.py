"""A model's signatures, run without a server and without an export on disk."""

import keras
import tensorflow as tf

from kerasgx.models import Model
from kerasgx.schema import Arrays
from kerasgx.serving.errors import error_from
from kerasgx.serving.plans import plan_for_zoo
from kerasgx.serving.protos import decoded
from kerasgx.serving.signatures.guards import Limits
from kerasgx.tracing import Traced


class InProcess:
    """A transport that answers as the export would. A signature is traced at its first call."""

    def __init__(self, model: keras.Model, max_tokens: int | None = None) -> None:
        if not isinstance(model, Model):
            raise ValueError(
                "Only a model of `gx.models` knows how to read raw input. Export this one, and "
                "send its tensors to TF Serving."
            )
        plan = plan_for_zoo(model, Limits(max_tokens or Limits.max_tokens))
        signatures = plan.signatures.items()
        self._graphs = {name: Traced(plan.function(name), x.spec) for name, x in signatures}

    def call(self, signature: str, inputs: Arrays) -> Arrays:
        try:
            outputs = self._graphs[signature](inputs)
        except tf.errors.InvalidArgumentError as error:
            raise error_from(error.message) from error
        return {name: decoded(tensor.numpy()) for name, tensor in outputs.items()}

    def close(self) -> None:
        self._graphs.clear()
