"""What every model does for every task. A new preset or task is added to the two tables."""

import inspect
import json
from dataclasses import dataclass

import keras
import numpy as np
import pandas as pd
import pytest
import spacy
from numpy.testing import assert_allclose
from scipy.special import logit
from sklearn.metrics import roc_auc_score

import kerasgx as gx
from kerasgx.serving.inspection import InSession

COUNT = 120
RNG = np.random.default_rng(0)
FLAGS = RNG.integers(2, size=(COUNT, 2))
"""Two facts about each example, from which all inputs and targets are made."""
NOISY = FLAGS + RNG.normal(0, 0.1, FLAGS.shape)
VALUES = FLAGS * [5e4, -0.003] + [2e5, 0] + RNG.normal(size=FLAGS.shape) * [2e3, 1e-4]
WEIGHTS = RNG.uniform(0.1, 3, COUNT)
TEXTS = [f"{['lo', 'hi'][a]} w{i} {['no', 'yes'][b]}" for i, (a, b) in enumerate(FLAGS)]
TEXT = {"language": spacy.blank("en"), "units": 8, "word_dropout": 0, "dropout": 0}
MIXED = pd.DataFrame({"a": [text.split(" ", 1)[1] for text in TEXTS], "n": NOISY[:, 0], "b": None})
GRAPH = {"architecture": "sage", "units": 8, "num_layers": 1, "dropout": 0}

LABELS = {
    "classification": ["abc"[a + b] for a, b in FLAGS],
    "multilabel": [["x"] * a + ["y"] * b for a, b in FLAGS],
    "regression": np.where(np.arange(COUNT)[:, None] % [5, 7] == 3, np.nan, VALUES),
}
KINDS = {
    "table": ("Table", "Table", pd.DataFrame(NOISY).assign(c=list("pq") * 60), {"units": 8}),
    "attention": ("TextAttention", "TextAttention", TEXTS, TEXT),
    "tree": ("TextGraph", "TextGraph", TEXTS, TEXT | {"graph": "static", "num_layers": 1}),
    "pretrained": ("Text", "Text", TEXTS, {"language": "xx"}),
    "text-table": ("Table", "Table", MIXED, {"text": ["a", "b"], "language": "xx", "units": 8}),
    "graph": ("Graph", "Graph", [gx.Graph([x, [0, 1]], [(0, 1), (1, 0)]) for x in NOISY], GRAPH),
    "node": ("Node", "Node", gx.Graph(NOISY, RNG.integers(COUNT, size=(99, 2))), GRAPH),
}

# A transformer takes seconds to trace, and is the same in both kinds that have one.
TASKS = {"pretrained": ["classification", "regression"], "text-table": ["multilabel"]}


# CI has time for every kind and every task, but not for each pair.
SLOW = {
    "attention": ["classification", "multilabel"],
    "tree": ["multilabel", "regression"],
    "pretrained": ["regression"],
    "graph": ["multilabel"],
    "node": ["multilabel", "regression"],
}


def marks_of(kind, task):
    return [pytest.mark.xdist_group(kind), *[pytest.mark.slow] * (task in SLOW.get(kind, ()))]


@dataclass
class Case:
    model: keras.Model
    x: object
    y: object

    def asking(self, count):
        return self.model.feed(self.x).asking(np.arange(count))

    def truth(self):
        """A column for each output."""
        names = self.model.task.names
        if self.model.task.name == "regression":
            return self.y
        return np.array([[name in label for name in names] for label in self.y], float)


@pytest.fixture(
    scope="module",
    params=[
        pytest.param((kind, task), id=f"{kind}-{task}", marks=marks_of(kind, task))
        for kind in KINDS
        for task in TASKS.get(kind, LABELS)
    ],
)
def case(request, encoder):
    kind, task = request.param
    keras.utils.set_random_seed(0)
    (classifier, regressor, x, options), y = KINDS[kind], LABELS[task]
    name = f"{regressor}Regressor" if task == "regression" else f"{classifier}Classifier"
    data = (x.replace(labels=y),) if kind == "node" else (x, y)
    options = options | ({"encoder": encoder} if kind in TASKS else {})
    model = getattr(gx.models, name).from_data(*data, learning_rate=0.03, **options)
    model.jit_compile = False
    epochs = 80 if kind == "node" else 15
    model.fit(x, y, epochs=epochs, batch_size=16, validation_data=(x, y, WEIGHTS), verbose=0)
    assert model.task.name == task
    return Case(model, x, y)


def test_no_preset_has_a_signature_of_its_own():
    for name in set(gx.models.__all__) - {"LinkPredictor"}:
        for method in ("fit", "evaluate", "predict", "train_on_batch", "test_on_batch"):
            own = getattr(getattr(gx.models, name), method)
            assert own is getattr(gx.models.Model, method)
            kinds = {parameter.kind for parameter in inspect.signature(own).parameters.values()}
            assert inspect.Parameter.VAR_KEYWORD not in kinds


def test_it_learns_and_a_prediction_depends_on_its_example_alone(case):
    predictions, truth = case.model.predict(case.x), case.truth()
    assert predictions.shape == truth.shape
    assert (np.nanmean((predictions - truth) ** 2, 0) < 0.3 * np.nanvar(truth, 0)).all()
    units = case.model.task.output_units
    assert_allclose(case.model.predict(case.x, batch_size=7) / units, predictions / units, 0, 1e-5)
    assert_allclose(case.model.predict_on_batch(case.x), predictions)


def test_the_loss_and_the_metric_are_weighted_means_over_what_predict_gives(case):
    model, truth = case.model, case.truth()
    predictions, penalty = model.predict(case.x).astype(float), float(sum(model.losses))
    cells = np.broadcast_to(WEIGHTS[:, None], truth.shape)
    if model.task.name == "classification":
        losses = -np.log((truth * predictions).sum(axis=1))
        metric = np.average(predictions.argmax(axis=1) == truth.argmax(axis=1), weights=WEIGHTS)
    elif model.task.name == "multilabel":
        losses = -np.log(np.where(truth, predictions, 1 - predictions)).mean(axis=1)
        metric = roc_auc_score(truth.ravel(), predictions.ravel(), sample_weight=cells.ravel())
    else:
        squares, known = np.nan_to_num(predictions - truth) ** 2, np.isfinite(truth)
        losses = (squares / np.square(model.task.spreads)).mean(axis=1)
        metric = np.sqrt(np.average(squares, weights=cells * known))
    loss = np.average(losses, weights=WEIGHTS * np.isfinite(truth).any(axis=1)) + penalty
    found = model.evaluate(case.x, case.y, sample_weight=WEIGHTS, batch_size=50)
    assert_allclose(found, [loss, metric], rtol=3e-3)
    assert_allclose(model.test_on_batch(case.x, case.y, 10 * WEIGHTS), found, rtol=1e-4)


def test_each_output_is_explained_and_the_scores_add_up(case):
    model, predictions = case.model, case.model.predict(case.x)[:3]
    for column, name in enumerate(model.task.names):
        whys = gx.explain(model, **case.asking(3), target=name)
        assert [(why.label, why.converged) for why in whys] == [(name, True)] * 3
        totals = np.array([why.scores.sum() for why in whys])
        if model.task.name == "regression":
            assert_allclose([why.prediction for why in whys], predictions[:, column], 1e-5, 1e-8)
            change = predictions[:, column] - [why.baseline for why in whys]
            assert_allclose(totals, change, 0.011, 1e-5 * model.task.spreads[column])
        else:
            assert_allclose([why.probability for why in whys], predictions[:, column], 1e-3, 1e-6)
            start = gx.attribution.deletion_curve(model, whys, [1])[:, 0]
            change = logit([why.probability for why in whys]) - logit(start)
            assert_allclose(totals, change, 0.011, 1e-3)
    assert json.loads(json.dumps(whys[0].to_dict()))["label"] == name


def test_a_run_folder_holds_the_whole_model_which_trains_on(case, tmp_path):
    model, data = case.model, (case.x, case.y)
    metrics = gx.runs.write_run(tmp_path, model, data, data, model.history)
    assert json.loads((tmp_path / "metrics.json").read_bytes())["task"] == model.task.name
    figure = {"classification": "auc", "multilabel": "micro_f1", "regression": "r2"}[
        metrics["task"]
    ]
    assert metrics[f"test_{figure}"] > 0.7
    assert metrics[f"baseline_{figure}"] > 0.3
    assert "Which explanation to trust" in (tmp_path / "report.html").read_text("utf-8")

    loaded = gx.runs.load_model(tmp_path)
    loaded.jit_compile = False
    for name, values in model.calibration.rule().items():
        assert_allclose(loaded.calibration.rule()[name], values)
    assert_allclose(loaded.predict(case.x), model.predict(case.x), 1e-6)
    steps = model.optimizer.iterations.numpy()
    assert loaded.train_on_batch(*data, WEIGHTS, return_dict=True)["loss"] > 0
    loaded.fit(*data, epochs=1, batch_size=COUNT, shuffle=False, verbose=0)
    assert loaded.optimizer.iterations.numpy() == steps + 2


def test_an_export_answers_decides_and_explains_as_the_model_does(case, tmp_path):
    model, units = case.model, case.model.task.output_units
    session = InSession(gx.serving.export(model, tmp_path))
    client = gx.serving.Client(session)
    assert_allclose(client.predict(case.x) / units, model.predict(case.x) / units, 0, 1e-4)
    read = model.schema.read(model.schema.examples(case.x)[0])
    [(order, request)] = model.schema.requests(read, COUNT)
    answer = session.call("serving_default", request)
    served = {
        name: model.schema.collect(x[np.argsort(order)], read)
        for name, x in answer.items()
        if name not in ("export_id", "error")
    }
    if model.task.name == "regression":
        expected = np.array(model.predict_interval(case.x)) / units
        assert_allclose(np.array(client.predict_interval(case.x)) / units, expected, 0, 1e-4)
        assert_allclose(np.array([served["lower"], served["upper"]]) / units, expected, 0, 1e-4)
    else:
        expected = list(model.predict_labels(case.x))
        assert list(client.predict_labels(case.x)) == expected
        chosen = [np.compress(row, model.class_names).tolist() for row in served.get("chosen", [])]
        assert (chosen or list(served["class_name"])) == expected
    for far, near in zip(
        client.explain(**case.asking(4)), gx.explain(model, **case.asking(4)), strict=True
    ):
        assert far.label == near.label
        assert_allclose(far.scores / units[0], near.scores / units[0], 1e-3, 1e-3)
