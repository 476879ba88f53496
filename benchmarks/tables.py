"""The default table model beside the `tabm` package, scikit-learn's trees and SHAP.

Arguments choose among the parts: training, explaining, rows.
"""

import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import ensemble, metrics

from benchmarks.harness import run, show, timed
from benchmarks.table_data import as_matrix, load

SEEDS, EXPLAINED = (0, 1, 2), 1000
# What the trees reach: a log loss, and an RMSE.
GOALS = {"adult": 0.278, "housing": 43_500}
TREE_BINS = {"n_bins": 128, "tree_kwargs": {"min_samples_leaf": 16}}
SMALL = {"k": 8, "d_block": 96}
TABM = {
    "adult": {
        "tabm, 8 members of 96": (1e-2, TREE_BINS, SMALL),
        "tabm, its defaults": (2e-3, TREE_BINS, {}),
    },
    "housing": {
        "tabm, 8 members of 96": (1e-2, {"n_bins": 128}, SMALL),
        "tabm, its defaults": (2e-3, {"n_bins": 128}, {}),
    },
}


def figure_of(name, truth, predictions):
    measure = metrics.root_mean_squared_error if name == "housing" else metrics.log_loss
    return float(measure(truth, predictions))


class Race:
    """A clock that stands still while the test rows are looked at."""

    def __init__(self, name, truth):
        self.name, self.truth, self.start, self.found = name, truth, time.perf_counter(), {}

    def lap(self, predict):
        """Scores the model that training would keep if it stopped now."""
        paused = time.perf_counter()
        self.found["test_figure"] = figure_of(self.name, self.truth, predict())
        if self.found["test_figure"] <= GOALS[self.name]:
            self.found.setdefault("to_the_goal_s", paused - self.start)
        self.start += time.perf_counter() - paused

    def finish(self):
        return self.found | {"whole_training_s": time.perf_counter() - self.start}


def our_model(name, table, labels, seed):
    import keras

    import kerasgx as gx

    warnings.simplefilter("ignore")
    keras.utils.set_random_seed(seed)
    preset = gx.models.TableRegressor if name == "housing" else gx.models.TableClassifier
    return preset.from_data(table, labels)


def our_predictions(name, model, test):
    return model.predict(test) if name == "housing" else model.predict(test)[:, 1]


def train_ours(name, seed):
    import keras

    import kerasgx.models  # noqa: F401

    table, test, labels, truth = load(name)
    race, losses = Race(name, truth), []
    model = our_model(name, table, labels, seed)

    def look(epoch, logs):
        losses.append(logs["val_loss"])
        if losses[-1] == min(losses):
            race.lap(lambda: our_predictions(name, model, test))

    looking = keras.callbacks.LambdaCallback(on_epoch_end=look)
    model.fit(table, labels, callbacks=[looking], verbose=0)
    race.lap(lambda: our_predictions(name, model, test))
    return race.finish()


def fitted_trees(name, table, labels, seed, native_categories=True):
    x, is_category = as_matrix(table, table)
    kind = getattr(
        ensemble, f"HistGradientBoosting{'Regressor' if name == 'housing' else 'Classifier'}"
    )
    trees = kind(learning_rate=0.05, max_iter=2000, early_stopping=True, random_state=seed)
    return trees.set_params(categorical_features=is_category & native_categories).fit(x, labels)


def train_trees(name, seed):
    table, test, labels, truth = load(name)
    race, x = Race(name, truth), as_matrix(test, table)[0]
    trees = fitted_trees(name, table, labels, seed)
    race.lap(lambda: trees.predict(x) if name == "housing" else trees.predict_proba(x)[:, 1])
    return race.finish()


def mean_of(runs):
    """A time to the goal is the mean over the runs that reached it."""
    table = pd.DataFrame(
        runs, columns=["to_the_goal_s", "whole_training_s", "test_figure", "peak_mb"]
    )
    reached = {"runs_that_reach_it": f"{table.to_the_goal_s.count()} of {len(table)}"}
    figure = {
        "test_figure": f"{table.test_figure.mean():,.{4 if table.test_figure.mean() < 1 else 0}f}"
    }
    return table.mean().dropna().to_dict() | figure | reached


def training():
    for name in GOALS:
        rows = {"kerasgx": mean_of([run("benchmarks.tables:train_ours", name, s) for s in SEEDS])}
        for title, settings in TABM[name].items():
            function = "benchmarks.peers.tabm_tables:train"
            seeds = SEEDS if settings[2] else SEEDS[:1]
            rows[title] = mean_of(
                [run(function, name, s, *settings, environment="torch") for s in seeds]
            )
        rows["Trees"] = mean_of([run("benchmarks.tables:train_trees", name, s) for s in SEEDS])
        show(f"Training: {name}", rows)


def time_explaining(explain):
    first, _, _ = timed(lambda: explain(slice(0, 1)), repeats=0)
    one, many = (timed(lambda n=n: explain(slice(0, n)), repeats=5)[1] for n in (1, EXPLAINED))
    return {"thousand_s": many, "one_ms": 1000 * one, "first_call_s": first}


def explain_ours(name):
    import kerasgx as gx

    table, test, labels, truth = load(name)
    model = our_model(name, table, labels, 0)
    model.fit(table, labels, verbose=0)
    found = time_explaining(lambda rows: gx.explain(model, test[rows]))
    adds_up = sum(why.converged for why in gx.explain(model, test[:EXPLAINED]))
    figure = figure_of(name, truth, our_predictions(name, model, test))
    return found | {"add_up": int(adds_up), "test_figure": figure}


def explaining():
    for name in GOALS:
        peer = run("benchmarks.peers.shap_trees:explain", name, environment="torch")
        rows = {
            "kerasgx": run("benchmarks.tables:explain_ours", name),
            "SHAP's TreeExplainer": peer,
        }
        show(f"Explaining: {name}", rows)


def write_rows(path, count):
    """24 numbers, a date and five categories, of which one has 5,000 values."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(count, 24)).round(4)).add_prefix("x")
    table["day"] = pd.Timestamp("2020") + pd.to_timedelta(rng.integers(2000, size=count), "D")
    odds = table.x0 * table.x1 + np.sin(2 * table.x2) + (table.day.dt.weekday > 4)
    for index, size in enumerate((3, 10, 30, 100, 5000)):
        codes = rng.integers(size, size=count)
        table[f"c{index}"] = pd.Categorical.from_codes(codes, [f"v{i}" for i in range(size)])
        odds += 0.5 * rng.normal(size=size)[codes]
    table.assign(label=np.where(odds > rng.logistic(size=count), "yes", "no")).to_csv(
        path, index=False
    )
    return {}


def fit_in_python(path):
    table = pd.read_csv(path)
    labels = table.pop("label")
    start = time.perf_counter()
    our_model("adult", table, labels, 0).fit(table, labels, verbose=0)
    return {"seconds": time.perf_counter() - start}


def fit_by_command(path):
    import json

    from kerasgx import cli

    start, out = time.perf_counter(), Path(path).with_suffix("")
    assert cli.run(["train", "table", path, "--out", str(out)]) == 0
    found = json.loads((out / "metrics.json").read_bytes())
    figures = {name: found[name] for name in ("test_log_loss", "baseline_log_loss")}
    return {"seconds": time.perf_counter() - start} | figures


def rows():
    found = {}
    with tempfile.TemporaryDirectory() as folder:
        for count in (100_000, 1_000_000):
            run("benchmarks.tables:write_rows", path := f"{folder}/{count}.csv", count)
            found[f"`from_data` and `fit`, {count:,}"] = run(
                "benchmarks.tables:fit_in_python", path
            )
            found[f"`kerasgx train`, {count:,}"] = run("benchmarks.tables:fit_by_command", path)
    show("Rows of 30 columns", dict(sorted(found.items(), key=lambda item: item[0][:9])))


if __name__ == "__main__":
    for part in sys.argv[1:] or ("training", "explaining", "rows"):
        globals()[part]()
