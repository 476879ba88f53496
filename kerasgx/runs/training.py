"""From prepared files to a run folder."""

import hashlib
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import keras

import kerasgx
from kerasgx import models, progress
from kerasgx.runs.preparing import Prepared
from kerasgx.runs.writing import write_run

_CLASSIFIERS: dict[str, Any] = {
    "text-graph": models.TextGraphClassifier,
    "text-attention": models.TextAttentionClassifier,
    "table": models.TableClassifier,
    "node": models.NodeClassifier,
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


def guess_language(texts: Sequence[str]) -> str:
    japanese = sum(bool(re.search("[\u3041-\u30ff\uff66-\uff9f]", text)) for text in texts)
    return "ja" if japanese > 0.1 * len(texts) else "en"


def train(
    kind: str,
    data: Prepared,
    out: Path,
    *,
    seed: int = 0,
    epochs: int | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Returns the metrics. A run that was stopped goes on where it was, if nothing else differs.

    Args:
        **options: For `from_data`.
    """
    keras.utils.set_random_seed(seed)
    arguments = (data.train,) if kind == "node" else data.train
    model = _CLASSIFIERS[kind].from_data(*arguments, **options)
    job = (
        kerasgx.__version__,
        kind,
        seed,
        epochs,
        options,
        data.settings,
        getattr(model, "feature_names", ()),
    )
    checkpoint = out / _CHECKPOINTS.replace("*", _fingerprint(job, [s.path for s in data.sheets]))
    if checkpoint.exists():
        print("Going on from where the last run stopped.", file=sys.stderr)
    with progress.bar("Training", None) as update:
        limit = {} if epochs is None else {"epochs": epochs}
        history = model.fit(
            *arguments, **limit, checkpoint=checkpoint, callbacks=[_Bar(update)], verbose=0
        )
    with progress.bar("Testing and explaining", 1) as update:
        noted = {sheet.path.name: sheet.noted_lines() for sheet in data.sheets}
        metrics = write_run(
            out,
            model,
            data.train,
            data.test,
            history,
            title=data.sheets[0].path.name,
            notes=[f"A {type(model).__name__}, with seed {seed}.", *data.notes()],
            settings=data.settings | {"noted_lines": noted},
            files=data.files,
        )
        update(advance=1)
    for stale in out.glob(_CHECKPOINTS):
        stale.unlink()
    return metrics


def _fingerprint(job: Any, paths: Sequence[Path]) -> str:
    digest = hashlib.sha256(repr(job).encode())
    for path in paths:
        for file in sorted(filter(Path.is_file, [path, *path.rglob("*")])):
            with file.open("rb") as content:
                digest.update(hashlib.file_digest(content, "sha256").digest())
    return digest.hexdigest()[:16]
