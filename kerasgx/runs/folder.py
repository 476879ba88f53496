"""What a run folder holds, and opening one."""

from __future__ import annotations

import json
import zipfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kerasgx.files import PathLike
from kerasgx.files.cells import plain

if TYPE_CHECKING:
    import keras

MODEL, METRICS, REPORT, SETTINGS = "model.keras", "metrics.json", "report.html", "run.json"
# Not edges.csv, which may be the user's own file in the same folder.
EDGES, NODES = "run_edges.csv", "run_nodes.csv"
PREDICTIONS = "test_predictions.csv"
FORMAT_VERSION = 2
_OF_COLUMNS = ("features", "edge_columns", "id", "directed", "ends", "prefixes")


def read_settings(folder: PathLike) -> dict[str, Any]:
    """The kind of input, and what `kerasgx train` was told about the columns."""
    path = Path(folder, SETTINGS)
    if not path.is_file():
        raise FileNotFoundError(f"{folder} is not a run folder. Give the --out of `kerasgx train`.")
    try:
        settings: dict[str, Any] = json.loads(path.read_bytes())
        newer = settings["format_version"] > FORMAT_VERSION
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{path} is damaged. Restore it, or train again.") from error
    if newer:
        raise ValueError(f"{folder} was written by a newer kerasgx. Upgrade kerasgx.")
    if settings["format_version"] == 1 and "features" in settings:
        settings["features"] = _features_of_format_1(settings["features"], settings["id"])
    return settings


def check_replaceable(folder: PathLike) -> None:
    """Refuses a folder that is no run, if writing one there would replace the user's own files."""
    taken = [
        name
        for name in (MODEL, METRICS, REPORT, SETTINGS, EDGES, NODES, PREDICTIONS)
        if Path(folder, name).exists()
    ]
    try:
        keys = set(json.loads(Path(folder, SETTINGS).read_bytes()))
    except OSError, ValueError, TypeError:
        keys = set()
    is_run = {"format_version", "kind"} <= keys
    # An earlier release did not write this file, so there it is the user's own.
    if is_run and PREDICTIONS in taken and "test_predictions" not in keys:
        raise FileExistsError(f"{Path(folder, PREDICTIONS)} would be replaced. Move it away first.")
    if taken and not is_run:
        raise FileExistsError(
            f"{folder} is not a run folder, and its {' and '.join(taken)} would be replaced. "
            "Choose another --out."
        )


def _features_of_format_1(old: dict[str, Any], id_column: str) -> dict[str, Any]:
    """Format 1 put a node's numbers before its categories, and did not mark missing values."""
    columns = [column | {"has_missing": False} for column in old["columns"]]
    if not old["means"] and [plain(column["name"]) for column in columns] == [plain(id_column)]:
        return {"columns": [], "ids": columns[0]["categories"], "fills": []}
    numeric = [column for column in columns if column["categories"] is None]
    others = [column for column in columns if column not in numeric]
    fills = old["means"] + [0] * sum(len(column["categories"]) for column in others)
    return {"columns": numeric + others, "ids": [], "fills": fills}


def with_columns(model: Any, settings: Mapping[str, Any]) -> Any:
    """Gives a model of graphs the encoding of its files, so that it can be served raw columns."""
    if {"features", "id"} <= settings.keys() and settings["kind"] in ("node", "graph", "link"):
        columns = {key: settings[key] for key in _OF_COLUMNS if key in settings}
        model.schema = replace(model.schema, columns=columns)
    return model


def load_model(path: PathLike, compile: bool = True) -> keras.Model:
    """Opens a saved model, to predict with or to train further. No code in the file is run.

    Args:
        path: A run folder, or a `.keras` file.
        compile: False leaves out the optimizer, which only training and `evaluate` need.

    Returns:
        The model. One that was compiled with a loss or metric of your own needs `compile` again.

    Raises:
        FileNotFoundError: If there is no such file.
        ValueError: If it is damaged, or from a newer kerasgx.

    Example:
        >>> wine_model.save("wine.keras")
        >>> gx.runs.load_model("wine.keras").class_names
        ['cultivar 0', 'cultivar 1', 'cultivar 2']
    """
    path = Path(path, MODEL) if Path(path).is_dir() else Path(path)
    model = _load(path, compile)
    # Format 1 kept the columns in run.json alone.
    if path.name == MODEL and path.with_name(SETTINGS).is_file():
        settings = read_settings(path.parent)
        return with_columns(model, settings) if settings["format_version"] == 1 else model
    return model


def _load(path: Path, compile: bool) -> keras.Model:
    if not path.is_file():
        raise FileNotFoundError(f"{path} does not exist.")
    # Older formats can carry code, whatever `safe_mode` says.
    if path.suffix != ".keras" or not zipfile.is_zipfile(path):
        raise ValueError(f"{path} is not a whole .keras file. Was it cut short in copying?")
    import keras

    try:
        try:
            return keras.models.load_model(path, compile=compile, safe_mode=True)
        except TypeError:
            # Keras's error for a function or class that it cannot find.
            return keras.models.load_model(path, compile=False, safe_mode=True)
    except (zipfile.BadZipFile, KeyError, OSError) as error:
        raise ValueError(f"{path} is damaged: {error}") from error
