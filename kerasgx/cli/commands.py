"""The commands. Each imports what it needs itself, so that `--help` is quick."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from kerasgx.cli import train
from kerasgx.cli.console import asks_for_json, output, say
from kerasgx.cli.options import (
    Encoding,
    File,
    MaxTokens,
    OtherEdges,
    OtherText,
    OtherTypes,
    OutFile,
    ReportLanguage,
    Run,
    Scheduler,
    TableFile,
    Worksheet,
    by_name,
    examples,
    kinds_by_column,
)

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    help="Keras 3 graph and text models that explain themselves.",
    epilog=examples(
        "demo",
        "train text reviews.csv --text review --label rating --out run",
        "predict run new.csv",
    )
    + "\n\nKERASGX_DEBUG=1 shows tracebacks and TensorFlow's own messages.",
)
app.add_typer(train.app, name="train")


@app.command(epilog=examples("demo --out demo"))
def demo(out: train.Out = Path("out/demo")) -> None:
    """Train on Japanese reviews, a table and a graph, and write their reports."""
    train.check_writable(out)
    from kerasgx.runs.demo import run_demo

    for title, folder, metrics, lines in run_demo(out):
        print(
            f"{title}: {train.summary(metrics)}",
            *lines,
            f"Report: {folder / 'report.html'}\n",
            sep="\n",
        )


def _threshold(given: list[str] | None) -> float | dict[str, float] | None:
    if given and len(given) == 1 and "=" not in given[0]:
        return by_name("--threshold", [f"={given[0]}"])[""]
    return by_name("--threshold", given) if given else None


def _cluster(address: str | None) -> Any:
    if address is None:
        return nullcontext()
    from kerasgx.cluster import connect

    return connect(address)


@app.command(
    epilog=examples(
        "predict run new.csv > answers.csv",
        "predict run new.xlsx --out answers.xlsx",
        "predict run payments.csv --threshold fraud=0.1",
        "predict run users.csv --top 10",
    )
)
def predict(
    run: Run,
    file: File,
    out: TableFile = None,
    threshold: Annotated[
        list[str] | None,
        Option(
            metavar="[CLASS=]P",
            help="Choose a class or label from this probability. A bare P is for all; of two "
            "classes, for a clear minority or else the second. May be repeated.",
        ),
    ] = None,
    top: Annotated[
        int | None,
        Option(metavar="K", min=1, help="For links: list the K likeliest of each node in FILE."),
    ] = None,
    text: OtherText = None,
    smiles: OtherText = None,
    edges: OtherEdges = None,
    types: OtherTypes = None,
    sheet: Worksheet = None,
    encoding: Encoding = None,
    scheduler: Scheduler = None,
) -> None:
    """Write FILE's rows, with a prediction, and probabilities or a 90% interval."""
    from kerasgx.runs.answers import write_predictions, write_top
    from kerasgx.runs.questions import Asked, open_questions

    questions = open_questions(
        Asked(run, file, encoding, text, edges, out, sheet, kinds_by_column(types), smiles, top)
    )
    with _cluster(scheduler) as client:
        if top:
            write_top(questions, out)
        else:
            write_predictions(questions, out, _threshold(threshold), client)
    say(*questions.notes(), *([f"Wrote {out}"] if out else []))


@app.command(epilog=examples("explain run new.csv --out why.html", "explain run new.csv --json"))
def explain(
    run: Run,
    file: File,
    as_json: Annotated[
        bool, Option("--json", help="One JSON object an example, not a report.")
    ] = False,
    out: OutFile = None,
    limit: Annotated[
        int | None,
        Option(min=1, help="The first rows only; a report takes 1,000, or 100 that are slow."),
    ] = None,
    method: Annotated[
        str, Option(help="For --json. A report has every method.")
    ] = "integrated_gradients",
    target: Annotated[
        str | None,
        Option(
            metavar="NAME", help="The class, label or target. By default all that is predicted."
        ),
    ] = None,
    similar: Annotated[
        Path | None,
        Option(metavar="FILE", help="Show the most similar rows of this training file."),
    ] = None,
    report_language: ReportLanguage = None,
    text: OtherText = None,
    smiles: OtherText = None,
    edges: OtherEdges = None,
    types: OtherTypes = None,
    sheet: Worksheet = None,
    encoding: Encoding = None,
    scheduler: Scheduler = None,
) -> None:
    """Show why the model answers as it does for each row of FILE."""
    from kerasgx.runs.answers import explanation_report, write_json
    from kerasgx.runs.questions import Asked, open_questions

    questions = open_questions(
        Asked(run, file, encoding, text, edges, out, sheet, kinds_by_column(types), smiles)
    )
    # The training file has training's own names and notations.
    training = None
    if similar:
        training = open_questions(Asked(run, similar, edges=edges, out=out, model=questions.model))
    as_json = as_json or asks_for_json(out)
    if not as_json and out is None and sys.stdout.isatty():
        out = run / "explanations.html"
    with _cluster(scheduler) as client, output(out) as stream:
        if as_json:
            write_json(
                questions, stream, limit, training, target=target, method=method, client=client
            )
        else:
            stream.write(
                explanation_report(questions, limit, training, report_language, target, client)
            )
    say(*questions.notes())


@app.command(
    epilog=examples("audit run reviews.csv --out doubtful.xlsx", "audit run new.csv --unseen")
)
def audit(
    run: Run,
    file: File,
    out: TableFile = None,
    unseen: Annotated[
        bool,
        Option(
            "--unseen", help="The model was trained on none of these rows, so it may judge them."
        ),
    ] = False,
    text: OtherText = None,
    smiles: OtherText = None,
    edges: OtherEdges = None,
    types: OtherTypes = None,
    sheet: Worksheet = None,
    encoding: Encoding = None,
) -> None:
    """Write FILE's rows, the most doubtful label first, and say what else is wrong with it."""
    from kerasgx.runs.questions import Asked, open_questions

    questions = open_questions(
        Asked(run, file, encoding, text, edges, out, sheet, kinds_by_column(types), smiles)
    )
    from kerasgx.runs.audits import write_audit

    findings = write_audit(questions, out, unseen)
    say(*questions.notes(), *findings, *([f"Wrote {out}"] if out else []))


@app.command(epilog=examples("draw run/model.keras --out weights.svg --threshold 0.5"))
def draw(
    model: Annotated[Path, Argument(metavar="MODEL", help="A .keras file, or a run folder.")],
    out: Annotated[Path, Option(dir_okay=False, help="Ends in .svg, .png, .pdf or .dot.")],
    threshold: Annotated[float, Option(min=0, help="Hide weights of a smaller magnitude.")] = 0.0,
    layer: Annotated[
        list[str] | None, Option(help="Draw only this layer. May be repeated.")
    ] = None,
) -> None:
    """Draw the weights of a table model, or of any stack of Dense layers."""
    import kerasgx as gx

    gx.draw_dense(
        gx.runs.load_model(model, compile=False), out, threshold=threshold, layers=layer or None
    )
    print(out)


@app.command(epilog=examples("export run models/reviews"))
def export(
    run: Annotated[Path, Argument(metavar="DIR", help="A run folder, or a .keras file.")],
    base: Annotated[
        Path, Argument(file_okay=False, help="Versions are numbered below this folder.")
    ],
    max_tokens: MaxTokens = None,
) -> None:
    """Write the model's next version for TF Serving."""
    import kerasgx as gx

    model = gx.runs.load_model(run, compile=False)
    folder = gx.serving.export(model, base, **{"max_tokens": max_tokens} if max_tokens else {})
    print(folder)
    say(f"How to serve and call it: {folder / 'README.txt'}")


@app.command(epilog=examples("serve run", "serve --backend grpc://localhost:8500 --model reviews"))
def serve(
    run: Annotated[
        Path | None, Argument(metavar="DIR", help="A run folder, a .keras file, or an export.")
    ] = None,
    port: Annotated[int, Option(min=0, max=65535, help="With 0, any that is free.")] = 8000,
    host: Annotated[str, Option(help="0.0.0.0 lets other machines in.")] = "127.0.0.1",
    backend: Annotated[
        str | None,
        Option(metavar="URL", help="Be the gateway before this TF Serving: grpc:// or http://."),
    ] = None,
    model: Annotated[
        str | None, Option(metavar="NAME", help="At the backend. By default DIR's name.")
    ] = None,
    token: Annotated[
        str | None, Option(envvar="KERASGX_TOKEN", help="Callers must send it as a bearer token.")
    ] = None,
    max_megabytes: Annotated[int, Option(min=1, help="The largest request.")] = 16,
    max_tokens: MaxTokens = None,
) -> None:
    """Answer POST /predict and /explain for raw texts, rows, SMILES and graphs."""
    from kerasgx.server import running
    from kerasgx.server.sources import Source

    if token is not None and not token.strip():
        raise ValueError("--token is empty, which would let everyone in.")
    source = Source(run, backend, model, max_tokens)
    running.serve(source, host, port, token and token.strip(), max_megabytes * 2**20)
