"""Where the gates of a user's model sit."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from kerasgx.attribution.any_model.model_call import ModelCall
from kerasgx.attribution.integral.paths import CHUNK_POINTS, Arrays, Paths, Tensors

# Points run fastest in batches whose activations stay near the processor's cache. A large network
# still gains from a few points at once, as long as there is memory for them.
_CACHED_VALUES, _FEW_POINTS, _MOST_VALUES = 2**22, 8, 2**28


class Gating(ABC):
    """A model as a function of gates. Its `Paths.fixed` is a dict with the "inputs" and more."""

    specs: Paths
    scored: list[int]
    """The position of the input that each array of gates is for. There may be none."""
    has_inner_baseline = True
    """Whether closed gates stand for something that no input could give."""

    def __init__(self, call: ModelCall, inputs: list[tf.TensorSpec]) -> None:
        self.call, self.input_specs = call, inputs
        self.dtype = "float64" if call.model.variable_dtype == "float64" else "float32"
        self.with_baseline: list[int] = []
        """The positions of the inputs whose baselines `paths` takes."""
        self.num_outputs: int | None = None
        self._activations: Counter[int] = Counter()

    @abstractmethod
    def paths(self, inputs: list[Any], baselines: list[Any], each: int) -> Paths:
        """The paths of these examples, from arrays or in a graph."""

    @abstractmethod
    def outputs(self, gates: Tensors, fixed: Any, starts: Tensors) -> tf.Tensor:
        """The model's `(rows, outputs)` under these gates."""

    @property
    @abstractmethod
    def held(self) -> list[int]:
        """The positions of the inputs that have no part in the scores."""

    def count_outputs(self, inputs: Arrays) -> int:
        """The number of outputs. If the trace leaves it open, a call on one example tells it."""
        return self.num_outputs or int(self.call([tf.constant(x[:1]) for x in inputs]).shape[1])

    def chunk_size(self, inputs: list[Any]) -> Any:
        """How many points to run at once, by the size of the model's activations."""
        if not self.call.takes_batches:
            return 1
        in_graph = isinstance(inputs[0], tf.Tensor)
        lengths = [
            tf.cast(tf.shape(x)[axis], "float32") if in_graph else x.shape[axis]
            for x, spec in zip(inputs, self.input_specs, strict=True)
            for axis in range(1, spec.shape.rank)
            if spec.shape[axis] is None
        ]
        larger, smaller = (tf.maximum, tf.minimum) if in_graph else (max, min)
        length = 1.0
        for free_length in lengths:
            length = larger(length, free_length)
        values = 1.0 + sum(size * length**free for free, size in self._activations.items())
        points = larger(_CACHED_VALUES / values, smaller(_MOST_VALUES / values, float(_FEW_POINTS)))
        points = smaller(larger(points, 1.0), float(CHUNK_POINTS))
        return tf.cast(points, "int32") if in_graph else int(points)

    def _study(self, run: Callable[..., tf.Tensor]) -> None:
        """Traces `run(*inputs)` once, and notes the size of its output and of its activations."""
        graph = tf.function(run, self.input_specs, autograph=False).get_concrete_function().graph
        self.num_outputs, self._activations = graph.outputs[0].shape[1], Counter()
        for op in graph.get_operations():
            for x in op.outputs:
                if x.dtype.is_floating and x.shape.rank and x.shape[0] is None:
                    sizes = x.shape.as_list()[1:]
                    self._activations[min(2, sizes.count(None))] += math.prod(filter(None, sizes))


def refuse_stateful(layers: list[keras.Layer]) -> None:
    if stateful := [layer.name for layer in layers if getattr(layer, "stateful", False)]:
        raise ValueError(
            f"Layer {stateful[0]!r} is stateful: its answer depends on earlier calls, and "
            "explaining would change it. Load the weights into the same model with "
            "`stateful=False`."
        )
