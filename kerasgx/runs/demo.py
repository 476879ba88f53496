"""The main job at a small size, on data that comes with the package."""

from pathlib import Path
from typing import Any

import keras
from rich.console import Console

from kerasgx import datasets
from kerasgx.attribution import TextExplanation, explain
from kerasgx.models import TextGraphClassifier
from kerasgx.runs.folder import write_run

NEW_TEXTS = [
    "部屋は狭いが、朝食は最高だった。",
    "店員の対応が遅くて、がっかりしました。",
    "この掃除機は静かで使いやすい。",
    "映像は綺麗だが、物語は退屈だった。",
]


def run_demo(folder: Path) -> tuple[dict[str, Any], list[TextExplanation]]:
    """Writes a run folder and `tree.svg`. Returns the metrics and the new texts' explanations."""
    progress = Console(stderr=True)
    keras.utils.set_random_seed(0)
    data = datasets.load("reviews")
    texts, labels = data.train
    progress.print(f"Training on {len(texts)} sentences.\n{data.credit}")
    model = TextGraphClassifier.from_data(texts, labels, language=data.language)
    history = model.fit(texts, labels, verbose=0)

    progress.print("Explaining, and writing the report.")
    metrics = write_run(
        folder,
        model,
        data.train,
        data.test,
        history,
        title="Japanese reviews: positive or negative?",
        notes=[data.credit],
        new_texts=NEW_TEXTS,
    )
    explanations = explain(model, NEW_TEXTS)
    explanations[0].draw(folder / "tree.svg")
    return metrics, explanations
