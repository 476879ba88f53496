"""What a picture of a graph's explanation shows: which edges, which features, and in what words."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse

from kerasgx import drawing
from kerasgx.graphs.features import dense
from kerasgx.graphs.link_schema import IDENTITY
from kerasgx.tasks.regression import significant
from kerasgx.wording import say

if TYPE_CHECKING:
    from kerasgx.attribution.results.graph_explanation import GraphExplanation

WHOLE_UP_TO_NODES, _WHOLE_UP_TO_LINES = 100, 200
_MOST_LINES, _MOST_OF_A_GRAPH, _ENOUGH_SHARE = 10, 60, 0.9
_MOST_REASONS, _LEAST_REASON = 5, 0.05

Reason = tuple[str, float]


def of_molecule(why: GraphExplanation, caption: drawing.Caption) -> Any:
    """A picture of the whole molecule, with its atoms and bonds coloured by their scores."""
    bonds = why.undirected()
    notes = [
        say(t"Atoms are coloured by their features' scores, and bonds by their own"),
        *caption.notes,
    ]
    legend = drawing.Legend(caption, [*notes, *_baselines(why)], _by_feature(why))
    return drawing.molecule(
        str(why.graph.smiles), why.node_scores, bonds.edges, bonds.scores, legend
    )


def of_graph(
    why: GraphExplanation, caption: drawing.Caption, node_labels: Sequence[Any] | None, places: Any
) -> drawing.Picture:
    """A picture of a small graph whole, and otherwise of the few edges that carry the score."""
    if node_labels is not None:
        drawing.check_count("node_labels", len(node_labels), why.graph.num_nodes, "nodes")
    lines, focus = _as_lines(why), list(why.pair or ([] if why.node is None else [why.node]))
    reasons, deciding = _by_value(why, lines)
    is_small = len(why.nodes) <= WHOLE_UP_TO_NODES and len(lines.edges) <= _WHOLE_UP_TO_LINES
    if is_small and not focus:
        kept, nodes = np.arange(len(lines.edges)), why.nodes
    else:
        kept = _joined_to(focus, lines, _strongest(lines.scores, bool(focus)), deciding)
        nodes = np.unique([*focus, *deciding, *lines.edges[kept].ravel()]).astype(int)
    notes = [say(t"Width: an edge's score. Fill: that of a node's features"), *caption.notes]
    if len(kept) < len(lines.edges) or len(nodes) < len(why.nodes):
        share = np.abs(lines.scores[kept]).sum() / (np.abs(lines.scores).sum() or 1)
        notes.append(
            say(
                t"Showing {len(nodes)} of {len(why.nodes):,} nodes and {len(kept)} of "
                t"{len(lines.edges):,} edges, with {share:.0%} of the edges' scores"
            )
        )
    there = set(map(tuple, why.graph.edges[np.isin(why.graph.edges[:, 1], nodes)].tolist()))
    drawn = [
        drawing.Line(
            int(np.searchsorted(nodes, lines.edges[row, 0])),
            int(np.searchsorted(nodes, lines.edges[row, 1])),
            float(lines.scores[row]),
            not lines.is_undirected
            and (_has_direction(why) or tuple(lines.edges[row, ::-1]) not in there),
            _values_of(lines, row) if focus else "",
        )
        for row in kept.tolist()
    ]
    return drawing.neighbourhood(
        [_label(why, node) if node_labels is None else str(node_labels[node]) for node in nodes],
        why.node_scores[np.searchsorted(why.nodes, nodes)],
        drawn,
        np.searchsorted(nodes, focus).tolist(),
        drawing.Legend(caption, [*notes, *_baselines(why)], reasons),
        None if places is None else _read_places(why, places, nodes),
    )


def _has_direction(why: GraphExplanation) -> bool:
    """Whether an edge and its reverse are two things, such as two payments."""
    return why.graph.directed and why.edge_values is not None


def _as_lines(why: GraphExplanation) -> GraphExplanation:
    """Merges each edge with its reverse, unless they are two things. A lone edge keeps its way."""
    if why.is_undirected or _has_direction(why):
        return why
    merged = why.undirected()
    if not why.graph.directed:
        return merged
    is_listed = merged.within(why.edges)
    edges = np.where(is_listed[:, None], merged.edges, merged.edges[:, ::-1])
    return replace(merged, edges=edges, is_undirected=False)


def _strongest(scores: np.ndarray, has_focus: bool) -> np.ndarray:
    order = np.argsort(-np.abs(scores), kind="stable")
    totals = np.cumsum(np.abs(scores[order]))
    enough = np.searchsorted(totals, _ENOUGH_SHARE * np.abs(scores).sum()) + 1
    return order[: min(enough, _MOST_LINES if has_focus else _MOST_OF_A_GRAPH)]


def _joined_to(
    focus: list[int], lines: GraphExplanation, kept: np.ndarray, nodes: list[int]
) -> np.ndarray:
    """These lines, and those of strong, short paths from them and from `nodes` to the focus."""
    from scipy.sparse.csgraph import dijkstra

    if not focus or not len(lines.edges):
        return kept
    sizes, count = np.abs(lines.scores), len(lines.nodes)
    lengths = 2 - sizes / (sizes.max() or 1)
    lengths[kept] = 1e-3
    ends = np.sort(np.searchsorted(lines.nodes, lines.edges), axis=1)
    # Of parallel lines, the shortest stands for all.
    row_of = {(a, b): row for row in np.argsort(-lengths).tolist() for a, b in [ends[row].tolist()]}
    rows = list(row_of.values())
    matrix = scipy.sparse.csr_array((lengths[rows], ends[rows].T.astype(np.int32)), (count, count))
    starts = np.searchsorted(lines.nodes, focus)
    _, before, _ = dijkstra(
        matrix, directed=False, indices=starts, return_predecessors=True, min_only=True
    )
    found = set(kept.tolist())
    for node in [*ends[kept].ravel(), *np.searchsorted(lines.nodes, nodes)]:
        while (earlier := before[node]) >= 0:
            found.add(row_of[min(node, earlier), max(node, earlier)])
            node = earlier
    return np.array(sorted(found), int)


def _largest(scores: np.ndarray | None) -> list[tuple[int, int]]:
    if scores is None or not scores.size:
        return []
    sizes = np.abs(scores).ravel()
    some = np.argpartition(-sizes, min(_MOST_REASONS, len(sizes) - 1))[:_MOST_REASONS]
    return [divmod(int(place), scores.shape[1]) for place in some]


def _deciding(reasons: list[Any]) -> list[Any]:
    """The few reasons that matter, the strongest first. The second item of each is its score."""
    ordered = sorted(reasons, key=lambda one: -abs(one[1]))[:_MOST_REASONS]
    return [one for one in ordered if abs(one[1]) > _LEAST_REASON * abs(ordered[0][1])]


def _by_value(why: GraphExplanation, lines: GraphExplanation) -> tuple[list[Reason], list[int]]:
    """The single features of nodes and edges that decided, and the nodes that they belong to."""
    found: list[tuple[str, float, list[int]]] = []
    of_nodes, of_edges = why.feature_scores, lines.edge_feature_scores
    for row, column in _largest(of_nodes):
        node, name = (
            int(why.nodes[row]),
            (why.feature_names or {column: f"feature {column}"})[column],
        )
        values = dense(why.graph.features[[node]])[0]
        said = say(t"its own vector") if name == IDENTITY else _with_value(name, values[column])
        found.append((say(t"{said}, at {_named(why, node)}"), float(of_nodes[row, column]), [node]))  # type: ignore[index]
    for row, column in _largest(of_edges):
        said = _with_value(lines.edge_feature_names[column], lines.edge_values[row, column])  # type: ignore[index]
        source, target = why.ids(lines.edges[row])
        edge = f"{source} {'—' if lines.is_undirected else '→'} {target}"
        name = say(t"{said}, on {edge}")
        found.append((name, float(of_edges[row, column]), lines.edges[row].tolist()))  # type: ignore[index]
    deciding = _deciding(found)
    return [one[:2] for one in deciding], [node for one in deciding for node in one[2]]


def _named(why: GraphExplanation, node: int) -> str:
    name = str(why.ids([node])[0])
    return say(t"node {name}") if name.isdecimal() else name


def _by_feature(why: GraphExplanation) -> list[Reason]:
    """The features that decided, each summed over the atoms or bonds."""
    if why.feature_scores is None:
        return []
    bonds, reasons = why.undirected(), []
    for noun, names, values, scores in (
        ((t"atom", t"atoms"), why.feature_names, dense(why.graph.features), why.feature_scores),
        (
            (t"bond", t"bonds"),
            bonds.edge_feature_names,
            bonds.edge_values,
            bonds.edge_feature_scores,
        ),
    ):
        if scores is None or values is None:
            continue
        for name, own, score in zip(names or (), values.T, scores.sum(axis=0), strict=True):
            count = int(np.count_nonzero(own))
            if not count:
                reasons.append((say(t"{name} (none)"), score))
            elif np.isin(own, (0, 1)).all():
                reasons.append((say(t"{name} ({count} {noun[count > 1]})"), score))
            else:
                reasons.append((say(t"{name} (mean {significant(float(own.mean()))})"), score))
    return _deciding(reasons)


def _with_value(name: str, value: float) -> str:
    if " = " in name and value in (0, 1):
        return name if value else name.replace(" = ", " ≠ ", 1)
    return f"{name} = {significant(float(value))}"


def _values_of(lines: GraphExplanation, row: int) -> str:
    """The edge's one value that counts most."""
    if lines.edge_values is None:
        return ""
    values = lines.edge_values[row]
    sizes = values if lines.edge_feature_scores is None else lines.edge_feature_scores[row]
    column = int(np.abs(sizes).argmax())
    return _with_value(lines.edge_feature_names[column], values[column])


def _baselines(why: GraphExplanation) -> list[str]:
    """What each set of scores is measured from, with the model's answer there."""
    baselines = {
        "average or absent": t"With the nodes' features average or absent",
        "at 0": t"With the nodes' features at 0",
    }
    cases = [
        (t"With no edges", why.delta),
        (
            baselines.get(why.feature_baseline, t"With the nodes' features at their baseline"),
            why.node_delta,
        ),
        (t"With the edges' features usual or absent", why.edge_feature_delta),
    ]
    return [f"{say(case)}: {why.answer_without(x)}" for case, x in cases if x is not None]


def _label(why: GraphExplanation, node: int) -> str:
    """A node's text: its id, the prediction if it is the explained node, and any known label."""
    rows, labels = [str(why.ids([node])[0])], why.graph.labels
    if node == why.node:
        rows.append(say(t"predicted: {_predicted(why)}"))
    if labels is not None and labels[node] is not None:
        # The labels that a model of your own gets here are its nodes' words.
        label = _worded(labels[node])
        rows.append(label if why.source is not None else say(t"known: {label}"))
    return "\n".join(rows)


def _predicted(why: GraphExplanation) -> str:
    if why.task.is_exclusive:
        best = int(why.predictions.argmax())
        return f"{why.task.names[best]} ({why.predictions[best]:.0%})"
    value = why.task.word(why.label, why.predictions[why.task.names.index(why.label)])
    return value if why.probability is None else f"{why.label} ({value})"


def _worded(label: Any) -> str:
    """A node's class, labels or values, short enough for a picture."""
    if isinstance(label, tuple):
        return ", ".join("?" if part is None else _worded(part) for part in label)
    return significant(label) if isinstance(label, float) else str(label)


def _read_places(why: GraphExplanation, given: Any, nodes: np.ndarray) -> np.ndarray:
    if isinstance(given, Mapping):
        if missing := [name for name in why.ids(nodes) if name not in given]:
            raise ValueError(f"`coordinates` lacks the node {missing[0]!r}.")
        places = np.array([given[name] for name in why.ids(nodes)], float)
    else:
        drawing.check_count("coordinates", len(given), why.graph.num_nodes, "nodes")
        places = np.array(given, float)[nodes]
    if places.shape[1:] != (2,) or not np.isfinite(places).all():
        raise ValueError("`coordinates` must be two finite numbers for each node.")
    return places
