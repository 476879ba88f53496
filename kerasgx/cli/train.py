"""`kerasgx train`."""

import tempfile
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from kerasgx.cli.console import say
from kerasgx.cli.options import Encoding, File, examples

app = typer.Typer(no_args_is_help=True, help="Train a model, test it and write a report.")


class Language(StrEnum):
    ja = "ja"
    en = "en"


_COLUMN = "Its name, or in a file with no header its number, from 1."
Label = Annotated[str, Option(metavar="COL", help=f"The column of classes. {_COLUMN}")]
Out = Annotated[
    Path, Option(metavar="DIR", file_okay=False, help="Folder for the model and its report.")
]
Test = Annotated[
    Path | None, Option(metavar="FILE", help="By default a fifth of each class is set aside.")
]
Epochs = Annotated[
    int | None, Option(min=1, help="At most this many; training stops early by itself.")
]
Seed = Annotated[int, Option(min=0, max=2**31 - 1, help="The same seed gives the same result.")]
Ignore = Annotated[
    list[str] | None, Option(metavar="COL", help="A column not to learn from. May be repeated.")
]


def check_writable(folder: Path) -> None:
    """Before training, not after it."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise OSError(
            f"Cannot write to {folder} ({error.strerror}). Choose another --out."
        ) from error


def score_line(metrics: dict[str, Any]) -> str:
    return (
        f"Test accuracy {metrics['test_accuracy']:.1%}, macro F1 {metrics['test_macro_f1']:.1%} "
        f"on {metrics['test_size']:,} examples "
        f"({metrics['baseline']}: {metrics['baseline_accuracy']:.1%})"
    )


def _train(kind: str, data: Any, out: Path, **options: Any) -> None:
    say(*data.notes())
    check_writable(out)
    from kerasgx.runs.training import guess_language, train

    if "language" in options:
        options["language"] = str(options["language"] or guess_language(data.train[0]))
    print(f"{score_line(train(kind, data, out, **options))}\nReport: {out / 'report.html'}")


def _add_text_command(kind: str, summary: str) -> None:
    @app.command(
        kind,
        help=summary,
        epilog=examples(
            f"train {kind} reviews.csv --text review --label rating --language ja --out run",
            f"train {kind} no_header.tsv --text 2 --label 1 --out run",
        ),
    )
    def command(
        file: File,
        out: Out,
        text: Annotated[
            str, Option(metavar="COL", help=f"The column of texts. {_COLUMN}")
        ] = "text",
        label: Label = "label",
        language: Annotated[
            Language | None, Option(help="By default ja if the texts have kana.")
        ] = None,
        test: Test = None,
        epochs: Epochs = None,
        seed: Seed = 0,
        encoding: Encoding = None,
    ) -> None:
        from kerasgx.runs.preparing import Files, prepare_texts

        data = prepare_texts(Files(file, test, encoding, seed), text, label)
        _train(kind, data, out, seed=seed, epochs=epochs, language=language)


_add_text_command("text-graph", "Sentences, read as dependency trees.")
_add_text_command("text-attention", "Texts of any length. Needs no parser, so it starts sooner.")


@app.command(epilog=examples("train table customers.xlsx --label churned --ignore name --out run"))
def table(
    file: File,
    out: Out,
    label: Label = "label",
    ignore: Ignore = None,
    test: Test = None,
    epochs: Epochs = None,
    seed: Seed = 0,
    encoding: Encoding = None,
) -> None:
    """Rows of numbers and categories."""
    from kerasgx.runs.preparing import Files, prepare_table

    data = prepare_table(Files(file, test, encoding, seed), label, ignore or [])
    _train("table", data, out, seed=seed, epochs=epochs)


@app.command(
    epilog=examples("train node papers.csv --edges cites.csv --id paper --label field --out run")
)
def node(
    nodes: Annotated[
        Path, typer.Argument(help="A row a node: its id, any label, and its features.")
    ],
    edges: Annotated[
        Path, Option(metavar="FILE", help="Its first two columns are source and target ids.")
    ],
    out: Out,
    node_id: Annotated[
        str, Option("--id", metavar="COL", help=f"The column of ids. {_COLUMN}")
    ] = "id",
    label: Label = "label",
    directed: Annotated[
        bool, Option("--directed", help="Pass messages from source to target only.")
    ] = False,
    ignore: Ignore = None,
    test: Test = None,
    epochs: Epochs = None,
    seed: Seed = 0,
    encoding: Encoding = None,
) -> None:
    """The nodes of a graph."""
    from kerasgx.runs.preparing import Files, prepare_nodes

    data = prepare_nodes(
        Files(nodes, test, encoding, seed), edges, node_id, label, ignore or [], directed
    )
    _train("node", data, out, seed=seed, epochs=epochs)
