"""`gx.compare_explanations`: the measures of trust for all methods, side by side."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import pandas as pd

from kerasgx import drawing
from kerasgx.attribution.any_model.model_inputs import ArrayStructure
from kerasgx.attribution.explaining import Nodes, Pair, explain_examples, read_examples, subject_of
from kerasgx.attribution.integral.quadrature import Quadrature
from kerasgx.attribution.metrics.agreement import Randomised, rationale_agreement
from kerasgx.attribution.metrics.faithfulness import FRACTIONS, deletion_curve, insertion_curve
from kerasgx.attribution.results.explanation import Explanation, warn_of_misses
from kerasgx.attribution.subjects.methods import TooManyToOccludeError
from kerasgx.inputs import Inputs
from kerasgx.schema import node_or_pair
from kerasgx.wording import say

_TOP = FRACTIONS.index(0.2)


@dataclass(frozen=True, eq=False)
class Comparison:
    """What `compare_explanations` returns. It unpacks as `table, plot`.

    Example:
        >>> found = gx.compare_explanations(wine_model, wine_table[:2], methods=["random"])
        >>> found.table.columns[:2].tolist()
        ['comprehensiveness', 'sufficiency']
    """

    table: pd.DataFrame
    """One row a method, the most comprehensive first."""
    plot: drawing.Chart
    """The mean deletion and insertion curves."""
    start: float = 0.0
    """Where the deletion curves start, and the insertion curves end."""

    def __iter__(self) -> Iterator[Any]:
        return iter((self.table, self.plot))

    def __repr__(self) -> str:
        return self.table.round(3).to_string()

    def _repr_html_(self) -> str:
        return f"{self.table.round(3).to_html()}{self.plot.to_svg()}"


def compare_explanations(
    model: keras.Model,
    examples: Inputs | ArrayStructure,
    *,
    node: Nodes = None,
    pair: Pair | Sequence[Pair] | np.ndarray | None = None,
    methods: Sequence[str] | None = None,
    rationales: Sequence[Sequence[bool]] | None = None,
    randomise: bool = True,
    **options: object,
) -> Comparison:
    """Measures each method on these examples, for what the model predicts.

    The columns are means of `comprehensiveness` and `sufficiency` at 20%, the areas under the
    deletion and insertion curves, `rationale_agreement` and `randomisation_check`.

    Args:
        model, examples, node, pair: As for `explain`.
        methods: By default all that the model has.
        rationales: Known reasons, as for `rationale_agreement`.
        randomise: False leaves out the randomisation check, which doubles the time.
        **options: For a model of your own: `baseline`, `output` and so on, as for `explain`.

    Returns:
        A table with a row for each method, and a plot of the curves.

    Raises:
        ValueError: If there is no example, or if the model lacks a method.

    Example:
        >>> table, plot = gx.compare_explanations(
        ...     wine_model, wine_table[:20], methods=["random", "occlusion"], randomise=False
        ... )
        >>> table.index.tolist()
        ['occlusion', 'random']
    """
    subject = subject_of(model)
    listed, _ = read_examples(subject, examples, node_or_pair(node, pair), options)
    if not listed:
        raise ValueError("`examples` must hold at least one example. Received: none")
    by_method = {}
    for method in methods or subject.methods_for(listed):
        try:
            by_method[method] = explain_examples(subject, listed, None, method, Quadrature())
        except TooManyToOccludeError:
            if methods:
                raise
            warnings.warn("Occlusion is left out, as an example is too large for it.", stacklevel=2)
        else:
            warn_of_misses([why.converged for why in by_method[method]])
    return compared(model, by_method, rationales, Randomised(model) if randomise else None)


def compared(
    model: keras.Model,
    by_method: Mapping[str, Sequence[Explanation]],
    rationales: Sequence[Sequence[bool]] | None = None,
    randomised: Randomised | None = None,
) -> Comparison:
    """Measures explanations that each method has given of the same examples and targets."""
    rows, deletions, insertions = {}, {}, {}
    for method, whys in by_method.items():
        deletion = deletions[method] = deletion_curve(model, whys).mean(axis=0)
        insertion = insertions[method] = insertion_curve(model, whys).mean(axis=0)
        row = rows[method] = {
            "comprehensiveness": deletion[0] - deletion[_TOP],
            "sufficiency": insertion[-1] - insertion[_TOP],
            "deletion_auc": np.trapezoid(deletion, FRACTIONS),
            "insertion_auc": np.trapezoid(insertion, FRACTIONS),
        }
        if rationales is not None:
            agreement = rationale_agreement(whys, rationales)
            row |= {f"rationale_{name}": agreement[name] for name in ("auc", "average_precision")}
        if randomised and method != "random":
            row["randomised_correlation"] = pd.Series(randomised.correlations(whys)).mean()
    table = pd.DataFrame(rows).T.rename_axis("method")
    plot = drawing.faithfulness_curves(
        np.array(FRACTIONS), deletions, insertions, say(whys[0].task.measured)
    )
    return Comparison(
        table.sort_values("comprehensiveness", ascending=False), plot, float(deletion[0])
    )
