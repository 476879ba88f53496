"""The three kinds of job at a small size, on data that needs no download."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import networkx as nx
import pandas as pd

import kerasgx as gx
from kerasgx.datasets.japanese import load_reviews
from kerasgx.datasets.tables import load_wine
from kerasgx.files import staged
from kerasgx.runs.inputs.preparing import prepare_table, prepare_texts
from kerasgx.runs.inputs.preparing_graphs import prepare_nodes
from kerasgx.runs.inputs.reading import Files, Prepared
from kerasgx.runs.training import train

_TEXTS_SHOWN = 4
_KARATE = "Zachary's karate club (1977), from networkx."

Result = tuple[str, Path, dict[str, Any], list[str]]
"""A title, the run folder, its metrics, and lines about some explanations."""


def _explained(model: Any, inputs: Any, **options: Any) -> list[gx.Explanation]:
    return cast(list[gx.Explanation], gx.explain(model, inputs, **options))


def _samples(whys: list[gx.Explanation], labels: list[str]) -> list[str]:
    """Test texts that nobody picked, and the first mistake if none of those is one."""
    rows = list(range(0, len(whys), len(whys) // _TEXTS_SHOWN))[:_TEXTS_SHOWN]
    wrong = [row for row, why in enumerate(whys) if why.label != labels[row]]
    rows += wrong[:1] if set(rows).isdisjoint(wrong) else []
    return [
        f"{whys[row].example}\n  {'Wrong' if row in wrong else 'Right'}: {whys[row].summary()}"
        for row in rows
    ]


def run_demo(out: Path) -> Iterator[Result]:
    """Writes its data as CSV files, and trains on those as `kerasgx train` does."""

    def written(name: str, table: pd.DataFrame) -> Path:
        with staged(out / "data" / name) as draft:
            table.to_csv(draft, index=False)
        return out / "data" / name

    def credited(data: Prepared, credit: str) -> Prepared:
        return replace(data, credit=credit)

    reviews = load_reviews()
    files = [
        written(name, pd.DataFrame({"text": texts, "label": labels}))
        for name, (texts, labels) in (
            ("reviews.csv", reviews.train),
            ("reviews_test.csv", reviews.test),
        )
    ]
    data = credited(prepare_texts(Files(files[0], test=files[1]), "text"), reviews.credit)
    metrics = train("text-graph", data, out, language="ja")
    whys = _explained(gx.runs.load_model(out), reviews.test[0])
    whys[0].draw(out / "tree.svg")
    yield (
        "Japanese reviews",
        out,
        metrics,
        [reviews.credit, *_samples(whys, reviews.test[1])],
    )

    wine = load_wine()
    file = written("wine.csv", wine.table.assign(cultivar=wine.labels))
    data = credited(prepare_table(Files(file, ["cultivar"])), wine.credit)
    metrics = train("table", data, out / "table", architecture="mlp")
    model = gx.runs.load_model(out / "table")
    gx.draw_dense(model, out / "table" / "weights.svg")
    [why] = _explained(model, wine.test[0][:1])
    yield "Wine", out / "table", metrics, [why.summary()]

    club = nx.karate_club_graph()
    nodes = written(
        "members.csv", pd.DataFrame(club.nodes(data="club"), columns=["member", "club"])
    )
    edges = written("friendships.csv", pd.DataFrame(club.edges, columns=["source", "target"]))
    data = credited(prepare_nodes(Files(nodes, ["club"]), edges, "member"), _KARATE)
    metrics = train("node", data, out / "graph")
    [why] = _explained(gx.runs.load_model(out / "graph"), data.train[0], node=["5"])
    why.draw(out / "graph" / "neighbourhood.svg")
    yield "Karate club", out / "graph", metrics, [f"Member 5: {why.summary()}"]
