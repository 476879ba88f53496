"""An example's inputs as what a reader sees: columns, words, pixels, or channels over time."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import keras
import numpy as np

from kerasgx.attribution.any_model.baselines import channels_are_last
from kerasgx.attribution.any_model.input_gating import InputGating
from kerasgx.attribution.any_model.job import Job
from kerasgx.attribution.any_model.layer_gating import LayerGating
from kerasgx.attribution.results.explanation import Explanation, ScoreFields
from kerasgx.attribution.results.image_explanation import ImageExplanation
from kerasgx.attribution.results.mixed_explanation import MixedExplanation, part_fields
from kerasgx.attribution.results.series_explanation import SeriesExplanation
from kerasgx.attribution.results.table_explanation import TableExplanation
from kerasgx.attribution.results.text_explanation import TextExplanation
from kerasgx.attribution.subjects.own import spans
from kerasgx.attribution.subjects.own.naming import Names
from kerasgx.attribution.taps import layers_in

UNSCORED = -1
_PATCHES_A_SIDE, _SERIES_PATCHES = 16, 512
_SMALLEST_IMAGE = 8
_OF_SERIES = (keras.layers.RNN, keras.layers.Conv1D, keras.layers.MultiHeadAttention)
PADDING = "[padding]"


@dataclass(frozen=True)
class Part:
    """One array of an example's gates, gathered into the units that each get a score."""

    name: str
    units: np.ndarray
    """In the shape of the gates: the unit of each, or `UNSCORED` for one that stays open."""
    make: Callable[..., Explanation] | None = None
    """Makes the explanation from `ScoreFields`. It is None for columns, which share one table."""
    cells: dict[str, Any] | None = None
    patches: np.ndarray | None = None
    """For each unit: the larger piece that occlusion removes at once."""

    @property
    def count(self) -> int:
        return int(self.units.max(initial=UNSCORED)) + 1


def parts_of(job: Job, names: Names) -> list[list[Part]]:
    """For each example, a part for each array of gates."""
    gating, inputs = job.gating, job.inputs
    if isinstance(gating, LayerGating):
        return [[_inner_layer(job, gating, row)] for row in range(len(inputs))]
    assert isinstance(gating, InputGating)
    words, by_input = gating.words(inputs.arrays), []
    for source in gating.scored:
        name, arrays = inputs.labels[source], inputs.arrays[source]
        features = names.features(inputs, source, gating.scored)
        are_ids = source in gating.found.looked_up
        if source in words:
            parts = [_text(name, *pair) for pair in zip(arrays, words[source][0], strict=True)]
        elif source in gating.found.sequences and arrays[:1].size > 1 and features is None:
            padding = _padding(job, source)
            parts = [
                _ids(name, names.words(x), *own) for x, *own in zip(arrays, *padding, strict=True)
            ]
        elif is_image(job, source) and (features is None or arrays.ndim == 4):
            is_from_zeros = source not in gating.with_baseline
            parts = [_image(name, x, x.shape, is_from_zeros=is_from_zeros) for x in arrays]
        elif arrays.ndim == 3 and arrays.dtype != object and not are_ids:
            parts = [_series(name, x, features) for x in arrays]
        else:
            columns = _column_names(name, arrays.shape[1:], features)
            parts = [_columns(name, columns, x, are_ids) for x in arrays]
        by_input.append(parts)
    return list(map(list, zip(*by_input, strict=True)))


def assembled(parts: list[Part], fields: ScoreFields) -> Explanation:
    """The explanation of an example whose scores are those of its parts, one after another."""
    parts = [parts[position] for position in in_reading_order(parts)]
    pieces = np.split(fields["scores"], np.cumsum([part.count for part in parts])[:-1])
    cells: dict[str, Any] = {}
    makers, of_cells = {}, []
    for part, scores in zip(parts, pieces, strict=True):
        if part.make is None:
            own = part.cells or {}
            cells |= {f"{key} ({part.name})" if key in cells else key: x for key, x in own.items()}
            of_cells.append(scores)
        else:
            makers[part.name] = part.make, scores
    if cells:
        makers["columns"] = partial(TableExplanation, cells), np.concatenate(of_cells)
    if len(makers) == 1:
        [(make, _)] = makers.values()
        return make(**fields)
    made = {name: make(**part_fields(fields, name, x)) for name, (make, x) in makers.items()}
    return MixedExplanation(made, **fields)


def in_reading_order(parts: list[Part]) -> list[int]:
    """The positions of the parts, with the columns last, in which their scores are joined."""
    return sorted(range(len(parts)), key=lambda position: parts[position].make is None)


def is_image(job: Job, source: int) -> bool:
    """Whether an input holds images. Grey ones with no axis of channels look like series."""
    array, model = job.inputs.arrays[source], job.gating.call.model
    if array.ndim != 3 or array.dtype == object:
        return array.ndim == 4 and array.dtype != object
    if min(array.shape[1:]) < _SMALLEST_IMAGE or layers_in(model, _OF_SERIES):
        return False
    is_square = array.shape[1] == array.shape[2]
    return is_square or array.dtype == np.uint8 or bool(layers_in(model, keras.layers.Conv2D))


def upright(image: np.ndarray) -> np.ndarray:
    """One image with its channels last."""
    if image.ndim == 2:
        return image[..., None]
    return image if channels_are_last((1, *image.shape)) else np.moveaxis(image, 0, -1)


def _image(
    name: str,
    image: np.ndarray,
    shape: tuple[int, ...],
    is_last: bool | None = None,
    is_from_zeros: bool = False,
) -> Part:
    """The part for an image. `shape` is that of the gates, which may be an inner layer's."""
    is_last = len(shape) == 2 or (channels_are_last((1, *shape)) if is_last is None else is_last)
    grid = shape[:2] if is_last else shape[1:]
    units = np.arange(math.prod(grid)).reshape(grid)
    side = -(-max(grid) // _PATCHES_A_SIDE)
    rows, columns = np.indices(grid).reshape(2, -1) // side
    return Part(
        name,
        np.broadcast_to(units[..., None] if is_last and len(shape) == 3 else units, shape),
        partial(ImageExplanation, upright(image), (grid[0], grid[1]), is_from_zeros),
        patches=rows * (columns[-1] + 1) + columns,
    )


def _series(name: str, values: np.ndarray, channels: list[str] | None) -> Part:
    steps, width = values.shape
    window = -(-values.size // _SERIES_PATCHES)
    channels = channels or [f"channel {i}" for i in range(width)]
    return Part(
        name,
        np.arange(values.size).reshape(values.shape),
        partial(SeriesExplanation, values, channels),
        patches=(np.arange(steps)[:, None] // window * width + np.arange(width)).ravel(),
    )


def _text(name: str, texts: Any, words: np.ndarray) -> Part:
    real = words != ""
    graph = spans.located("\n".join(np.ravel(np.array(texts, object))), list(words[real]))
    units = np.where(real, np.cumsum(real).reshape(real.shape) - 1, UNSCORED)
    return Part(name, units, partial(TextExplanation, graph))


def _padding(job: Job, source: int) -> tuple[np.ndarray, np.ndarray]:
    """Marks the zeros at either end of each row of ids, and says whether they change its answer."""
    ids, everyone = job.inputs.arrays[source], np.arange(len(job.inputs))
    filled = ids != ("" if ids.dtype == object else 0)
    padding = (filled.cumsum(-1) == 0) | (filled[..., ::-1].cumsum(-1)[..., ::-1] == 0)
    if not padding.any():
        return padding, np.zeros(len(ids), bool)
    pairs = zip(job.paths.gates, job.gating.scored, strict=True)
    closed = [np.where(padding, 0, gates) if x == source else gates for gates, x in pairs]
    differs = job.evaluate(closed, everyone) != job.evaluate(job.paths.gates, everyone)
    return padding, differs.any(axis=1)


def _ids(name: str, words: list[str], padding: np.ndarray, it_counts: bool) -> Part:
    """The part for a row of ids. Padding that counts is one more token, so the scores add up."""
    # A lone zero that counts is more likely a word, such as the mark of a text's start.
    if it_counts and padding.sum() == 1:
        padding, it_counts = np.zeros_like(padding), False
    tokens = [word for word, is_padding in zip(words, padding.flat, strict=True) if not is_padding]
    numbers = np.cumsum(~padding).reshape(padding.shape) - 1
    units = np.where(padding, len(tokens) if it_counts else UNSCORED, numbers)
    graph = spans.joined([*tokens, PADDING] if it_counts else tokens)
    return Part(name, units, partial(TextExplanation, graph))


def _column_names(name: str, shape: tuple[int, ...], features: list[str] | None) -> list[str]:
    if features is not None and len(shape) == 1:
        if len(set(features)) < len(features):
            raise ValueError(f"The names of the columns must all differ. Received: {features}")
        return features
    if math.prod(shape) == 1:
        return [name]
    return [f"{name}{list(place)}" for place in np.ndindex(shape)]


def _columns(name: str, columns: list[str], values: Any, are_ids: bool) -> Part:
    values = np.asarray(values, object if isinstance(values, str) else None)
    if values.dtype.kind in "Ob":
        cells: list[Any] = list(map(str, values.flat))
    else:
        # By way of a string, a float32 keeps the digits that the user typed.
        numbers = values.astype(str).astype(float).ravel().tolist()
        cells = [str(int(x)) if are_ids and x.is_integer() else x for x in numbers]
    units = np.arange(values.size).reshape(values.shape)
    return Part(name, units, cells=dict(zip(columns, cells, strict=True)))


def _inner_layer(job: Job, gating: LayerGating, row: int) -> Part:
    name, values = gating.layer.name, job.paths.fixed["values"][row]
    images = [x for x in range(len(job.inputs.names)) if x not in gating.held and is_image(job, x)]
    if values.ndim == 3:
        image = job.inputs.arrays[images[0]][row] if images else values
        data_format = getattr(gating.layer, "data_format", keras.config.image_data_format())
        return _image(name, image, values.shape, data_format == "channels_last")
    if values.ndim == 2:
        return _series(name, values, [f"{name}[{i}]" for i in range(values.shape[1])])
    return _columns(name, _column_names(name, values.shape, None), values, False)
