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
NAMES = ("adult", "housing")
TREE_BINS = {"n_bins": 128, "tree_kwargs": {"min_samples_leaf": 16}}
SMALL = {"k": 8, "d_block": 96, "arch_type": "tabm-mini"}
# The learning rate, the bins, the model's options, and whether the weights are averaged.
TABM = {
    "adult": {
        "tabm, small": (1e-2, TREE_BINS | {"n_bins": 48}, SMALL, False),
        "tabm, small, averaged": (1e-2, TREE_BINS, SMALL, True),
    },
    "housing": {
        "tabm, small": (3e-3, {"n_bins": 128}, {"k": 8, "d_block": 128}, False),
        "tabm, small, averaged": (1e-2, {"n_bins": 128}, SMALL, True),
    },
}


def figure_of(name, truth, predictions):
    measure = metrics.root_mean_squared_error if name == "housing" else metrics.log_loss
    return float(measure(truth, predictions))


class Race:
    """A clock that stands still while the test rows are looked at."""

    def __init__(self, name, truth):
        self.name, self.truth, self.start, self.laps = name, truth, time.perf_counter(), []

    def seconds(self):
        return time.perf_counter() - self.start

    def lap(self, predict):
        """Scores the model that training would keep if it stopped now."""
        seconds = self.seconds()
        self.laps.append((seconds, figure_of(self.name, self.truth, predict())))
        self.start += self.seconds() - seconds

    def finish(self):
        return {"laps": self.laps, "whole_training_s": self.seconds()}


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


def seconds_to(level, runs):
    """The mean time until each run's test figure is at most its `level`; NaN if one never is."""
    pairs = zip(level, runs, strict=True)
    return float(
        np.mean([next((s for s, x in one["laps"] if x <= goal), np.nan) for goal, one in pairs])
    )


def summary(runs, ours):
    level = [one["laps"][-1][1] for one in runs]
    row = {"test_figure": f"{np.mean(level):,.{4 if level[0] < 1 else 0}f}"}
    row |= {
        key: float(np.mean([one[key] for one in runs])) for key in ("whole_training_s", "peak_mb")
    }
    if runs is ours:
        return row
    theirs, own = seconds_to(level, runs), seconds_to(level, ours)
    return row | {"to_that_figure_s": theirs, "kerasgx_to_it_s": own, "speed_up": theirs / own}


def training():
    for name in NAMES:
        runs = {"kerasgx": [run("benchmarks.tables:train_ours", name, seed) for seed in SEEDS]}
        for title, settings in TABM[name].items():
            function = "benchmarks.peers.tabm_tables:train"
            runs[title] = [run(function, name, s, *settings, environment="torch") for s in SEEDS]
        runs["Trees"] = [run("benchmarks.tables:train_trees", name, seed) for seed in SEEDS]
        show(f"Training: {name}", {key: summary(own, runs["kerasgx"]) for key, own in runs.items()})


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
    for name in NAMES:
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
    odds = table.x0 * table.x1 + np.sin(2 * table.x2) + (table.day.dt.day_of_week > 4)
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
