"""Part of a graph, with its nodes and edges coloured by their scores."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pydot

from kerasgx.drawing import style
from kerasgx.drawing.picture import Picture, caption_rows, markup, new_graph

MAX_NODES, MAX_EDGES = 50, 120
_LABEL_CHARACTERS = 24

Pair = tuple[int, int]


def neighbourhood(
    labels: Sequence[str],
    node_scores: np.ndarray,
    edges: np.ndarray,
    edge_scores: np.ndarray,
    focus: int | None,
    caption: style.Caption,
) -> Picture:
    """An edge and its reverse are one line, with the sum of their scores. `focus` has a ring.

    Of a large graph it keeps the strongest edges, and says so.
    """
    style.check_count("labels", len(labels), len(node_scores))
    lines: dict[Pair, float] = defaultdict(float)
    directed = set(map(tuple, edges.tolist()))
    for (source, target), score in zip(edges.tolist(), edge_scores.tolist(), strict=True):
        lines[(target, source) if (target, source) in lines else (source, target)] += score
    nodes, kept = _strongest(lines, node_scores, focus)
    notes = ["Width: an edge's score. Fill: that of a node's features", caption.check]
    if len(nodes) < len(labels) or len(kept) < len(lines):
        notes.append(
            f"Showing the strongest {len(nodes)} of {len(labels):,} nodes "
            f"and {len(kept)} of {len(lines):,} edges"
        )
    graph = new_graph(caption_rows(caption, notes), layout="neato", outputorder="edgesfirst")
    graph.set_graph_defaults(overlap="vpsc", sep='"+9"', splines="true", start=1)
    graph.set_node_defaults(style="filled", fontsize=10, width=0.35, height=0.35, margin=0.02)
    graph.set_edge_defaults(arrowsize=0.6, len=1.1 if len(kept) > 1.5 * len(nodes) else 0.7)
    strengths = style.strengths(node_scores)
    for i in sorted(nodes):
        rows = [markup(row[:_LABEL_CHARACTERS]) or " " for row in labels[i].split("\n")[:2]]
        fill = style.on_white(style.color(node_scores[i], 0.8 * strengths[i], caption.signed))
        ring = {"peripheries": 2, "penwidth": 1.5} if i == focus else {"color": '"#999999"'}
        look: dict[str, Any] = {
            "fillcolor": f'"{fill}"',
            "tooltip": f'"{caption.score(node_scores[i], 1)}"',
            **ring,
        }
        graph.add_node(pydot.Node(f"n{i}", label=f"<{'<BR/>'.join(rows)}>", **look))
    scores = np.array([lines[pair] for pair in kept])
    for (source, target), score, strength in zip(
        kept, scores, style.strengths(scores), strict=True
    ):
        edge = pydot.Edge(
            f"n{source}",
            f"n{target}",
            dir="none" if (target, source) in directed else "forward",
            color=f'"{style.color(score, 0.3 + 0.7 * strength, caption.signed)}"',
            penwidth=round(0.6 + 5 * strength, 2),
            tooltip=f'"{caption.score(score, 1)}"',
        )
        graph.add_edge(edge)
    return Picture(graph)


def _strongest(
    lines: dict[Pair, float], node_scores: np.ndarray, focus: int | None
) -> tuple[set[int], list[Pair]]:
    nodes = set() if focus is None else {focus}
    kept: list[Pair] = []
    for pair in sorted(lines, key=lambda pair: -abs(lines[pair])):
        if len(kept) < MAX_EDGES and len(nodes.union(pair)) <= MAX_NODES:
            nodes.update(pair)
            kept.append(pair)
    others = [i for i in np.argsort(-np.abs(node_scores)).tolist() if i not in nodes]
    return nodes.union(others[: MAX_NODES - len(nodes)]), kept
