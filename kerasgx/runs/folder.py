"""A run folder: a trained model, its metrics and its report."""

import json
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import keras
import numpy as np

from kerasgx.attribution import Explanation, explain
from kerasgx.drawing.report import Example, report
from kerasgx.files import PathLike, staged
from kerasgx.models.text_classifier import TextClassifier
from kerasgx.runs.metrics import TEXT_BASELINE, score, text_baseline
from kerasgx.text.parser import as_texts

_EXAMPLES_EACH = 8

Labelled = tuple[Sequence[str], Sequence[Any]]


def write_run(
    folder: PathLike,
    model: TextClassifier,
    train: Labelled,
    test: Labelled,
    history: keras.callbacks.History | None = None,
    *,
    title: str = "kerasgx report",
    notes: Sequence[str] = (),
    new_texts: Sequence[str] = (),
) -> dict[str, Any]:
    """Tests a trained model, and writes `model.keras`, `metrics.json` and `report.html`.

    Args:
        train: The (texts, labels) that the model was given; the baseline is fitted to them.
        test: (texts, labels) that it has not seen.
        history: What `fit` returned, for the learning curves.
        notes: Lines to show under the title.
        new_texts: Unlabelled texts to explain too.

    Returns:
        The metrics.
    """
    train_texts, texts = as_texts(train[0]), as_texts(test[0])
    if not texts:
        raise ValueError("`test` must hold at least one text. Received: none")
    truth = model.class_indices(test[1], len(texts))
    predicted = model.predict(texts).argmax(axis=1)
    train_labels = model.class_indices(train[1], len(train_texts)).tolist()
    baseline = text_baseline(train_texts, train_labels, texts, model.reader.spec.language)
    metrics = score(truth, predicted, baseline, TEXT_BASELINE, model.class_names)

    sections = {"New texts": [_example(why, None) for why in explain(model, new_texts)]}
    for name, chosen in (("Right", predicted == truth), ("Wrong", predicted != truth)):
        rows = _across_classes(np.flatnonzero(chosen), truth)
        explanations = explain(model, [texts[row] for row in rows])
        sections[f"{name} answers: {len(rows)} of {chosen.sum():,}"] = [
            _example(why, str(model.class_names[truth[row]]))
            for row, why in zip(rows, explanations, strict=True)
        ]
    page = report(title, notes, metrics, history.history if history else {}, sections)

    # No file of an earlier run is replaced until all three are whole.
    with ExitStack() as drafts:

        def draft(name: str) -> Path:
            return drafts.enter_context(staged(Path(folder, name)))

        model.save(draft("model.keras"))
        draft("metrics.json").write_text(json.dumps(metrics, ensure_ascii=False, indent=2), "utf-8")
        draft("report.html").write_text(page, "utf-8")
    return metrics


def _across_classes(rows: np.ndarray, truth: np.ndarray) -> list[int]:
    """The first rows, taking the classes in turn."""
    by_class = [rows[truth[rows] == label].tolist() for label in np.unique(truth[rows])]
    turns = (own[turn] for turn in range(_EXAMPLES_EACH) for own in by_class if turn < len(own))
    return list(turns)[:_EXAMPLES_EACH]


def _example(why: Explanation, true_label: str | None) -> Example:
    return Example(true_label, str(why.label), why.to_html(), why.draw().to_svg())
