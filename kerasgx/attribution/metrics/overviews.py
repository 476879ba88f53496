"""What a model goes by, across many examples."""

from collections.abc import Iterable

import pandas as pd

from kerasgx.attribution.results.explanation import Explanation

_DOUBT = 5


def overview(explanations: Iterable[Explanation], top: int = 10) -> pd.DataFrame:
    """The words or features that push most towards each class, in the examples explained for it.

    `mean` is a word's total score in an example, averaged over the `examples` that have it. The
    order is by `mean * examples / (examples + 5)`, so that one example does not decide it.
    """
    rows = [
        (why.label, name, position, score)
        for position, why in enumerate(explanations)
        for name, score in why.contributions()
    ]
    scores = pd.DataFrame(rows, columns=["class", "name", "example", "score"])
    table = (
        scores.groupby(["class", "name"])
        .agg(total=("score", "sum"), examples=("example", "nunique"))
        .reset_index()
        .query("total > 0")
    )
    table = table.assign(
        mean=table.total / table.examples, order=table.total / (table.examples + _DOUBT)
    )
    table = (
        table.sort_values(["class", "order"], ascending=[True, False]).groupby("class").head(top)
    )
    return table[["class", "name", "mean", "examples"]].reset_index(drop=True)
