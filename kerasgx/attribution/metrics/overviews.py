"""What a model goes by, across many examples."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kerasgx.attribution.results.explanation import Explanation
from kerasgx.tasks.labels import Label

FEWEST_EXAMPLES, _LEAST_SHARE = 3, 0.01
_FEWEST_POINTS, _CLEAR_CORRELATION = 8, 0.5
_COLUMNS = ["class", "name", "mean", "examples", "direction"]


class Trend(NamedTuple):
    """How the score of a numeric column goes with its value."""

    name: str
    label: Label
    """The class, label or target that the scores are for."""
    values: pd.Series
    scores: np.ndarray
    slope: int
    """1 if higher values have higher scores, -1 if they have lower ones, and 0 if neither."""


def readings(explanations: Iterable[Explanation], target: Label | None = None) -> pd.DataFrame:
    """One row for each word or column of each example, with its total `score` for `label`.

    Of two classes, what speaks for one speaks against the other, so all are turned to `target`,
    or else to the one that a report shows.
    """
    rows: list[tuple[Any, ...]] = []
    for position, why in enumerate(explanations):
        task, sign = why.task, 1
        label: Any = why.label
        shown = task.shown_target if target is None or task.shown_target is None else target
        if why.signed and shown not in (None, label):
            label, sign = shown, -1
        about = position, label, *task.headings(label), task.against_is_negative
        rows += [(*about, *one[:3], sign * one.score) for one in why.readings()]
    about_columns = ["example", "label", "up", "down", "is_signed"]
    frame = pd.DataFrame(
        rows, columns=[*about_columns, "key", "name", "value", "score"], dtype=object
    )
    frame = frame.astype({"example": int, "score": float})
    # A feature or column that is only ever 0 or 1 is a category, and not an amount.
    is_amount = frame["value"].notna() & ~frame["value"].isin([0, 1])
    frame["is_amount"] = is_amount.groupby(frame["key"]).transform("any") & frame["value"].notna()
    is_absent = frame["value"].notna() & ~frame["is_amount"] & (frame["value"] == 0)
    frame.loc[is_absent, ["key", "name"]] += " = 0"
    return frame


def strongest(found: pd.DataFrame, top: int) -> pd.DataFrame:
    """The table of `overview` for some `readings`, with the columns `label` and `is_for` too."""
    if found.empty:
        return pd.DataFrame(columns=[*_COLUMNS, "label", "is_for"])
    # Two words may be spelled alike, and a reader could not tell their rows apart.
    spellings = found.groupby(["key", "name"], sort=False).size().sort_values(kind="stable")
    commonest = spellings.reset_index("name")["name"].groupby("key").last()
    found = found.assign(name=found["key"].map(commonest), direction="")
    for _, rows in found[found["is_amount"]].groupby("name"):
        if (count := rows["value"].nunique()) > 1:
            is_high = rows["value"].rank(method="dense") > count / 2
            found.loc[rows.index, "direction"] = np.where(is_high, "high", "low")
    table = found.groupby(["label", "name", "direction"], sort=False).agg(
        total=("score", "sum"),
        examples=("example", "nunique"),
        **{name: (name, "first") for name in ("up", "down", "is_signed")},
    )
    table = table.reset_index().assign(mean=lambda x: x["total"] / x["examples"])
    counts = table["label"].map(found.groupby("label")["example"].nunique())
    least = np.minimum(np.maximum(FEWEST_EXAMPLES, _LEAST_SHARE * counts), np.ceil(counts / 4))
    least = np.maximum(least, min(2, found["example"].nunique()))
    table = table.assign(is_for=table["mean"] > 0, size=table["mean"].abs())
    table["class"] = table["up"].where(table["is_for"], table["down"])
    table["mean"] = table["mean"].where(table["is_signed"].astype(bool), table["size"])
    table = table[(table["examples"] >= least) & table["class"].notna() & (table["size"] > 0)]
    table = table.sort_values(["class", "size"], ascending=[True, False], kind="stable")
    return table.groupby("class").head(top)[[*_COLUMNS, "label", "is_for"]].reset_index(drop=True)


def trends(found: pd.DataFrame, units: dict[Label, float], top: int) -> list[Trend]:
    """The numeric columns that count most, each for the output that it moves most."""
    ranked = []
    for (label, name), rows in found[found["is_amount"]].groupby(["label", "name"], sort=False):
        values, scores = rows["value"].infer_objects(), rows["score"]
        if len(rows) >= _FEWEST_POINTS and values.nunique() > 1 and scores.nunique() > 1:
            correlation = values.rank().corr(scores.rank())
            slope = int(np.sign(correlation)) if abs(correlation) >= _CLEAR_CORRELATION else 0
            trend = Trend(name, label, values, scores.to_numpy(), slope)
            ranked.append((scores.abs().mean() / units[label], trend))
    best: dict[str, Trend] = {}
    for _, trend in sorted(ranked, key=lambda one: -one[0]):
        best.setdefault(trend.name, trend)
    return list(best.values())[:top]


def overview(explanations: Iterable[Explanation], top: int = 10) -> pd.DataFrame:
    """The words or features that push most towards each class.

    Args:
        explanations: From `gx.explain`.
        top: How many to list for each class.

    Returns:
        The columns `class`, `name`, `mean`, `examples` and `direction`, in the order of `mean`.
        That is a word's total score in an example, averaged over the examples that have it, of
        which there must be 3 or a hundredth, or among few a quarter and at least 2. A word has its
        commonest spelling. A numeric column is listed for its `"high"` or its `"low"` values. A
        regressor's two classes are "higher" and "lower" than its baseline.

    Example:
        >>> gx.overview(gx.explain(wine_model, wine_table), top=1)["class"].tolist()
        ['cultivar 0', 'cultivar 1', 'cultivar 2']
    """
    return strongest(readings(explanations), top)[_COLUMNS]
