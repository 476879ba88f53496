"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, BadParameter, Option

File = Annotated[
    Path,
    Argument(
        metavar="FILE",
        help="CSV, TSV, JSON Lines, Parquet or xlsx, also with gzip; - for standard input; "
        "or a folder with a subfolder a class.",
    ),
]
Run = Annotated[Path, Argument(metavar="DIR", help="A run folder: the --out of `kerasgx train`.")]
Encoding = Annotated[
    str | None, Option(help="Of the files, such as cp932. By default it is detected.")
]
Worksheet = Annotated[
    str | None,
    Option(metavar="NAME", help="Of a workbook. By default the first that has the columns."),
]
OtherTypes = Annotated[
    list[str] | None,
    Option(
        "--type",
        metavar="COL=KIND",
        help="If FILE has another notation than training had: number-point, number-comma, "
        "date-dmy, date-mdy or date-ymd. May be repeated.",
    ),
]
OutFile = Annotated[Path | None, Option(dir_okay=False, help="Write here, not to standard output.")]
TableFile = Annotated[
    Path | None,
    Option(dir_okay=False, help="A .csv, .tsv, .xlsx, .parquet or .jsonl file to write."),
]
OtherText = Annotated[
    str | None, Option(metavar="COL", help="By default the column named in training.")
]
OtherEdges = Annotated[
    Path | None, Option(help="For graphs. A model of nodes or links defaults to those of training.")
]
MaxTokens = Annotated[
    int | None, Option(min=8, help="The most tokens in a text. By default 5,000.")
]
ReportLanguage = Annotated[
    Literal["en", "ja"] | None, Option(help="Of the report. By default that of the data.")
]
Scheduler = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="Share the work out among the workers of this Dask cluster."),
]


def checked_task(name: str | None) -> str | None:
    """The value of --task. The tasks are imported only if it is given, so `--help` stays quick."""
    if name is not None:
        from kerasgx.tasks import TASKS

        if name not in (names := [one for one in TASKS if one != "link"]):
            raise BadParameter(f"{name!r} is not one of {', '.join(map(repr, names))}.")
    return name


def by_name(option: str, pairs: list[str]) -> dict[str, float]:
    """Numbers by name, from an option that was given as NAME=NUMBER."""
    try:
        return {name: float(number) for name, number in (pair.rsplit("=", 1) for pair in pairs)}
    except ValueError:
        raise ValueError(f"{option} takes NAME=NUMBER. Received: {' '.join(pairs)}") from None


def kinds_by_column(pairs: list[str] | None) -> dict[str, str]:
    """The values of --type."""
    from kerasgx.tables.kinds import checked_kind

    if not all("=" in pair for pair in pairs or ()):
        raise ValueError(f"--type takes COL=KIND. Received: {' '.join(pairs or ())}")
    split = (pair.rsplit("=", 1) for pair in pairs or ())
    return {name: checked_kind(name, kind.strip()) for name, kind in split}


def examples(*commands: str) -> str:
    """The end of a command's help."""
    return "\n\n".join(["Examples:", *(f"kerasgx {command}" for command in commands)])
