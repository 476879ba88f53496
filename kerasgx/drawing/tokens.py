"""A text's graph, with each token sized and coloured by its score."""

import re
import textwrap
from collections.abc import Sequence

import numpy as np
import pydot

from kerasgx.drawing import style
from kerasgx.drawing.picture import Picture, caption_rows, markup, new_graph
from kerasgx.drawing.style import Caption
from kerasgx.wording import say

MAX_TOKENS = 150
_LINE_CHARACTERS = 16
_SKIPPED = "…"

Link = tuple[int, int, str]


def token_graph(
    tokens: Sequence[str], scores: np.ndarray, links: Sequence[Link], caption: Caption
) -> Picture:
    """Draws (source, target, label) `links` from the top down.

    Of more than `MAX_TOKENS` tokens it keeps the strongest, and says so.
    """
    style.check_count("tokens", len(tokens), len(scores))
    strengths = style.strengths(scores)
    shown = sorted(np.argsort(-strengths, kind="stable")[:MAX_TOKENS].tolist())
    heads = {target: source for source, target, _ in links}
    is_tree = len(heads) == len(links)
    notes = [say(t"Size: strength"), *caption.notes]
    if len(shown) < len(tokens):
        notes.append(say(t"Showing the {len(shown)} strongest of {len(tokens):,} tokens"))
        links = _links_among(set(shown), links, heads if is_tree else {})

    graph = new_graph(caption_rows(caption, notes), rankdir="TB", nodesep=0.15, ranksep=0.2)
    if is_tree:
        graph.set_graph_defaults(ordering="out")
    graph.set_node_defaults(shape="box", style='"rounded,filled"')
    graph.set_edge_defaults(color='"#999999"', arrowsize=0.5, tooltip='" "')
    for position in shown:
        score, strength = scores[position], strengths[position]
        graph.add_node(_node(position, tokens[position], score, strength, caption))
    for source, target, label in sorted(links):
        edge = pydot.Edge(f"n{source}", f"n{target}")
        if label == _SKIPPED:
            edge.set("style", "dashed")
        elif is_tree:
            edge.set("label", f"< {markup(label)} >")
        graph.add_edge(edge)
    return Picture(graph)


def _node(
    position: int, token: str, score: float, strength: float, caption: style.Caption
) -> pydot.Node:
    # The square root makes a node's area, not its width, follow the score.
    size = float(np.sqrt(strength))
    visible = re.sub(r"\s", "␣", re.sub(r"\r?\n", "⏎", token))
    lines = textwrap.wrap(visible, _LINE_CHARACTERS, max_lines=4, placeholder="…")
    return pydot.Node(
        f"n{position}",
        label=f"<{'<BR/>'.join(map(markup, lines or ['␣']))}>",
        fontsize=round(11 + 17 * size),
        width=round(0.3 + 0.6 * size, 2),
        height=round(0.28 + 0.4 * size, 2),
        margin='"0.08,0.03"',
        fillcolor=f'"{style.color(score, 0.05 + 0.8 * strength, caption.signed)}"',
        color=f'"{style.color(score, 0.3 + 0.7 * size, caption.signed)}"',
        tooltip=f'"{caption.score(score, 1)}"',
    )


def _links_among(shown: set[int], links: Sequence[Link], heads: dict[int, int]) -> list[Link]:
    """The links between shown tokens. A token whose head is hidden hangs from an ancestor."""
    kept = []
    for source, target, label in links:
        if target not in shown:
            continue
        ancestors = dict(heads) if source not in shown else {}
        while source not in shown and source in ancestors:
            source, label = ancestors.pop(source), _SKIPPED
        if source in shown:
            kept.append((source, target, label))
    return kept
