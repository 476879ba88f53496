"""Every experiment's code path, on a few examples and for one eager epoch."""

import ast
import concurrent.futures
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread

import kerasgx as gx

FOLDER = Path(__file__).parents[1] / "experiments"
SMALL = {
    "SEEDS": [0],
    "EXAMPLES": 4,
    "MOLECULES": 2,
    "TRIALS": 2,
    "TRAINING_TEXTS": 8,
    "SAMPLES": (8, 4),
    "AUDITED": ["car"],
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
    "bert_highlights",
    "calibration",
    "citation_zoo",
    "heterophilous",
    "known_motifs",
    "molecules",
    "movie_rationales",
    "own_feature_space",
    "own_graph",
    "own_images",
    "own_transformer",
    "planted_shortcut",
    "sentiment_gat",
    "sentiment_gcn",
    "serve_sentiment",
    "table_default",
    "text_classic",
    "text_default",
    "text_graphs",
    "text_search",
}


METHODS = "integrated_gradients gradient_x_input random"
# The words that each script must print: those that it compares. Then how many pictures it draws.
EXPECTED = {
    "attention_as_explanation": (f"{METHODS} occlusion attention chabsa sst2", 4),
    "bert_highlights": ("integrated_gradients attention", 4),
    "calibration": ("calibration_error chABSA Cora Citeseer Pubmed", 0),
    "car_default": ("accuracy rule_scores_highest unacc", 2),
    "car_weights": ("persons vgood", 6),
    "citation_zoo": ("gcn sage gatv2 appnp gcnii default pubmed", 3),
    "cora_compare": ("single_attention single_mean batched_attention batched_mean", 5),
    "flipped_labels": ("cleanlab audit flagged", 0),
    "heterophilous": ("chameleon_filtered", 0),
    "known_motifs": (f"{METHODS} occlusion ba_shapes mutagenicity", 3),
    "links": ("kerasgx cora citeseer lastfm popular", 0),
    "molecules": ("Lipophilicity delaney", 0),
    "movie_rationales": (f"{METHODS} attention_output", 0),
    "mutagenicity": ("test_accuracy baseline", 1),
    "own_feature_space": (METHODS, 1),
    "own_forecaster": (METHODS, 1),
    "own_graph": (f"{METHODS} attention", 1),
    "own_images": ("last_block grad_cam", 2),
    "own_recommender": ("converged user artist", 1),
    "own_transformer": (f"{METHODS} attention", 2),
    "planted_shortcut": ("TextGraphClassifier TextAttentionClassifier", 0),
    "pubmed_sampling": ("gcn sage fanout whole", 0),
    "sentiment_gat": ("chabsa jrte", 0),
    "sentiment_gcn": ("precision recall", 4),
    "serve_sentiment": ("differences probabilities scores", 0),
    "table_default": ("kerasgx linear trees", 0),
    "text_classic": ("integrated_gradients attention_output", 6),
    "text_default": ("rt-polarity unbalanced weighted", 0),
    "text_encoders": ("clothing rt-polarity-300", 0),
    "text_graphs": ("dependency similarity static", 5),
    "text_references": ("frozen tfidf clothing", 0),
    "text_search": ("graph lstm pooling", 0),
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
def test_the_script_trains_fairly_and_reports_what_it_compares(
    names, real_data, english, tiny_defaults, tmp_path, monkeypatch, capsys
):
    def briefly(model, *data, **options):
        model.run_eagerly, model.jit_compile = True, False
        if data and isinstance(data[0], list) and isinstance(data[0][0], str):
            assert test_texts.isdisjoint(data[0]), "A test text reached training."
        history = fit(model, *data, **options | {"epochs": 1})
        assert np.isfinite(history.history.get("loss", [])).all()
        return history

    def loaded(name, **options):
        if isinstance(data := load_small(name, **options), gx.datasets.TextDataset):
            test_texts.update(set(data.test[0]) - set(data.train[0]))
        return data

    fit, test_texts = gx.models.Model.fit, set()
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(FOLDER)
    monkeypatch.setattr(gx.datasets, "load", loaded)
    monkeypatch.setattr(gx.models.Model, "fit", briefly)
    monkeypatch.setattr("kerasgx.training.labelled.Split.folds", lambda *_: [])
    monkeypatch.setattr(
        concurrent.futures,
        "ProcessPoolExecutor",
        lambda *_, **__: concurrent.futures.ThreadPoolExecutor(1),
    )
    for name in names:
        run_small(name)
        assert f"`{name}.py`" in (FOLDER / "README.md").read_text("utf-8")

    (words, num_pictures), printed = EXPECTED[names[-1]], capsys.readouterr().out
    assert [word for word in words.split() if word not in printed] == []
    pictures = [imread(path) for path in tmp_path.rglob("*.png")]
    assert len(pictures) >= num_pictures and all(pixels.std() > 0.01 for pixels in pictures)
    for path in tmp_path.rglob("*.csv"):
        shares = pd.read_csv(path).select_dtypes("number").filter(regex="(accuracy|auc|f1)$")
        assert shares.notna().any().all(), f"A figure of {path.name} is never there."
        assert not ((shares < 0) | (shares > 100)).any(axis=None)
