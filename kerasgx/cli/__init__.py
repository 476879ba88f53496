"""The `kerasgx` command. Commands import what they need themselves, so that `--help` is quick."""

import os
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


@app.callback()
def main() -> None:
    """Keras 3 graph and text models that explain themselves."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")


@app.command()
def demo(
    out: Annotated[
        Path, typer.Option(file_okay=False, help="Folder for the model and its report.")
    ] = Path("out/demo"),
) -> None:
    """Train on Japanese reviews, explain new ones and write a report."""
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise typer.BadParameter(str(error), param_hint="--out") from error
    from kerasgx.runs.demo import run_demo

    metrics, explanations = run_demo(out)
    print(
        f"Test accuracy {metrics['test_accuracy']:.1%} on {metrics['test_size']} sentences "
        f"({metrics['baseline']}: {metrics['baseline_accuracy']:.1%})\n"
    )
    for why in explanations:
        print(f"{why.text}\n  {why.summary()}")
    print(f"\nReport: {out / 'report.html'}")
