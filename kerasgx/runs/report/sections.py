"""A report's pictures and tables, as the plain data that its page takes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kerasgx import drawing
from kerasgx.attribution import Explanation
from kerasgx.attribution.metrics import overviews
from kerasgx.drawing import report
from kerasgx.drawing.trends import TrendPlot, trend_plot
from kerasgx.tasks import Task
from kerasgx.tasks.calibration import Rule
from kerasgx.text.languages import guess_language
from kerasgx.wording import Phrase, say

_WORDS_SHOWN, _TRENDS_SHOWN, _MOST_SLIDERS = 8, 8, 200
_NAMES_READ = 2_000


def language_of(task: Task, explanations: Sequence[Explanation]) -> str:
    """Japanese if the labels are, or the words and names that the model reads."""
    names = [one.name for why in explanations[:20] for one in why.readings()][:_NAMES_READ]
    found = {guess_language(own) for own in (names, list(map(str, task.names))) if own}
    return "ja" if "ja" in found else "en"


def colour_key(task: Task, target: Any) -> tuple[str, str]:
    """What red and blue mean on the whole page."""
    if task.sides:
        return say(t"raises the prediction"), say(t"lowers it")
    if target is None:
        return say(t"speaks for the answer that is explained"), say(t"speaks against it")
    return say(t"speaks for “{target}”"), say(t"speaks against it")


def overview(task: Task, explanations: Sequence[Explanation], target: Any) -> report.Overview:
    """Lists of words and categories, and a plot for each numeric column. Red is for `target`."""
    found = overviews.readings(explanations, target)
    units = dict(zip(task.names, task.output_units.tolist(), strict=True))
    plots = [_plotted(task, one) for one in overviews.trends(found, units, _TRENDS_SHOWN)]
    table = overviews.strongest(found[~found["is_amount"]], _WORDS_SHOWN)
    # Of many classes only the first are unfolded, so those with most behind them lead.
    classes = sorted(table.groupby("class"), key=lambda one: -one[1]["examples"].max())
    lists = {str(name): rows.to_dict("records") for name, rows in classes}
    return report.Overview(lists, plots, len(explanations))


def _plotted(task: Task, trend: overviews.Trend) -> TrendPlot:
    name, label, is_date = trend.name, trend.label, trend.values.dtype.kind == "M"
    higher = t"A later {name}" if is_date else t"Higher {name}"
    lower = t"An earlier {name}" if is_date else t"Lower {name}"
    sentence: Phrase
    if not trend.slope:
        sentence = t"{name} has no single direction for “{label}”"
    elif task.sides:
        sentence = t"{higher} raises {label}" if trend.slope > 0 else t"{higher} lowers {label}"
    else:
        sentence = t"{higher if trend.slope > 0 else lower} speaks for “{label}”"
    return trend_plot(say(sentence), name, trend.values, trend.scores)


def fit_figures(task: Task, targets: np.ndarray, predictions: np.ndarray) -> list[report.Figure]:
    """Predicted against true: for values, or for probabilities."""
    caption = say(t"Predicted against true. On the line, the prediction is exact.")
    figures = [
        report.Figure(drawing.predicted_against_true(*values), caption)
        for values in task.to_plot(targets, predictions)
    ]
    if (confidences := task.confidences(targets, predictions)) is not None:
        caption = say(
            t"Can the probabilities be taken at their word? On the line they can. Below it, the "
            t"model is too sure. A larger dot has more examples."
        )
        figures.append(report.Figure(drawing.reliability(*confidences), caption))
    return figures


def learning_figures(history: Any) -> list[report.Figure]:
    """The loss and the first metric by epoch, with the epoch whose weights were kept."""
    curves, kept = getattr(history, "history", {}), getattr(history, "kept_epoch", None)
    captions = {
        "loss": t"The network's loss, before calibration. Lower is better.",
        "accuracy": t"The network's accuracy, before calibration. Higher is better.",
    }
    trained = sorted((name for name in curves if not name.startswith("val_")), key="loss".__ne__)
    unhelped = say(t" Tuning did not help, so no epoch was kept.") if kept == 0 else ""
    return [
        report.Figure(
            drawing.learning_curves({"": curves}, [name], min(history.epoch, default=0) + 1, kept),
            say(captions.get(name, t"The network's {name}, before calibration.")) + unhelped,
        )
        for name in trained[:2]
    ]


def sliders(task: Task, targets: np.ndarray, predictions: np.ndarray, rule: Rule) -> list[Any]:
    """For each class: how many examples reach each percent, and how many of those have it."""
    if (usual := task.usual_thresholds(rule)) is None:
        return []
    truth, found = task.as_matrix(targets) > 0, []
    counts, percents = truth.sum(axis=0), (np.arange(101) / 100).astype(predictions.dtype)
    for index in np.sort(np.argsort(-counts, kind="stable")[:_MOST_SLIDERS]):
        if counts[index] and task.shown_target in (None, task.names[index]):
            chosen, hits = (
                (len(own) - np.searchsorted(np.sort(own), percents)).tolist()
                for own in (predictions[:, index], predictions[truth[:, index], index])
            )
            start = round(100 * float(usual[index]))
            found.append(
                {"name": str(task.names[index]), "chosen": chosen, "hits": hits, "start": start}
            )
    return found
