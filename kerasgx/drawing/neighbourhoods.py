"""Part of a graph, with its nodes and edges coloured by their scores."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pydot

from kerasgx.drawing import fonts, style
from kerasgx.drawing.picture import Picture, caption_rows, markup, new_graph

_LABEL_CHARACTERS, _REASON_CHARACTERS = 28, 70
_FONT_SIZE, _LEAST_STEP, _WIDEST = 10, 46, 1400


class Line(NamedTuple):
    """An edge as it is drawn, between positions among the drawn nodes."""

    source: int
    target: int
    score: float
    has_arrow: bool
    label: str = ""


def neighbourhood(
    labels: Sequence[str],
    node_scores: np.ndarray,
    lines: Sequence[Line],
    focus: Sequence[int],
    legend: style.Legend,
    places: np.ndarray | None = None,
) -> Picture:
    """Draws some nodes and the lines between them.

    The nodes in `focus` have a double border. If there are two, a dashed line joins them.
    """
    style.check_count("labels", len(labels), len(node_scores))
    lines = [line._replace(label=style.shortened(line.label, _LABEL_CHARACTERS)) for line in lines]
    caption, rows = legend.caption, [_rows_of(label) for label in labels]
    graph = new_graph(_legend_rows(legend), layout="neato", outputorder="edgesfirst")
    graph.set_graph_defaults(inputscale=72, splines="true" if focus else "line")
    graph.set_node_defaults(fontsize=_FONT_SIZE, width=0.35, height=0.3, margin='"0.07,0.04"')
    graph.set_node_defaults(shape="box", style='"filled,rounded"')
    asked = [tuple(focus)] if len(focus) == 2 else []
    if places is None:
        places = _layout(len(labels), [*(line[:2] for line in lines), *asked])
    widths = [_FONT_SIZE * max(map(fonts.width, of_node)) for of_node in rows]
    label_width = max([0, *(8 * fonts.width(line.label) for line in lines)])
    sizes = np.column_stack(
        [np.add(widths, 30 + label_width), [13 * len(x) + 26 + label_width / 3 for x in rows]]
    )
    places, strengths = _spread(places, sizes), style.strengths(node_scores)
    for i, (x, y) in enumerate(places):
        fill = style.on_white(style.color(node_scores[i], 0.8 * strengths[i], caption.signed))
        look: dict[str, Any] = {"peripheries": 2} if i in focus else {"color": '"#999999"'}
        look |= {"fillcolor": f'"{fill}"', "tooltip": f'"{caption.score(node_scores[i], 1)}"'}
        label = f"<{'<BR/>'.join(markup(row) or ' ' for row in rows[i])}>"
        graph.add_node(pydot.Node(f"n{i}", label=label, pos=f'"{x:.1f},{y:.1f}!"', **look))
    scores = np.array([line.score for line in lines])
    for line, strength in zip(lines, style.strengths(scores), strict=True):
        look = {"label": f"<{markup(line.label)}>"} if line.label else {}
        edge = pydot.Edge(
            f"n{line.source}",
            f"n{line.target}",
            dir="forward" if line.has_arrow else "none",
            arrowsize=0.6,
            color=f'"{style.color(line.score, 0.35 + 0.65 * strength, caption.signed)}"',
            penwidth=round(0.8 + 5 * strength, 2),
            tooltip=f'"{caption.score(line.score, 1)}"',
            **look,
        )
        graph.add_edge(edge)
    for first, second in asked:
        graph.add_edge(
            pydot.Edge(f"n{first}", f"n{second}", dir="none", style="dashed", label='" ?"')
        )
    return Picture(graph)


def _rows_of(label: str) -> list[str]:
    return [style.shortened(row, _LABEL_CHARACTERS) for row in label.split("\n")[:3]]


def _legend_rows(legend: style.Legend) -> list[str]:
    caption, rows = legend.caption, []
    for text, score in legend.reasons:
        figure = f'<FONT COLOR="{style.color(score)}">■</FONT> {markup(caption.score(score))}'
        said = markup(style.shortened(text, _REASON_CHARACTERS))
        cells = f'<TD ALIGN="RIGHT">{figure}</TD><TD WIDTH="8"></TD><TD ALIGN="LEFT">{said}</TD>'
        rows.append(f"<TR>{cells}</TR>")
    table = [f'<TABLE BORDER="0" CELLSPACING="0">{"".join(rows)}</TABLE>'] if rows else []
    return [*caption_rows(caption, legend.notes), *table, " "]


def _layout(count: int, pairs: Sequence[Any]) -> np.ndarray:
    """Places nodes by Kamada and Kawai's method.

    It starts from classical multidimensional scaling of their distances, so no ring is twisted.
    """
    import networkx as nx
    from scipy.sparse.csgraph import shortest_path

    if count < 3:
        return np.column_stack([np.arange(count), np.zeros(count)])
    linked = np.zeros((count, count))
    linked[tuple(np.array(pairs, int).reshape(-1, 2).T)] = 1
    far = shortest_path(linked, directed=False, unweighted=True)
    far[np.isinf(far)] = far[np.isfinite(far)].max() * 0.7 + 1.5
    centring = np.eye(count) - 1 / count
    values, vectors = np.linalg.eigh(-centring @ far**2 @ centring / 2)
    start = vectors[:, [-1, -2]] * np.sqrt(np.maximum(values[[-1, -2]], 0))
    # Nodes with the same neighbours would start in one place, and stay there.
    start += np.random.default_rng(0).normal(0, 0.05, start.shape)
    distances = {i: dict(enumerate(row)) for i, row in enumerate(far)}
    found = nx.kamada_kawai_layout(nx.empty_graph(count), distances, dict(enumerate(start)))
    return np.array([found[node] for node in range(count)])


def _spread(places: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Scales places to points, until boxes of these sizes do not overlap or the page is full."""
    places = places - places.min(axis=0)
    if not (extent := places.max()):
        return places
    first, second = np.triu_indices(len(places), 1)
    gaps = np.maximum(np.abs(places[first] - places[second]), 1e-9 * extent)
    needed = (np.maximum((sizes[first] + sizes[second]) / 2, _LEAST_STEP / 2) / gaps).min(axis=1)
    return places * min(needed.max(), _WIDEST / extent)
