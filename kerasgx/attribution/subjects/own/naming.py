"""What a user says about an explanation of their own model, and the names that follow from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np

from kerasgx.attribution.any_model.model_call import ModelCall
from kerasgx.attribution.any_model.model_inputs import ModelInputs
from kerasgx.attribution.results.output_tasks import Probabilities, SeparateProbabilities, Values
from kerasgx.drawing import check_count
from kerasgx.tasks import Task
from kerasgx.tasks.labels import plain_value


@dataclass(frozen=True)
class Names:
    """The names for a user's outputs, features and ids. The fields are arguments of `explain`."""

    class_names: Sequence[Any] | None = None
    feature_names: Sequence[str] | Mapping[str, Sequence[str]] | None = None
    vocabulary: Sequence[str] | Mapping[int, str] | None = None

    def task(self, model: keras.Model, call: ModelCall, count: int) -> Task:
        """The meaning of an output of `count` values."""
        given = (
            getattr(model, "class_names", None) if self.class_names is None else self.class_names
        )
        names: tuple[Any, ...] = (call.name,) if count == 1 else tuple(range(count))
        if given is not None:
            names = tuple(map(plain_value, given))
            check_count("class_names", len(names), count, "outputs")
            if len(set(names)) < count:
                raise ValueError("`class_names` must all differ, because `target` goes by them.")
        if call.activation == "Sigmoid" and not call.is_paired:
            return SeparateProbabilities(names)
        return Probabilities(names) if call.activation in ("Softmax", "Sigmoid") else Values(names)

    def features(self, inputs: ModelInputs, source: int, scored: list[int]) -> list[str] | None:
        """The names along an input's last axis. A list is for the first scored one that it fits."""
        given: Any = inputs.columns if self.feature_names is None else self.feature_names
        if given is None:
            return None
        if isinstance(given, Mapping):
            if unknown := [name for name in given if name not in inputs.names]:
                raise ValueError(
                    f"`feature_names` may name only the inputs {inputs.names}. Received: {unknown}"
                )
            given = given.get(inputs.names[source])
        else:
            fits = [i for i in scored if inputs.arrays[i].shape[1:][-1:] == (len(given),)]
            given = given if source in fits[:1] or not fits else None
        if given is None:
            return None
        check_count("feature_names", len(given), inputs.arrays[source].shape[-1], "features")
        return list(map(str, given))

    def words(self, ids: np.ndarray) -> list[str]:
        """The word for each id, or else the id itself."""
        if ids.dtype == object:
            return list(ids.ravel())
        numbers = ids.ravel().astype(int).tolist()
        known: Any = {} if self.vocabulary is None else self.vocabulary
        has = known.__contains__ if isinstance(known, Mapping) else range(len(known)).__contains__
        return [str(known[number] if has(number) else number) for number in numbers]
