"""Opening `.keras` files of format 1, in which each model held its own layers.

Keras stores a layer's weights under the path of attribute names that leads to it. So the config is
rearranged, and each layer of the new model is then read from its old path.
"""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from kerasgx.layers.internals import Variables, redirect_reads
from kerasgx.networks.architecture import Architecture

_OLD_PATHS = {
    "encoder/embedding": "embedding",
    "encoder/ngrams": "layers/ngram_scores",
    "encoder$": "encoding",
    "layers/dense_network/stack": "layers/sequential",
    r"layers/\w+_network/stack": "layers/graph_network",
    r"layers/\w+_network/pool": "layers/graph_pooling",
    r"layers/\w+_network/relations": "layers/embedding",
    r"layers/\w+_network/recurrent(?=/\w+ward_layer)": "layers/bi_lstm",
    r"layers/\w+_network/recurrent": "layers/lstm",
    r"layers/\w+_network/": "",
}
"""The start of a path in format 2, and what it was in format 1. The first that matches counts."""

# Format 1 did not record how much a model had learned. A later `fit` takes it for this much.
_ASSUMED_EXPERIENCE = 1000


def upgraded(old: dict[str, Any]) -> dict[str, Any]:
    """A config of format 1 in format 2."""
    settings = dict(old)
    config = {key: settings.pop(key) for key in ("format_version", "name", "trainable", "dtype")}
    config["task"] = {"name": "classification", "names": settings.pop("class_names")}
    if "reader" in old:
        schema = {key: settings.pop(key) for key in ("reader", "vocabulary")}
        schema["uses_relations"] = settings.pop("use_relations", False) and old["num_layers"] > 0
    elif "columns" in old:
        schema = {"columns": settings.pop("columns")}
        settings["architecture"] = "mlp"
    else:
        architecture = Architecture(**old["architecture"])
        schema = {key: getattr(architecture, key) for key in ("rounds", "hops", "self_loops")}
        schema["scaling"] = settings.pop("scaling")
    return config | {"schema": schema, "settings": settings}


def is_of_format_1(store: Any) -> bool:
    """Whether Keras's store of weights is of format 1, which had no calibration."""
    return not len(store.get("calibration"))


def read_weights_of_format_1(model: Any, store: Any) -> None:
    """Makes Keras load the layers of `model` from where format 1 has them."""
    rule = model.calibration.rule() | {"steps": np.float32(_ASSUMED_EXPERIENCE)}
    if model.encoder.ngrams is not None:
        rule |= {"shares": store.get("")["0"], "held_out": np.float32(_ASSUMED_EXPERIENCE)}

    def variables_at(path: str, read: Callable[[str], Variables]) -> Variables:
        if path == "calibration":
            return _numbered(list(rule.values()))
        if re.fullmatch(r"layers/\w+_network", path):
            return {}
        saved = read(_old_path(path))
        if path == "encoder/ngrams":
            keys, *solved = (saved[str(index)] for index in range(4))
            num_texts = np.array(_ASSUMED_EXPERIENCE if solved[0].any() else 0, np.float32)
            return _numbered([keys, *solved, *solved, num_texts])
        return saved

    redirect_reads(store, variables_at)


def _old_path(path: str) -> str:
    for pattern, old in _OLD_PATHS.items():
        if found := re.match(pattern, path):
            return old + path[found.end() :]
    return path


def _numbered(arrays: list[np.ndarray]) -> Variables:
    return {str(index): array for index, array in enumerate(arrays)}
