"""What a run folder holds, and opening one."""

import json
import zipfile
from pathlib import Path
from typing import Any

from kerasgx.files import PathLike

MODEL, METRICS, REPORT, SETTINGS = "model.keras", "metrics.json", "report.html", "run.json"
# Not edges.csv, which may be the user's own file in the same folder.
EDGES = "run_edges.csv"
FORMAT_VERSION = 1


def read_settings(folder: PathLike) -> dict[str, Any]:
    """`kind`, and what `kerasgx train` was told about the columns."""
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
    return settings


def load_model(path: PathLike) -> Any:
    """The model in a run folder or a `.keras` file, to predict with. No code in it is run."""
    path = Path(path, MODEL) if Path(path).is_dir() else Path(path)
    if not path.is_file():
        raise FileNotFoundError(f"{path} does not exist.")
    # Older formats can carry code, whatever `safe_mode` says.
    if path.suffix != ".keras" or not zipfile.is_zipfile(path):
        raise ValueError(f"{path} is not a whole .keras file. Was it cut short in copying?")
    import keras

    try:
        return keras.models.load_model(path, compile=False, safe_mode=True)
    except (zipfile.BadZipFile, KeyError, OSError) as error:
        raise ValueError(f"{path} is damaged: {error}") from error
