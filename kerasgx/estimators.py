"""The table and text models as scikit-learn estimators."""

from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Self

import keras
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from kerasgx import models
from kerasgx.models.encoder_choice import EncoderName
from kerasgx.tables.rows import Table
from kerasgx.tasks import Classification, MultiLabel, Regression, Task
from kerasgx.tasks.labels import ClassWeight
from kerasgx.text.parser import as_texts
from kerasgx.training.seeding import seeded

__all__ = ["TableClassifier", "TableRegressor", "TextClassifier", "TextRegressor"]

Seed = int | np.random.RandomState | None
_FIT_ARGUMENTS = ("epochs", "batch_size", "validation_split", "class_weight")
_COMPILED_FROM = 2_000


class _Estimator(BaseEstimator):
    """Each `fit` makes a new model from `gx.models`, and keeps it as `model_`."""

    _preset: ClassVar[Any]
    random_state: Seed

    def _read(self, X: Any, reset: bool) -> Any:
        raise NotImplementedError

    def _read_targets(self, y: Any) -> tuple[Task, Any]:
        raise NotImplementedError

    def fit(
        self, X: Table | Iterable[str], y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Trains a new model, and returns this estimator."""
        inputs = self._read(X, reset=True)
        if y is None:
            raise ValueError("This estimator requires y to be passed, but the target y is None.")
        task, labels = self._read_targets(y)
        options = self.get_params(deep=False)
        fitting = {name: options.pop(name) for name in _FIT_ARGUMENTS if name in options}
        seed = check_random_state(options.pop("random_state")).randint(2**31)
        more = options.pop("options") or {}
        # None is the model's default, except that it means no encoder.
        options = {key: x for key, x in options.items() if x is not None or key == "encoder"} | more
        weights = None if sample_weight is None else np.asarray(sample_weight)
        with seeded(int(seed)):
            model = self._preset.from_data(inputs, labels, task=task, **options)
            # Compiled code stays until the process ends, and a search fits hundreds of models.
            if len(inputs) < _COMPILED_FROM:
                model.jit_compile = False
            model.fit(inputs, labels, sample_weight=weights, verbose=0, **fitting)
        self.model_: keras.Model = model
        return self

    def _inputs(self, X: Any) -> Any:
        check_is_fitted(self)
        return self._read(X, reset=False)


class _Classifier(ClassifierMixin, _Estimator):
    def _read_targets(self, y: Any) -> tuple[Task, Any]:
        given, y = y, check_array(y, ensure_2d=False, dtype=None, input_name="y")
        check_classification_targets(y)
        self._flag_type = y.dtype if type_of_target(y) == "multilabel-indicator" else None
        if self._flag_type is not None:
            self.classes_ = np.arange(y.shape[1])
            return MultiLabel.find(given if isinstance(given, pd.DataFrame) else y), y
        y = column_or_1d(y, warn=True)
        self.classes_ = np.unique(y)
        return Classification.find(y), y

    def predict_proba(self, X: Table | Iterable[str]) -> np.ndarray:
        """Calibrated probabilities, with a column for each of `classes_`."""
        inputs = self._inputs(X)
        probabilities = self.model_.predict(inputs).astype(float)
        if self._flag_type is not None:
            return probabilities
        return probabilities / probabilities.sum(axis=1, keepdims=True)

    def predict(self, X: Table | Iterable[str]) -> np.ndarray:
        """Each example's class, or its row of 0 and 1, by the rule chosen on validation data."""
        probabilities = self.predict_proba(X)
        decided = self.model_.task.decide(probabilities, self.model_.calibration.rule())
        return (
            self.classes_[decided] if self._flag_type is None else decided.astype(self._flag_type)
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class _Regressor(RegressorMixin, _Estimator):
    def _read_targets(self, y: Any) -> tuple[Task, Any]:
        # Of several targets, some may be missing.
        finite = "allow-nan" if np.asarray(y).ndim == 2 else True
        values = check_array(y, ensure_2d=False, ensure_all_finite=finite, input_name="y")
        self._is_column = values.shape[1:] == (1,)
        names = list(y.columns) if isinstance(y, pd.DataFrame) else None
        return Regression.find(y if isinstance(y, pd.Series) else values, names=names), values

    def predict(self, X: Table | Iterable[str]) -> np.ndarray:
        """One value an example, or a row of them, in the shape that `y` had."""
        inputs = self._inputs(X)
        values = self.model_.predict(inputs)
        return values[:, None] if self._is_column else values

    def predict_interval(
        self, X: Table | Iterable[str], coverage: float = 0.9
    ) -> tuple[np.ndarray, np.ndarray]:
        """The lower and upper ends of the range that holds this share of the true values."""
        inputs = self._inputs(X)
        lower, upper = self.model_.predict_interval(inputs, coverage=coverage)
        return (lower[:, None], upper[:, None]) if self._is_column else (lower, upper)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class _OfTables(_Estimator):
    def _read(self, X: Any, reset: bool) -> pd.DataFrame:
        """Checks `X`. A DataFrame skips scikit-learn's array check, which refuses categories."""
        if isinstance(X, pd.DataFrame):
            table = validate_data(self, X, reset=reset, skip_check_array=True)
        else:
            table = pd.DataFrame(validate_data(self, X, reset=reset, ensure_all_finite="allow-nan"))
        return table.set_axis(getattr(self, "feature_names_in_", range(table.shape[1])), axis=1)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class _OfTexts(_Estimator):
    def _read(self, X: Any, reset: bool) -> list[str]:
        if isinstance(X, str):
            raise ValueError("`X` must be a list of texts. Received: one string")
        is_column = getattr(X, "shape", ())[1:] == (1,)
        return list(np.asarray(X, object)[:, 0]) if is_column else as_texts(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        return tags


class TableClassifier(_OfTables, _Classifier):
    """`gx.models.TableClassifier` for scikit-learn. A `y` with columns of 0 and 1 is multi-label.

    Args:
        units, l1, dropout, learning_rate: As for the model's `from_data`. None is its default.
        epochs, batch_size, validation_split, class_weight: As for its `fit`.
        options: Any other arguments of `from_data`.
        random_state: The seed of the weights and the batches.

    Attributes:
        model_: The trained model, which `gx.explain` and `gx.serving.export` take.
        classes_: The classes, in the order of `predict_proba`'s columns.

    Example:
        >>> from sklearn.model_selection import cross_val_score
        >>> estimator = gx.estimators.TableClassifier(epochs=30, random_state=0)
        >>> bool(cross_val_score(estimator, wine_table, wine_labels, cv=2).mean() > 0.8)
        True
    """

    _preset = models.TableClassifier

    def __init__(
        self,
        *,
        units: int | tuple[int, ...] | None = None,
        l1: float | None = None,
        dropout: float | None = None,
        learning_rate: float | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        validation_split: float | None = None,
        class_weight: ClassWeight = None,
        options: Mapping[str, object] | None = None,
        random_state: Seed = None,
    ) -> None:
        self.units, self.l1, self.dropout, self.learning_rate = units, l1, dropout, learning_rate
        self.epochs, self.batch_size, self.validation_split = epochs, batch_size, validation_split
        self.class_weight, self.options, self.random_state = class_weight, options, random_state


class TableRegressor(_OfTables, _Regressor):
    """`gx.models.TableRegressor` for scikit-learn.

    Args:
        units, l1, dropout, learning_rate, epochs, batch_size, validation_split, options,
            random_state: As for `TableClassifier`.

    Attributes:
        model_: The trained model.

    Example:
        >>> sizes = np.linspace(30, 90, 50)[:, None]
        >>> estimator = gx.estimators.TableRegressor(epochs=5).fit(sizes, 3 * sizes[:, 0])
        >>> estimator.predict(sizes[:2]).shape
        (2,)
    """

    _preset = models.TableRegressor

    def __init__(
        self,
        *,
        units: int | tuple[int, ...] | None = None,
        l1: float | None = None,
        dropout: float | None = None,
        learning_rate: float | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        validation_split: float | None = None,
        options: Mapping[str, object] | None = None,
        random_state: Seed = None,
    ) -> None:
        self.units, self.l1, self.dropout, self.learning_rate = units, l1, dropout, learning_rate
        self.epochs, self.batch_size, self.validation_split = epochs, batch_size, validation_split
        self.options, self.random_state = options, random_state


class TextClassifier(_OfTexts, _Classifier):
    """`gx.models.TextClassifier` for scikit-learn. `X` is a list or a column of texts.

    Args:
        language, encoder, learning_rate: As for the model's `from_data`.
        units, dropout: As for `from_data` with `encoder=None`. An encoder refuses them.
        epochs, batch_size, validation_split, class_weight, options, random_state: As for
            `TableClassifier`.

    Attributes:
        model_: The trained model.
        classes_: The classes, in the order of `predict_proba`'s columns.

    Example:
        >>> texts, labels = ["a good film", "good acting", "a bad film", "bad acting"], [1, 1, 0, 0]
        >>> gx.estimators.TextClassifier().fit(texts, labels).predict(texts).tolist()
        [1, 1, 0, 0]
    """

    _preset = models.TextClassifier

    def __init__(
        self,
        *,
        language: str | None = None,
        encoder: EncoderName = "auto",
        units: int | None = None,
        dropout: float | None = None,
        learning_rate: float | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        validation_split: float | None = None,
        class_weight: ClassWeight = None,
        options: Mapping[str, object] | None = None,
        random_state: Seed = None,
    ) -> None:
        self.language, self.encoder, self.units = language, encoder, units
        self.dropout, self.learning_rate = dropout, learning_rate
        self.epochs, self.batch_size, self.validation_split = epochs, batch_size, validation_split
        self.class_weight, self.options, self.random_state = class_weight, options, random_state


class TextRegressor(_OfTexts, _Regressor):
    """`gx.models.TextRegressor` for scikit-learn.

    Args:
        language, encoder, units, dropout, learning_rate, epochs, batch_size, validation_split,
            options, random_state: As for `TextClassifier`.

    Attributes:
        model_: The trained model.

    Example:
        >>> from sklearn.base import clone
        >>> clone(gx.estimators.TextRegressor(language="en")).get_params()["language"]
        'en'
    """

    _preset = models.TextRegressor

    def __init__(
        self,
        *,
        language: str | None = None,
        encoder: EncoderName = "auto",
        units: int | None = None,
        dropout: float | None = None,
        learning_rate: float | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        validation_split: float | None = None,
        options: Mapping[str, object] | None = None,
        random_state: Seed = None,
    ) -> None:
        self.language, self.encoder, self.units = language, encoder, units
        self.dropout, self.learning_rate = dropout, learning_rate
        self.epochs, self.batch_size, self.validation_split = epochs, batch_size, validation_split
        self.options, self.random_state = options, random_state
