"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

File = Annotated[
    Path,
    Argument(
        metavar="FILE", help="CSV, TSV, JSON Lines, xlsx, or a folder with a subfolder a class."
    ),
]
Run = Annotated[Path, Argument(metavar="DIR", help="A run folder: the --out of `kerasgx train`.")]
Encoding = Annotated[
    str | None, Option(help="Of the files, such as cp932. By default it is detected.")
]
OutFile = Annotated[Path | None, Option(dir_okay=False, help="Write here, not to standard output.")]
OtherText = Annotated[
    str | None, Option(metavar="COL", help="By default the column named in training.")
]
OtherEdges = Annotated[
    Path | None, Option(help="For graphs. A model of nodes defaults to those of training.")
]
Scheduler = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="Share the work out among the workers of this Dask cluster."),
]


def by_name(option: str, pairs: list[str]) -> dict[str, float]:
    """Numbers by name, from an option that was given as NAME=NUMBER."""
    try:
        return {name: float(number) for name, number in (pair.rsplit("=", 1) for pair in pairs)}
    except ValueError:
        raise ValueError(f"{option} takes NAME=NUMBER. Received: {' '.join(pairs)}") from None


def examples(*commands: str) -> str:
    """The end of a command's help."""
    return "\n\n".join(["Examples:", *(f"kerasgx {command}" for command in commands)])
