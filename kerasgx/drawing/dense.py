"""A dense network, left to right. We place the units, so Graphviz has only to draw."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import pydot

from kerasgx.drawing import fonts, style
from kerasgx.drawing.dense_selection import Selection
from kerasgx.drawing.picture import (
    Attributes,
    EdgeGroup,
    Picture,
    key_row,
    markup,
    new_graph,
    note_rows,
)

_ROW, _RADIUS, _LABEL, _VALUE_ROW = 30, 9, 12, 12
"""These sizes are in points."""
_WIDTHS = 50

Edge = tuple[str, str, float]


def dense_network(
    selection: Selection,
    biases: Sequence[np.ndarray] | None = None,
    input_labels: Sequence[str] | None = None,
    output_labels: Sequence[str] | None = None,
    *,
    notes: Sequence[str] = (),
    weights: bool = True,
    values: bool = False,
) -> Picture:
    """Draws the selected units and edges. `gx.draw_dense` describes the options.

    Unit j of column i is the node `u{i}_{j}`; the inputs are column 0.
    """
    columns = [[str(j) for j in np.flatnonzero(shown)] for shown in selection.units]
    edges = list(_edges(selection, biases))
    for column in columns[:-1] if biases else []:
        column.append("bias")
    largest = max((abs(weight) for *_, weight in edges), default=0)
    legend = _legend(selection, largest, weights) + note_rows(notes)
    graph = new_graph(legend, layout="nop", splines="line", outputorder="edgesfirst")
    graph.set_node_defaults(shape="circle", fixedsize="true", width=_RADIUS / 36, fontsize=7)
    graph.set_node_defaults(style="filled", fillcolor="white", color='"#555555"', tooltip='" "')
    graph.set_edge_defaults(dir="none", color='"#999999"', penwidth=0.6, tooltip='" "')
    # The units cover the edges' ends.
    graph.set_edge_defaults(headclip="false", tailclip="false")

    row = _ROW * (1.6 if values else 1)
    gap = np.clip(0.45 * row * max(map(len, columns)), 220 if values else 150, 360)
    at = {}
    for i, column in enumerate(columns):
        for rank, unit in enumerate(column):
            x, y = at[f"u{i}_{unit}"] = i * gap, ((len(column) - 1) / 2 - rank) * row
            graph.add_node(pydot.Node(f"u{i}_{unit}", label=f'"{unit}"', pos=f'"{x},{y}"'))
    for i, side, labels in ((0, -1, input_labels), (len(columns) - 1, 1, output_labels)):
        for j, label in enumerate(labels or []):
            if selection.units[i][j]:
                graph.add_node(_label(f"label{i}_{j}", label, *at[f"u{i}_{j}"], side))

    if not weights:
        return Picture(graph, [({}, [(source, target, {}) for source, target, _ in edges])])
    for node in _values(edges, at) if values else []:
        graph.add_node(node)
    return Picture(graph, _by_look(edges, largest or 1))


def _by_look(edges: list[Edge], largest: float) -> list[EdgeGroup]:
    """Groups edges by colour and width, because Graphviz reads shared attributes faster."""
    groups = defaultdict(list)
    for source, target, weight in edges:
        hint = {"tooltip": f'"{weight:+.4g}"'}
        groups[round(_WIDTHS * abs(weight) / largest), weight < 0].append((source, target, hint))

    def look(strength: float, negative: bool) -> Attributes:
        color = style.color(-1 if negative else 1, 0.35 + 0.65 * strength)
        return {"color": f'"{color}"', "penwidth": f"{0.3 + 4 * strength:.2f}"}

    return [(look(width / _WIDTHS, sign), x) for (width, sign), x in sorted(groups.items())]


def _edges(selection: Selection, biases: Sequence[np.ndarray] | None) -> Iterator[Edge]:
    for i, (kernel, shown) in enumerate(zip(selection.kernels, selection.edges, strict=True)):
        sources, targets = (
            np.array([f"u{i + side}_{j}" for j in range(shown.shape[side])], object)[units]
            for side, units in enumerate(np.nonzero(shown))
        )
        yield from zip(sources, targets, kernel[shown].tolist(), strict=True)
    for i, bias in enumerate(biases or []):
        shown = selection.units[i + 1] & (np.abs(bias) >= selection.threshold)
        for target in np.flatnonzero(shown).tolist():
            yield f"u{i}_bias", f"u{i + 1}_{target}", float(bias[target])


def _label(name: str, text: str, x: float, y: float, side: int) -> pydot.Node:
    width = fonts.width(text) * _LABEL
    return pydot.Node(
        name,
        label=f"<{markup(text) or ' '}>",
        pos=f'"{x + side * (_RADIUS + 6 + width / 2):.1f},{y}"',
        shape="plain",
        style="solid",
        fixedsize="false",
        fontsize=_LABEL,
    )


def _values(edges: list[Edge], at: dict[str, tuple[float, float]]) -> Iterator[pydot.Node]:
    """Writes each edge's weight as a node.

    Graphviz would put an edge's label at its middle, and under later edges.
    """
    box: Attributes = {"shape": "box", "width": 0.34, "height": 0.12, "penwidth": 0}
    taken: set[tuple[int, int]] = set()
    for source, target, weight in edges:
        along = np.linspace(at[source], at[target], 9)[[2, 6, 3, 5, 1, 7, 4]]
        spots = [(round(x), round(y)) for x, y in along]
        x, y = next((spot for spot in spots if spot not in taken), spots[0])
        taken.update((x, near) for near in range(y - _VALUE_ROW, y + _VALUE_ROW))
        name = f"value_{source}_{target}"
        yield pydot.Node(name, label=f'"{weight:+.2f}"', pos=f'"{x},{y}"', **box)


def _legend(selection: Selection, largest: float, weights: bool) -> list[str]:
    rows = [" - ".join(f"{len(shown):,}" for shown in selection.units) + " units"]
    notes = []
    if weights:
        rows.append(key_row([(style.POSITIVE, "positive"), (style.NEGATIVE, "negative")]))
        threshold = selection.threshold
        hidden = f"; those under {threshold:g} are hidden" if threshold > 0 else ""
        notes.append(f"Width: a weight's magnitude, up to {largest:.3g}{hidden}")
    left_out = [
        f"{count:,} of {sum(shown.size for shown in marks):,} {name}"
        for name, marks in (("units", selection.units), ("edges", selection.edges))
        if (count := sum((~shown).sum() for shown in marks))
    ]
    if left_out:
        notes.append(f"Left out: {' and '.join(left_out)}")
    return rows + note_rows(notes)
