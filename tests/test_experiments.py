"""Every experiment's code path, on a few examples and for one eager epoch."""

import ast
import concurrent.futures
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import kerasgx as gx

FOLDER = Path(__file__).parents[1] / "experiments"
SMALL = {
    "SEEDS": [0],
    "EXAMPLES": 4,
    "MOLECULES": 2,
    "TRIALS": 2,
    "TRAINING_TEXTS": 8,
    "SAMPLES": (8, 4),
    "TABLES": ["titanic"],
    "FOLDS": 2,
    "EPOCHS": 1,
    "TEXT_CASES": ["rt-polarity-300", "clothing"],
    "SETFIT_STEPS": {},
    "TEXTS_AT_MOST": 48,
    "ROWS_AT_MOST": 100,
    "GRAPH_FILES": ["chameleon_filtered"],
    "DEPTH": 18,
    "PHOTOGRAPHS": 1,
    "MAX_STEPS": 8,
    "ASKED": {"last_block": {"layer": "layer4_1"}, "grad_cam": {"method": "grad_cam"}},
}
CORA = [f"cora_{form}_{rule}" for form in ("single", "batched") for rule in ("attention", "mean")]
SLOW = {
    "attention_as_explanation",
    "calibration",
    "citation_zoo",
    "heterophilous",
    "known_motifs",
    "links",
    "molecules",
    "movie_rationales",
    "own_graph",
    "own_images",
    "planted_shortcut",
    "sentiment_gat",
    "serve_sentiment",
    "table_default",
    "text_default",
    "text_graphs",
    "text_search",
}


def marks_of(name):
    return [pytest.mark.slow] if name in SLOW else []


GROUPS = [[*CORA, "cora_compare"]] + [
    pytest.param([script.stem], marks=marks_of(script.stem))
    for script in sorted(FOLDER.glob("*.py"))
    if not script.stem.startswith(("cora", "hub_resnet", "text_cases"))
]
load = cache(gx.datasets.load)


def load_small(name, **options):
    if name in ("cora", "citeseer", "pubmed"):
        rng = np.random.default_rng(0)
        return gx.Graph(
            rng.random((30, 4)), rng.integers(30, size=(60, 2)), np.arange(30) % 2
        ).split()
    if name == "mutagenicity":
        return load(name)[:80]
    data = load(name, **{key: tuple(x) if isinstance(x, list) else x for key, x in options.items()})
    if name == "car":
        return replace(
            data, table=data.table[::7], labels=data.labels[::7], is_test=data.is_test[::7]
        )
    rows = range(0, len(data), len(data) // 48)
    keep = 600 if name == "movie-rationales" else 60
    texts = [data.texts[row][:keep] for row in rows]
    marks = {
        text: data.marks[data.texts[row]]
        for text, row in zip(texts, rows, strict=True)
        if data.marks
    }
    is_test = [i % 4 == 0 for i in range(len(rows))]
    return replace(
        data, texts=texts, labels=[data.labels[row] for row in rows], is_test=is_test, marks=marks
    )


def run_small(name):
    tree = ast.parse((FOLDER / f"{name}.py").read_text("utf-8"))
    for statement in list(tree.body):
        stored = [
            n.id
            for n in ast.walk(statement)
            if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)
        ]
        if isinstance(statement, ast.Assign):
            smaller = "\n".join(f"{key} = {SMALL[key]}" for key in stored if key in SMALL)
            after = tree.body.index(statement) + 1
            tree.body[after:after] = ast.parse(smaller).body
    exec(compile(tree, name, "exec"), {"__name__": "__main__"})


@pytest.mark.parametrize("names", GROUPS, ids=lambda names: names[-1])
def test_the_script_runs_and_is_listed(
    names, real_data, english, tiny_defaults, tmp_path, monkeypatch, capsys
):
    def briefly(model, *data, **options):
        model.run_eagerly, model.jit_compile = True, False
        return fit(model, *data, **options | {"epochs": 1})

    fit = gx.models.Model.fit
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(FOLDER)
    monkeypatch.setattr(gx.datasets, "load", load_small)
    monkeypatch.setattr(gx.models.Model, "fit", briefly)
    monkeypatch.setattr("kerasgx.training.labelled.Split.folds", lambda *_: [])
    monkeypatch.setattr(
        concurrent.futures,
        "ProcessPoolExecutor",
        lambda *_, **__: concurrent.futures.ThreadPoolExecutor(1),
    )
    for name in names:
        run_small(name)
        assert any(character.isdigit() for character in capsys.readouterr().out)
        assert f"`{name}.py`" in (FOLDER / "README.md").read_text("utf-8")
