"""Some examples of a user's model with their baseline, ready to be integrated or evaluated."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from kerasgx.attribution.any_model.baselines import Baseline
from kerasgx.attribution.any_model.gated_model import TRACES, Traces
from kerasgx.attribution.any_model.model_inputs import ModelInputs
from kerasgx.attribution.integral.array_integral import EndsDisagreeError, paths_of
from kerasgx.attribution.integral.path_integral import Integral
from kerasgx.attribution.integral.paths import Arrays, Ends, Paths
from kerasgx.attribution.integral.quadrature import Rule
from kerasgx.chunks import map_chunks


def ensure_built(model: keras.Model, inputs: ModelInputs) -> None:
    """A model that only joins trained ones is not built until its first call."""
    if model.built:
        return
    weights = len(model.weights)
    if weights:
        model(inputs.for_model([tf.constant(x[:1]) for x in inputs.arrays]), training=False)
    if not weights or len(model.weights) > weights:
        raise ValueError("`model` must be built: train it, or load its weights, first.")


class Job:
    """Examples on their paths, whose ends are checked against plain calls of the model.

    Args:
        choices: What makes the gating, such as `Choices`.
    """

    def __init__(
        self,
        model: keras.Model,
        inputs: ModelInputs,
        baseline: Baseline,
        choices: Any,
        traces: Traces = TRACES,
    ) -> None:
        self.inputs, self._model, self._baseline = inputs, model, baseline
        self._choices, self._traces = choices, traces
        self._trace()

    def _trace(self) -> None:
        with self._explained_errors():
            self._function = self._traces.of(self._model, self.inputs, self._choices)
            self.gating = self._function.gating
            starts = self._baseline.starts(self.inputs.arrays, self.gating.with_baseline)
            self.paths = self._function.paths(self.inputs.arrays, starts, self._baseline.each)
        self._chunk = self.gating.chunk_size(self.inputs.arrays)

    @property
    def held_names(self) -> list[str]:
        """The names of the inputs that have no part in the scores."""
        return [self.inputs.names[source] for source in self.gating.held]

    def integrate(self, target: np.ndarray, rule: Rule, chunk: int | None = None) -> Integral:
        """Integrates every example."""
        chunk = chunk if self.gating.call.takes_batches else None
        if self._function.plain.is_mixed:
            self.verify()
        with self._explained_errors():
            with suppress(EndsDisagreeError):
                return self._function.integrate(self.paths, target, rule, chunk or self._chunk)
            self._trace_anew()
            try:
                return self._function.integrate(self.paths, target, rule, chunk or self._chunk)
            except EndsDisagreeError as error:
                fault = self._fault()
                cause = self._cause(*fault) if fault else self._unsteady(error.example)
                raise ValueError(cause) from None

    def evaluate(self, gates: Arrays, examples: np.ndarray) -> np.ndarray:
        """The outputs of these examples, which may repeat, under a row of gates for each."""
        with self._explained_errors():
            paths = self.paths._replace(gates=gates)
            return self._function.integral.evaluate(paths, examples, self._chunk)

    def verify(self) -> None:
        """Raises unless the paths end where plain calls of the model do."""
        with self._explained_errors():
            if self._fault() is not None:
                self._trace_anew()
                if (fault := self._fault()) is not None:
                    raise ValueError(self._cause(*fault))

    def _trace_anew(self) -> None:
        """Traces again. Where the ends differ, the model may have changed since its last trace."""
        self._traces.forget(self._model)
        self._trace()

    def _fault(self) -> tuple[int, Ends, Ends] | None:
        """The first example whose path ends elsewhere than plain calls do, with both `Ends`."""
        everyone, gates = np.arange(len(self.inputs)), self.paths.gates
        own = Ends(*(self.evaluate(x, everyone) for x in (gates, [0 * x for x in gates])))
        plain = self._function.plain.ends(self.paths, self._chunk)
        if (agree := self._function.plain.trusted(plain, own)[1].numpy()).all():
            return None
        row = int(agree.argmin())
        return row, Ends(*(x.numpy()[row, None] for x in plain)), Ends(*(x[row, None] for x in own))

    def _cause(self, row: int, plain: Ends, own: Ends) -> str:
        names = self.inputs.names
        if np.isnan(plain.at_inputs).any():
            return f"The model's output for example {row} of {names} is NaN."
        if not self._function.plain.agree(plain.at_inputs, own.at_inputs):
            return self._unsteady(row)
        if self.gating.has_inner_baseline or np.isnan(plain.at_baselines).any():
            return f"The model's output at the baseline of {names} is NaN. Pass another `baseline`."
        culprits = [names[x] for x in range(len(names)) if self._is_culprit(row, x)] or names
        return (
            f"The scores of example {row} cannot account for the baseline of {culprits}: "
            f"{_largest_difference(plain.at_baselines, own.at_baselines)}. Masks, padding and a "
            "graph's edges cannot move along the path. Give the baseline the example's own, or "
            "leave that input out of it, or hold the input with `fixed=`."
        )

    def _unsteady(self, row: int) -> str:
        return (
            f"The model answers example {row} of {self.inputs.names} differently from call to "
            "call, or in other company. Does it draw random numbers, keep a state, mix the rows "
            "of a batch, or magnify rounding errors, as a chaotic RNN does?"
        )

    def _is_culprit(self, row: int, source: int) -> bool:
        """Whether closing this input's gates alone differs from giving the model its baseline."""
        paths: Paths = paths_of(self.paths, np.array([row]))
        gates = [
            np.zeros_like(x) if position == source else x
            for x, position in zip(paths.gates, self.gating.scored, strict=True)
        ]

        def call(numbers: tf.Tensor) -> tf.Tensor:
            inputs = paths.context(numbers)[0]["inputs"]
            inputs[source] = self._function.plain.baseline(paths, numbers)[source]
            return self.gating.call(inputs)

        plain = tf.reduce_mean(map_chunks(paths.each, self._chunk, call), 0, keepdims=True)
        return not self._function.plain.agree(plain, self.evaluate(gates, np.array([row])))

    @contextmanager
    def _explained_errors(self) -> Iterator[None]:
        """Turns what TensorFlow raises from deep inside into a refusal."""
        try:
            yield
        except tf.errors.InvalidArgumentError as error:
            lines = [line for line in error.message.splitlines() if line.strip("\t ")[:2] != "[["]
            raise ValueError(
                f"The model cannot be run on {self.inputs.names}, or on their baseline, in batches "
                f"of any size. TensorFlow says: {lines[-1].strip()}"
            ) from error
        except LookupError as error:
            if "gradient" not in str(error).lower():
                raise
            cause = str(error).partition(". ")[0]
            raise ValueError(
                f"The way from {self.inputs.names} to the output has an operation without a "
                f"gradient. Name a later layer with `layer=`. TensorFlow says: {cause}"
            ) from error


def _largest_difference(plain: np.ndarray, own: np.ndarray) -> str:
    where = np.nan_to_num(np.abs(plain - own), nan=np.inf).argmax()
    return f"a plain call gives {plain.flat[where]:.6g}, and the path {own.flat[where]:.6g}"
