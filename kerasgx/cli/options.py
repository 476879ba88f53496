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
    Path | None, Option(help="For a node model; by default the edges of training.")
]
Scheduler = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="Share texts out among the workers of this Dask cluster."),
]


def examples(*commands: str) -> str:
    return "\n\n".join(["Examples:", *(f"kerasgx {command}" for command in commands)])
