"""`gx.draw_dense`: a picture of a dense network's weights."""

from collections.abc import Sequence

import keras

from kerasgx import drawing
from kerasgx.attribution.weights.dense_stack import DenseStack
from kerasgx.drawing.dense_selection import select
from kerasgx.files import PathLike


def draw_dense(
    model: keras.Model,
    path: PathLike | None = None,
    *,
    threshold: float = 0.0,
    input_labels: Sequence[object] | None = None,
    output_labels: Sequence[object] | None = None,
    layers: Sequence[str | keras.Layer] | None = None,
    weights: bool = True,
    values: bool = False,
    biases: bool = False,
    prune: bool = False,
    output: int | str | None = None,
    max_units: int | None = None,
    max_edges: int | None = None,
) -> drawing.Picture:
    """Draws a stack of Dense layers: red for positive weights, blue for negative, width by size.

    Args:
        model: A Sequential or Functional model, or a table model, which brings its labels.
        path: Where to save it: .svg, .png, .pdf or .dot.
        threshold: Hides edges of a smaller magnitude.
        input_labels, output_labels: A name for each unit of the first and of the last layer.
        layers: The layers to draw, or their names, in order; for the head of a larger model.
        weights: False draws the structure only.
        values: Writes each weight on its edge.
        biases: Draws each layer's biases as edges from one more unit.
        prune: Hides units with no visible path to an output.
        output: Shows only the paths into the output with this position or label.
        max_units, max_edges: The most units a layer, and edges in all; the strongest are kept.
            By default up to 40 and 2,000 are drawn whole, and a larger model is cut to 20 and 300.

    Returns:
        The picture, which shows itself in Jupyter.

    Raises:
        ValueError: If the model branches or has other layers, and `layers` names no dense part.

    Example:
        >>> "alcohol" in gx.draw_dense(wine_model, "weights.svg", threshold=0.1).to_svg()
        True
    """
    stack = DenseStack.of(model, layers, input_labels, output_labels)
    count, labels = len(stack.biases[-1]), stack.output_labels or []
    position = labels.index(output) if output in labels else output
    if position is not None and position not in range(count):
        raise ValueError(
            f"`output` must be from 0 to {count - 1}, or one of {labels}. Received: {output=}"
        )
    selection = select(
        stack.kernels,
        threshold=threshold if weights else 0,
        prune=prune,
        output=None if position is None else int(position),
        max_units=max_units,
        max_edges=max_edges,
    )
    picture = drawing.dense_network(
        selection,
        stack.biases if biases else None,
        stack.input_labels,
        stack.output_labels,
        notes=stack.notes,
        weights=weights,
        values=values,
    )
    return drawing.saved(picture, path)
