"""What a model goes by, across many examples."""

from collections.abc import Iterable

import pandas as pd

from kerasgx.attribution.results.explanation import Explanation

_DOUBT = 5


def overview(explanations: Iterable[Explanation], top: int = 10) -> pd.DataFrame:
    """The words or features that push most towards each class, in the examples explained for it.

    Args:
        explanations: From `gx.explain`.
        top: How many to list for each class.

    Returns:
        The columns `class`, `name`, `mean` and `examples`. `mean` is a word's total score in an
        example, averaged over the examples that have it. The order is by the size of
        `mean * examples / (examples + 5)`, so that one example does not decide it. A regressor's
        two classes are "higher" and "lower" than its baseline.

    Example:
        >>> gx.overview(gx.explain(wine_model, wine_table), top=1)["class"].tolist()
        ['cultivar 0', 'cultivar 1', 'cultivar 2']
    """
    rows = []
    for position, why in enumerate(explanations):
        # A graph's `scores` are of its edges, which have another baseline than its features.
        parts = why.contributions()
        direction = why.task.direction(sum(score for _, score in parts))
        heading = why.task.heading(why.label, direction)
        rows += [(heading, name, position, x, direction * x) for name, x in parts]
    scores = pd.DataFrame(rows, columns=["class", "name", "example", "score", "support"])
    table = (
        scores.groupby(["class", "name"])
        .agg(total=("score", "sum"), support=("support", "sum"), examples=("example", "nunique"))
        .reset_index()
        .query("support > 0")
    )
    table = table.assign(
        mean=table.total / table.examples, order=table.support / (table.examples + _DOUBT)
    )
    table = (
        table.sort_values(["class", "order"], ascending=[True, False]).groupby("class").head(top)
    )
    return table[["class", "name", "mean", "examples"]].reset_index(drop=True)
