"""`gx.weight_paths`: the strongest paths through a dense network, and each input's effect."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import keras
import numpy as np
import pandas as pd

from kerasgx import drawing
from kerasgx.attribution.any_model.gradients import integrated_gradients
from kerasgx.attribution.weights.dense_stack import DenseStack, TableModel
from kerasgx.files import PathLike
from kerasgx.layers.checks import check_count
from kerasgx.tables.rows import Table

_DRAWN = 40


@dataclass(frozen=True, eq=False)
class WeightPaths:
    """What `weight_paths` returns.

    Example:
        >>> gx.weight_paths(wine_model).effects.shape
        (13, 3)
    """

    paths: pd.DataFrame
    """`input`, one `hidden_N` a layer, `output`, and `weight`: the product along the path."""
    effects: pd.DataFrame
    """Inputs by outputs: the sum over all paths, as if every unit were active."""
    gradients: pd.DataFrame | None
    """The effects on real rows: each input's integrated gradient per unit above its mean."""

    def draw(self, path: PathLike | None = None) -> drawing.Chart:
        """A heat map of `effects`, beside one of `gradients`."""
        sizes = self.effects.abs().to_numpy()
        rows, columns = (np.sort(np.argsort(-sizes.max(axis))[:_DRAWN]) for axis in (1, 0))
        tables = {"By the weights": self.effects, "By integrated gradients": self.gradients}
        panels = {t: v.iloc[rows, columns].to_numpy() for t, v in tables.items() if v is not None}
        names = tuple(
            name if len(kept) == count else f"the strongest {len(kept)} of {count:,} {name}s"
            for name, kept, count in zip(
                ("input", "output"), (rows, columns), sizes.shape, strict=True
            )
        )
        labels = self.effects.index[rows], self.effects.columns[columns]
        return drawing.saved(drawing.heat_map(panels, *labels, names, signed=True), path)

    def __repr__(self) -> str:
        return str(self.paths)

    def _repr_html_(self) -> str:
        return f"{self.paths.to_html()}{self.draw().to_svg()}"


def weight_paths(
    model: keras.Model,
    rows: Table | None = None,
    *,
    top: int = 20,
    input_labels: Sequence[object] | None = None,
    output_labels: Sequence[object] | None = None,
    layers: Sequence[str | keras.Layer] | None = None,
) -> WeightPaths:
    """The `top` strongest paths through a dense network, and each input's net effect.

    Args:
        rows: Real inputs. Weights do not show which units are active, so with these the effects
            are also measured, by integrated gradients from the mean row.
        top: How many paths to list.
        model, input_labels, output_labels, layers: As for `draw_dense`.

    Returns:
        The paths and effects. Those of a table model are in logits, or in its target's unit.

    Raises:
        ValueError: If the model is not a plain stack of Dense layers.

    Example:
        >>> gx.weight_paths(wine_model, top=3).paths.columns.tolist()
        ['input', 'hidden_1', 'hidden_2', 'output', 'weight']
    """
    check_count("top", top)
    if rows is not None and layers is not None:
        raise ValueError("`rows` are run through the whole model, so they do not go with `layers`.")
    stack = DenseStack.of(model, layers, input_labels, output_labels)
    is_table_model = isinstance(model, TableModel) and layers is None
    factors = model.output_factors() if is_table_model else 1
    kernels = [*stack.kernels[:-1], stack.kernels[-1] * factors]
    net = reduce(lambda after, kernel: kernel @ after, reversed(kernels))
    effects = pd.DataFrame(net, stack.input_labels, stack.output_labels)
    units, weights = _strongest_paths(kernels, top)
    hidden = {f"hidden_{i}": units[:, i] for i in range(1, units.shape[1] - 1)}
    ends = effects.index[units[:, 0]], effects.columns[units[:, -1]]
    paths = pd.DataFrame({"input": ends[0], **hidden, "output": ends[1], "weight": weights})
    if rows is None:
        return WeightPaths(paths, effects, None)
    if is_table_model:
        network, x, belongs = model.network_at(rows)
        features, scores = model.encode(rows), _scores(network, x, net.shape[1]) @ belongs
    else:
        features = np.asarray(rows, float)
        scores = _scores(stack.model, features, net.shape[1])
    slopes = _slopes(features.reshape(len(features), -1), scores) * factors
    return WeightPaths(paths, effects, pd.DataFrame(slopes, effects.index, effects.columns))


def _strongest_paths(kernels: list[np.ndarray], top: int) -> tuple[np.ndarray, np.ndarray]:
    """The `top` strongest paths, as `(paths, layers)` units, and the product along each.

    Layer by layer, each unit keeps only its best paths so far.
    """
    products = np.ones((len(kernels[0]), 1))
    units = np.arange(len(products))[:, None, None]
    # One more unit, fed by all outputs, gathers the best of all.
    for kernel in [*kernels, np.ones((kernels[-1].shape[1], 1))]:
        own = np.arange(kernel.shape[1])[:, None]
        # A unit's best paths all come through the units with its best single ones.
        sources = np.argsort(-np.abs(kernel.T * products[:, 0]), kind="stable")[:, :top]
        extended = (products[sources] * kernel[sources, own][..., None]).reshape(len(own), -1)
        best = np.argsort(-np.abs(extended), kind="stable")[:, :top]
        earlier = units[sources[own, best // products.shape[1]], best % products.shape[1]]
        units = np.dstack([earlier, np.broadcast_to(own, best.shape)])
        products = extended[own, best]
    return units[0, :, :-1], products[0]


def _scores(model: keras.Model, x: np.ndarray, num_outputs: int) -> np.ndarray:
    """`(outputs, rows, inputs)`: the integrated gradients from the mean row."""
    mean = x.mean(axis=0)
    # One sigmoid unit counts as two classes, of which it is the second.
    first = integrated_gradients(model, x[:1], 0, mean).outputs.shape[1] - num_outputs
    targets = range(first, first + num_outputs)
    scores = [integrated_gradients(model, x, target, mean).attributions for target in targets]
    return np.reshape(scores, (num_outputs, len(x), -1))


def _slopes(features: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Least squares of each feature's scores on its distance from the mean."""
    distances = features - features.mean(axis=0)
    spread = (distances**2).sum(axis=0)
    return (scores * distances).sum(axis=1).T / np.where(spread > 0, spread, 1)[:, None]
