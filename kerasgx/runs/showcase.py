"""Examples for a report, explained by each method."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kerasgx import progress
from kerasgx.attribution import Explanation, GraphExplanation, TextExplanation
from kerasgx.attribution.explaining import explain_examples, subject_of
from kerasgx.attribution.integral.quadrature import Quadrature
from kerasgx.drawing.report import Example
from kerasgx.graphs.batching import in_batches

_OCCLUDED_UP_TO = 150
_AT_ONCE = 50


def affordable_methods(model: Any, explanations: Sequence[Explanation]) -> list[str]:
    """Occlusion takes a pass for each score, so it is for short examples only."""
    short = all(len(why.scores) <= _OCCLUDED_UP_TO for why in explanations)
    return [method for method in subject_of(model).methods if short or method != "occlusion"]


def showcase(
    model: Any, explanations: Sequence[Explanation], truths: Sequence[Any], titles: Sequence[str]
) -> list[Example]:
    """`explanations` are by integrated gradients; the other methods are run here."""
    subject, shown = subject_of(model), []
    others = [
        m
        for m in affordable_methods(model, explanations)
        if m not in ("integrated_gradients", "random")
    ]
    with progress.bar("Drawing", len(explanations), len(explanations) > _AT_ONCE) as update:
        for rows in in_batches(np.arange(len(explanations)), _AT_ONCE):
            own = [explanations[row] for row in rows]
            examples, labels = [why.example for why in own], [why.label for why in own]
            columns = [explain_examples(subject, examples, labels, m, Quadrature()) for m in others]
            for row, *whys in zip(rows, own, *columns, strict=True):
                truth = None if truths[row] is None else str(truths[row])
                views = {why.method: why.to_html() for why in whys}
                title = titles[row] or _node_name(whys[0])
                shown.append(Example(title, truth, str(whys[0].label), views, _tree(whys[0])))
            update(advance=len(rows))
    return shown


def within_budget(
    explain: Callable[[np.ndarray], list[Any]], rows: np.ndarray, scores: int
) -> list[Any]:
    """Explains the first of `rows`, until the explanations hold about this many scores."""
    explanations: list[Any] = []
    for some in in_batches(rows, 10):
        if sum(len(why.scores) for why in explanations) >= scores:
            break
        explanations += explain(some)
    return explanations


def _tree(why: Explanation) -> str:
    return why.draw().to_svg() if isinstance(why, TextExplanation) and len(why.graph.edges) else ""


def _node_name(why: Explanation) -> str:
    if not isinstance(why, GraphExplanation) or why.node is None:
        return ""
    return f"Node {why.graph.node_ids[why.node] if why.graph.node_ids else why.node}"
