"""`kerasgx train`."""

import tempfile
from dataclasses import dataclass, fields
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import typer
from typer import Option

from kerasgx.cli.console import say
from kerasgx.cli.options import (
    Encoding,
    File,
    ReportLanguage,
    Worksheet,
    by_name,
    checked_task,
    examples,
    kinds_by_column,
)

app = typer.Typer(no_args_is_help=True, help="Train a model, test it and write a report.")


class Architecture(StrEnum):
    ensemble = "ensemble"
    mlp = "mlp"


Network = Literal["appnp", "residual", "mlp", "gat", "gatv2", "gcn", "gcnii", "sage"]
_COLUMN = "Its name, or in a file with no header its number, from 1."
Label = Annotated[
    list[str] | None,
    Option(
        metavar="COL",
        help=f"The column to predict, by default 'label'. {_COLUMN} Repeat it for several.",
    ),
]
Language = Annotated[
    str | None, Option(metavar="CODE", help="Such as ja, en, zh or de. By default it is found.")
]
Encoder = Annotated[
    str,
    Option(
        metavar="NAME",
        help="A pretrained encoder: its name on the model hub, a folder, 'auto' to choose one by "
        "the language, or 'none', which needs no download.",
    ),
]
Task = Annotated[
    str | None,
    Option(
        metavar="NAME",
        callback=checked_task,
        help="classification, multilabel or regression. By default the labels decide.",
    ),
]
ClassWeight = Annotated[
    list[str] | None,
    Option(metavar="WEIGHT", help="'balanced', or CLASS=WEIGHT, which may be repeated."),
]
NodeFile = Annotated[
    Path, typer.Argument(help="A row a node: its id, any label, and its features.")
]
Edges = Annotated[
    Path,
    Option(
        metavar="FILE", help="Source and target ids, by those names or first, and any features."
    ),
]
Weight = Annotated[
    str | None,
    Option(metavar="COL", help="The edges' strength. By default a column that is called weight."),
]
NodeId = Annotated[str, Option("--id", metavar="COL", help=f"The column of ids. {_COLUMN}")]
Directed = Annotated[bool, Option("--directed", help="Pass messages from source to target only.")]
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
Types = Annotated[
    list[str] | None,
    Option(
        "--type",
        metavar="COL=KIND",
        help="Overrule a column's kind: number, date, time, category, or to leave it out text or "
        "identifier. number-point, number-comma, date-dmy, date-mdy and date-ymd also settle its "
        "notation. May be repeated.",
    ),
]
Group = Annotated[
    str | None,
    Option(metavar="COL", help="Keep rows with one value here, such as a customer's, on one side."),
]
Time = Annotated[
    str | None, Option(metavar="COL", help="Test on the latest fifth of the rows by this column.")
]


def check_writable(folder: Path) -> None:
    """Refuses a folder that cannot be written, before the time for training is spent."""
    from kerasgx.runs.folder import check_replaceable

    check_replaceable(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise OSError(
            f"Cannot write to {folder} ({error.strerror}). Choose another --out."
        ) from error


def summary(metrics: dict[str, Any]) -> str:
    """The result of a run in a few lines."""
    from kerasgx.tasks import TASKS

    outcome = {
        "better": "The model beats the baseline by more than chance.",
        "same": "The gap to the baseline could be chance.",
        "worse": "The baseline is better, by more than chance.",
    }[metrics["verdict"]["against_baseline"]]
    return f"{TASKS[metrics['task']].summary(metrics)}\n{outcome}"


@dataclass(frozen=True)
class _Job:
    """The options that every kind of training takes."""

    file: Path
    out: Path
    label: list[str] | None
    task: str | None
    class_weight: list[str] | None
    test: Path | None
    epochs: int | None
    seed: int
    encoding: str | None
    sheet: str | None
    types: list[str] | None
    group: str | None
    time: str | None
    report_language: str | None

    @classmethod
    def of(cls, arguments: dict[str, Any]) -> Self:
        """From a command's own arguments, by name."""
        return cls(**{field.name: arguments[field.name] for field in fields(cls)})

    def files(self) -> Any:
        from kerasgx.runs.inputs.reading import Files

        return Files(
            self.file,
            self.label or ["label"],
            self.test,
            self.task,
            self.encoding,
            self.seed,
            self.sheet,
            kinds_by_column(self.types),
            self.group,
            self.time,
        )

    def run(self, kind: str, data: Any, **options: Any) -> None:
        check_writable(self.out)
        say(*filter(None, [data.summary]), *data.notes())
        from kerasgx.runs.training import train

        if self.class_weight:
            is_balanced = self.class_weight == ["balanced"]
            weights = "balanced" if is_balanced else by_name("--class-weight", self.class_weight)
            options["class_weight"] = weights
        options["report_language"] = self.report_language
        metrics = train(kind, data, self.out, seed=self.seed, epochs=self.epochs, **options)
        print(f"{summary(metrics)}\nReport: {self.out / 'report.html'}")


def _add_text_command(kind: str, usual_encoder: str, purpose: str) -> None:
    @app.command(
        kind,
        help=purpose,
        epilog=examples(
            f"train {kind} reviews.csv --text review --label rating --out run",
            f"train {kind} no_header.tsv --text 2 --label 1 --out run",
        ),
    )
    def command(
        file: File,
        out: Out,
        text: Annotated[
            str, Option(metavar="COL", help=f"The column of texts. {_COLUMN}")
        ] = "text",
        label: Label = None,
        language: Language = None,
        encoder: Encoder = usual_encoder,
        task: Task = None,
        class_weight: ClassWeight = None,
        test: Test = None,
        group: Group = None,
        time: Time = None,
        types: Types = None,
        sheet: Worksheet = None,
        epochs: Epochs = None,
        seed: Seed = 0,
        encoding: Encoding = None,
        report_language: ReportLanguage = None,
    ) -> None:
        from kerasgx.runs.inputs.preparing import prepare_texts

        job = _Job.of(locals())
        job.run(kind, prepare_texts(job.files(), text), language=language, encoder=encoder)


_add_text_command("text", "auto", "Texts in any language, by a pretrained encoder. Start here.")
_add_text_command("text-graph", "none", "Sentences, read as dependency trees.")
_add_text_command("text-attention", "none", "Texts, by a small network that needs no download.")


@app.command(
    epilog=examples(
        "train table customers.xlsx --label churned --ignore name --out run",
        "train table reviews.csv --label rating --text title --text body --out run",
        "train table houses.csv --label price --label rent --out run",
        "train table orders.parquet --label late --time ordered --type zip=category --out run",
    )
)
def table(
    file: File,
    out: Out,
    label: Label = None,
    ignore: Ignore = None,
    text: Annotated[
        list[str] | None, Option(metavar="COL", help="A column to read as text. May be repeated.")
    ] = None,
    language: Language = None,
    encoder: Encoder = "auto",
    architecture: Annotated[
        Architecture, Option(help="mlp is one plain network, whose weights `draw` shows whole.")
    ] = Architecture.ensemble,
    task: Task = None,
    class_weight: ClassWeight = None,
    test: Test = None,
    group: Group = None,
    time: Time = None,
    types: Types = None,
    sheet: Worksheet = None,
    epochs: Epochs = None,
    seed: Seed = 0,
    encoding: Encoding = None,
    report_language: ReportLanguage = None,
) -> None:
    """Rows of numbers, dates, categories and texts."""
    from kerasgx.runs.inputs.preparing import prepare_table

    job = _Job.of(locals())
    data = prepare_table(job.files(), ignore or [], text or [])
    job.run("table", data, architecture=architecture.value, language=language, encoder=encoder)


@app.command(
    epilog=examples("train node papers.csv --edges cites.csv --id paper --label field --out run")
)
def node(
    nodes: NodeFile,
    edges: Edges,
    out: Out,
    node_id: NodeId = "id",
    label: Label = None,
    directed: Directed = False,
    weight: Weight = None,
    architecture: Annotated[
        Network | None, Option(help="By default a few are tried, which takes most of the time.")
    ] = None,
    ignore: Ignore = None,
    task: Task = None,
    class_weight: ClassWeight = None,
    test: Test = None,
    group: Group = None,
    time: Time = None,
    types: Types = None,
    sheet: Worksheet = None,
    epochs: Epochs = None,
    seed: Seed = 0,
    encoding: Encoding = None,
    report_language: ReportLanguage = None,
) -> None:
    """The nodes of a graph."""
    from kerasgx.runs.inputs.preparing_graphs import prepare_nodes

    job = _Job.of(locals() | {"file": nodes})
    data = prepare_nodes(job.files(), edges, node_id, ignore or [], directed, weight)
    if epochs:
        # The networks that are tried get no more epochs than the chosen one will.
        data.options["epochs"] = epochs
    job.run("node", data, architecture=architecture)


@app.command(
    epilog=examples(
        "train graph atoms.csv --edges bonds.csv --graph molecule --label toxic --out run"
    )
)
def graph(
    nodes: NodeFile,
    edges: Edges,
    out: Out,
    graph_id: Annotated[
        str, Option("--graph", metavar="COL", help=f"The column of each node's graph. {_COLUMN}")
    ] = "graph",
    node_id: NodeId = "id",
    label: Label = None,
    directed: Directed = False,
    weight: Weight = None,
    ignore: Ignore = None,
    task: Task = None,
    class_weight: ClassWeight = None,
    test: Test = None,
    group: Group = None,
    time: Time = None,
    types: Types = None,
    sheet: Worksheet = None,
    epochs: Epochs = None,
    seed: Seed = 0,
    encoding: Encoding = None,
    report_language: ReportLanguage = None,
) -> None:
    """Many graphs, with one label each."""
    from kerasgx.runs.inputs.preparing_graphs import prepare_graphs

    job = _Job.of(locals() | {"file": nodes})
    job.run(
        "graph",
        prepare_graphs(job.files(), edges, node_id, graph_id, ignore or [], directed, weight),
    )


@app.command(
    epilog=examples(
        "train molecule compounds.xlsx --smiles SMILES --label logS --out run",
        "train molecule assay.csv --label active --scaffold --out run",
    )
)
def molecule(
    file: File,
    out: Out,
    smiles: Annotated[
        str, Option(metavar="COL", help=f"The column of SMILES. {_COLUMN}")
    ] = "smiles",
    label: Label = None,
    scaffold: Annotated[
        bool, Option("--scaffold", help="Test on molecules whose ring systems training never saw.")
    ] = False,
    task: Task = None,
    class_weight: ClassWeight = None,
    test: Test = None,
    group: Group = None,
    time: Time = None,
    types: Types = None,
    sheet: Worksheet = None,
    epochs: Epochs = None,
    seed: Seed = 0,
    encoding: Encoding = None,
    report_language: ReportLanguage = None,
) -> None:
    """Molecules, from their SMILES. Needs the chem extra."""
    from kerasgx.runs.inputs.preparing_graphs import prepare_molecules

    job = _Job.of(locals())
    job.run("graph", prepare_molecules(job.files(), smiles, scaffold))


@app.command(
    epilog=examples(
        "train link purchases.csv --source customer --target product --out run",
        "train link cites.csv --nodes papers.csv --id paper --out run",
    )
)
def link(
    edges: Annotated[Path, typer.Argument(help="A row a link: two ids, and any features.")],
    out: Out,
    nodes: Annotated[
        Path | None, Option(metavar="FILE", help="A row a node: its id and its features.")
    ] = None,
    node_id: NodeId = "id",
    source: Annotated[
        str | None,
        Option(metavar="COL", help="The first ids, such as users. By default it is found."),
    ] = None,
    target: Annotated[
        str | None, Option(metavar="COL", help="The second ids, such as items.")
    ] = None,
    two_kinds: Annotated[
        bool | None,
        Option(
            "--two-kinds/--one-kind",
            help="Whether they are users and items. By default it is found.",
        ),
    ] = None,
    ignore: Ignore = None,
    test: Annotated[
        Path | None,
        Option(metavar="FILE", help="Links to test on. By default a fifth is set aside."),
    ] = None,
    time: Time = None,
    types: Types = None,
    sheet: Worksheet = None,
    epochs: Epochs = None,
    seed: Seed = 0,
    encoding: Encoding = None,
    report_language: ReportLanguage = None,
) -> None:
    """Which nodes are likely to be linked: recommendations, missing citations, friends."""
    from kerasgx.runs.inputs.link_files import LinkOptions, prepare_links

    if (source is None) != (target is None):
        raise ValueError("Give both --source and --target, or neither.")
    job = _Job.of(
        locals() | {"file": edges} | dict.fromkeys(("label", "task", "class_weight", "group"))
    )
    ends = [source, target] if source and target else []
    options = LinkOptions(nodes, node_id, ends, two_kinds, ignore or [])
    job.run("link", prepare_links(job.files(), options))
