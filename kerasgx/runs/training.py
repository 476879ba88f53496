"""From prepared files to a run folder."""

import hashlib
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

import keras

import kerasgx
from kerasgx import models, progress
from kerasgx.runs.inputs.label_cells import by_spelling
from kerasgx.runs.inputs.reading import Prepared
from kerasgx.runs.writing import FromFiles, write_run
from kerasgx.wording import Phrase, say

_PRESETS: dict[str, tuple[Any, Any]] = {
    "text": (models.TextClassifier, models.TextRegressor),
    "text-graph": (models.TextGraphClassifier, models.TextGraphRegressor),
    "text-attention": (models.TextAttentionClassifier, models.TextAttentionRegressor),
    "table": (models.TableClassifier, models.TableRegressor),
    "node": (models.NodeClassifier, models.NodeRegressor),
    "graph": (models.GraphClassifier, models.GraphRegressor),
    "link": (models.LinkPredictor, None),
}
_CHECKPOINTS = ".checkpoint-*.npz"


class _Bar(keras.callbacks.Callback):
    """The time left is for all epochs, so training that stops early ends sooner."""

    def __init__(self, update: Callable[..., None]) -> None:
        super().__init__()
        self._update, self._epoch = update, 0

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._epoch = epoch
        self._update(
            total=self.params["epochs"],
            description=f"Epoch {epoch + 1} of at most {self.params['epochs']}",
        )

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._update(completed=self._epoch + (batch + 1) / self.params["steps"])

    def on_train_end(self, logs: Any = None) -> None:
        done = self._epoch + 1
        self._update(total=done, completed=done, description=f"Trained for {done} epochs")


def train(
    kind: str,
    data: Prepared,
    out: Path,
    *,
    seed: int = 0,
    epochs: int | None = None,
    class_weight: Mapping[str, float] | Literal["balanced"] | None = None,
    report_language: str | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Trains, writes the run folder, and returns the metrics.

    A run that was stopped goes on where it was, if nothing else differs.

    Args:
        kind: The name of the `kerasgx train` command.
        **options: More arguments of `from_data`.
    """
    keras.utils.set_random_seed(seed)
    classifier, regressor = _PRESETS[kind]
    preset = regressor if data.task.written_as == "number" else classifier
    # A model of links has one task, and no classes or groups.
    of_task = {} if regressor is None else {"task": data.task}
    with progress.bar("Preparing", 1) as update:
        model = preset.from_data(*data.train, **of_task | data.options | options)
        update(advance=1)
    weights = (
        by_spelling(class_weight, data.task) if isinstance(class_weight, Mapping) else class_weight
    )
    job = (kerasgx.__version__, model.identity(), seed, epochs, weights, data.settings, data.split)
    checkpoint = out / _CHECKPOINTS.replace(
        "*", _fingerprint(job, [sheet.source.local for sheet in data.sheets])
    )
    if checkpoint.exists():
        print("Going on from where the last run stopped.", file=sys.stderr)
    with progress.bar("Training", None) as update:
        history = model.fit(
            *data.train,
            epochs=epochs,
            checkpoint=checkpoint,
            callbacks=[_Bar(update)],
            verbose=0,
            **{"class_weight": weights, "groups": data.groups} if of_task else {},
        )
        if not history.epoch:
            update(total=1, completed=1, description="Trained")
    with progress.bar("Testing and explaining", 1) as update:
        noted = {sheet.title: sheet.noted_lines() for sheet in data.sheets}
        details = partial(_details, model, data, seed)
        metrics = write_run(
            out,
            model,
            data.train,
            data.test,
            history,
            class_weight=weights,
            groups=data.groups,
            title=_title(data),
            notes=[data.credit] if data.credit else [],
            language=report_language,
            source=FromFiles(data.origin, details, _unused_rows(noted)),
            settings=data.settings | {"noted_lines": noted},
            files=data.files,
        )
        update(advance=1)
    for stale in out.glob(_CHECKPOINTS):
        stale.unlink()
    return metrics


def _title(data: Prepared) -> str:
    """Names the file and its column of labels, without which a class such as "1" says nothing."""
    label = data.settings.get("label")
    is_named = isinstance(label, str) and data.sheets[0].has_header
    return f"{data.sheets[0].title}: {label}" if is_named else data.sheets[0].title


def _unused_rows(noted: Mapping[str, Mapping[str, list[int]]]) -> list[Phrase]:
    counts = {
        name: sum(len(lines) for remark, lines in own.items() if remark.startswith("not used"))
        for name, own in noted.items()
    }
    return [
        t"Rows of {name} that were not used: {count:,}. “How the data was read” says why."
        for name, count in counts.items()
        if count
    ]


def _details(model: models.Model, data: Prepared, seed: int) -> list[str]:
    """What a report says of how the model was made and the files were read."""
    made = [t"A {type(model).__name__}, with seed {seed}."]
    if model.encoder_name:
        made.append(t"It started from the pretrained encoder {model.encoder_name}.")
    return [*map(say, made), *data.notes()]


def _fingerprint(job: Any, paths: Sequence[Path]) -> str:
    digest = hashlib.sha256(repr(job).encode())
    for path in paths:
        for file in sorted(filter(Path.is_file, [path, *path.rglob("*")])):
            with file.open("rb") as content:
                digest.update(hashlib.file_digest(content, "sha256").digest())
    return digest.hexdigest()[:16]
