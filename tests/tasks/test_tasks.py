"""Each task's arithmetic, against closed forms and scikit-learn. No model is trained here."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn import metrics

import kerasgx as gx
from kerasgx.tasks import Classification, MultiLabel, Regression, intervals, task_from_config
from kerasgx.tasks.calibration import calibrated, calibration_error, plain_rule
from kerasgx.tasks.labels import are_quantities

TWO = Classification(("a", "b"))


def rule_for(task, parts, targets):
    weights = np.ones(len(targets))
    return task.calibrate(task.held_out(np.array(parts), targets, weights, (targets, weights)))


def plain(task):
    return plain_rule([1.0], len(task.names)) | task.default_rule()


def test_shares_go_to_the_part_that_knows():
    rng = np.random.default_rng(0)
    labels, noise = np.arange(4000) % 2, rng.normal(size=(2, 4000, 2))
    # Unit noise around a signal of 1: the Bayes-optimal factor is 1.
    rule = rule_for(TWO, noise + np.stack([np.eye(2)[labels], np.zeros((4000, 2))]), labels)
    assert_allclose(rule["shares"], [1, 0], atol=0.1)
    assert_array_equal([*rule["shift"], *rule["boosts"]], [0, 0, 1, 1])


def test_a_few_lucky_examples_do_not_make_a_model_certain():
    labels = np.arange(6) % 2
    outputs = 9.0 * np.eye(2)[labels]
    assert softmax(calibrated([outputs], rule_for(TWO, [outputs], labels)), 1).max() < 0.9


@pytest.mark.parametrize("task", [TWO, MultiLabel(("a", "b")), Regression.find([[-1, -1], [1, 1]])])
def test_one_wild_output_does_not_set_the_scale(task):
    labels = np.arange(400) % 2
    outputs = np.eye(2)[labels] + np.random.default_rng(0).normal(size=(400, 2))
    targets = labels if task is TWO else np.eye(2)[labels]
    usual = rule_for(task, [outputs], targets)["shares"]
    outputs[0] = [-300, 300]
    assert_allclose(rule_for(task, [outputs], targets)["shares"], usual, rtol=0.05)


@pytest.mark.parametrize("task", [TWO, MultiLabel(("a", "b"))])
def test_only_wild_outputs_are_bounded_for_validation(task):
    mild, wild = task.bounded(np.array([[3.0, -4], [300, -300]]))
    assert mild.tolist() == [3, -4]
    assert 8 <= wild[0] - wild[1] <= 16


def test_a_rare_class_gets_true_probabilities_and_a_lower_threshold():
    rng = np.random.default_rng(0)
    labels = (rng.random(20_000) < 0.03).astype(int)
    evidence = rng.normal(size=20_000) + 1.2 * labels
    truth = expit(1.2 * evidence - 0.72 + np.log(3 / 97))
    outputs = np.stack([0 * evidence, 4 * evidence - 2.4], axis=1)  # As if classes were balanced.
    rule = rule_for(TWO, [outputs], labels)
    probabilities = softmax(calibrated([outputs], rule), axis=1)
    assert np.abs(probabilities[:, 1] - truth).mean() < 0.003
    best = max(metrics.f1_score(labels, truth > x, average="macro") for x in np.arange(1, 50) / 100)
    assert TWO.score(labels, probabilities, rule)["macro_f1"] > best - 0.01
    assert metrics.recall_score(labels, probabilities.argmax(axis=1)) < 0.02


def test_thresholds_by_hand():
    two = Classification.find(["fraud"] + ["ok"] * 9)
    probabilities = np.array([[0.2, 0.8], [0.7, 0.3]])
    assert two.labels(probabilities, plain(two), 0.2).tolist() == ["fraud", "fraud"]
    assert two.labels(probabilities, plain(two), 0.9).tolist() == ["ok", "ok"]
    assert TWO.labels(probabilities, plain(TWO), 0.3).tolist() == ["b", "b"]
    three, probabilities = (
        Classification(tuple("abc")),
        np.array([[0.5, 0.3, 0.2], [0.1, 0.1, 0.8]]),
    )
    assert three.labels(probabilities, plain(three), 0.6).tolist() == [None, "c"]
    assert three.labels(probabilities, plain(three), {"b": 0.25}).tolist() == ["b", "c"]
    several = MultiLabel(tuple("abc"))
    assert several.labels(probabilities, plain(several), {"c": 0.1}) == [["a", "c"], ["c"]]
    with pytest.raises(ValueError, match="from 0 to 1"):
        three.labels(probabilities, plain(three), 30)


def test_metrics_by_hand():
    task, truth = Classification(("a", "b", "absent")), np.array([0, 0, 0, 1])
    probabilities = np.array([[0.9, 0.1, 0], [0.6, 0.4, 0], [0.2, 0.8, 0], [0.3, 0.7, 0]])
    assert task.score(truth, probabilities, plain(task)) == pytest.approx(
        {
            "accuracy": 0.75,
            "macro_f1": (0.8 + 2 / 3) / 2,
            "auc": 2 / 3,
            "log_loss": metrics.log_loss(truth, probabilities[:, :2]),
            "calibration_error": (0.1 + 0.4 + 0.8 + 0.3) / 4,
        }
    )
    details = task.details(truth, probabilities, plain(task))
    assert details["confusion_matrix"] == [[2, 1, 0], [0, 1, 0], [0, 0, 0]]
    assert details["classes"][1] == pytest.approx(
        {"name": "b", "precision": 0.5, "recall": 1, "f1": 2 / 3, "count": 1}
    )
    assert calibration_error(np.full(4, 0.75), np.array([1, 1, 1, 0])) == 0


def test_each_label_is_calibrated_and_its_threshold_is_half_its_best_f1():
    rng, task = np.random.default_rng(0), MultiLabel(("common", "rare"))
    logits = rng.normal(size=(20_000, 2)) * [2, 1] - [0, 3]
    truth = (rng.random(logits.shape) < expit(logits)).astype("float32")
    outputs = logits * [3, 0.5] + [1, -2]
    rule = rule_for(task, [outputs], truth)
    probabilities = expit(calibrated([outputs], rule))
    assert np.abs(probabilities - expit(logits)).mean() < 0.01
    scores = metrics.f1_score(truth, task.decide(probabilities, rule), average=None)
    assert_allclose(rule["thresholds"], scores / 2, atol=0.04)


@given(st.lists(st.sets(st.sampled_from("abcd")), min_size=1, max_size=8))
def test_lists_and_columns_of_flags_give_the_same_targets(sets):
    sets = [*sets, set("abcd")]
    flags = pd.DataFrame([{name: int(name in one) for name in "abcd"} for one in sets])
    task = MultiLabel.find(sets)
    assert task == MultiLabel.find(flags)
    for labels in (sets, flags, flags.iloc[:, ::-1], flags.to_numpy(), flags.to_numpy().tolist()):
        assert_array_equal(task.encode(labels, len(sets)), flags)
    assert task.labels(flags.to_numpy(), plain(task)) == list(map(sorted, sets))


@pytest.mark.parametrize("coverage", [0.5, 0.9, 0.98])
def test_intervals_cover_their_share_and_widen_with_the_error(coverage):
    rng = np.random.default_rng(0)
    size = rng.uniform(1, 10, 40_000)
    prices = 1e9 + size * (1 + 0.1 * rng.standard_t(4, 40_000))
    task = Regression.find(prices)
    outputs, targets = task.encode(1e9 + size, 40_000), task.encode(prices, 40_000)
    rule = rule_for(task, [outputs[:20_000]], targets[:20_000])
    predictions = task.values(calibrated([outputs], rule))
    lower, upper = task.known_interval(predictions, rule, coverage)
    inside = (lower <= prices) & (prices <= upper)
    for some in (size < 4, size > 7):
        assert inside[20_000:][some[20_000:]].mean() == pytest.approx(coverage, abs=0.04)


def test_regression_figures_pass_over_missing_targets():
    values = pd.DataFrame({"price": [1.0, 2, 4, None], "rent": [10, None, 30, 50]})
    task = Regression.find(values)
    predictions = np.array([[2.0, 10], [2, 0], [3, 20], [0, 50]])
    targets = task.encode(values[["rent", "price"]], 4)
    price, rent = task.details(targets, predictions, plain(task))["targets"]
    assert (price["count"], price["coverage"]) == (3, None)
    assert price["r2"] == pytest.approx(metrics.r2_score([1, 2, 4], [2, 2, 3]))
    assert rent["rmse"] == pytest.approx(np.sqrt(100 / 3))
    assert task_from_config(task.get_config()) == task
    with pytest.raises(ValueError, match="Fit with validation data"):
        task.known_interval(predictions, plain(task), 0.9)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["1", "cheap"], "must be numbers"),
        ([[1, 2], [3]], "equally many"),
        ([1, np.inf], "infinite at position 1"),
        ([[1, None], [2, None]], "no value to learn from"),
    ],
)
def test_bad_targets_are_named(labels, message):
    with pytest.raises(ValueError, match=message):
        Regression.find(labels)


@pytest.mark.parametrize(
    ("numbers", "expected"),
    [
        (0.37 * np.arange(6).repeat(9), True),
        (np.random.default_rng(0).integers(100, 900, 400) * 1000, True),
        (np.arange(300), True),
        (np.arange(77).repeat(5), False),
        (np.arange(1, 11).repeat(3) / 2, False),
        (np.arange(47).repeat(30) * 100, False),
    ],
)
def test_which_numbers_cannot_be_classes(numbers, expected):
    assert are_quantities(numbers.astype(float)) is expected


def test_one_hot_lists_of_two_labels_are_flags_and_signs_are_refused():
    rows = [[1, 0], [0, 1]]
    assert gx.tasks.MultiLabel.find(rows).encode(rows, 2).tolist() == rows
    with pytest.raises(ValueError, match="0 and 1"):
        gx.tasks.MultiLabel.find(np.array([[1, -1], [-1, 1]]))


def test_several_targets_are_never_matched_by_position_against_their_names():
    task = gx.tasks.Regression.find(pd.DataFrame({"price": [1, 2], "days": [3, 5]}))
    with pytest.raises(ValueError, match="has the targets"):
        task.encode(pd.DataFrame({"Days": [3], "Price": [1]}), 1)


def test_an_interval_promises_no_more_than_its_errors_allow_and_a_gap_does_not_shrink_it():
    task = gx.tasks.Regression(("a", "b"), (0.0, 0.0), (1.0, 1.0))
    truth, zeros = np.random.default_rng(0).normal(size=(20, 2)), np.zeros((20, 2))
    first = intervals.fit(zeros, truth) | {"held_out": np.array(20.0)}
    task.known_interval(zeros, first, 0.95)
    with pytest.raises(ValueError, match="needs 24 held-out"):
        task.known_interval(zeros, first, 0.96)
    mixed = task.mixed(first, first | intervals.fit(zeros, truth * [1, np.nan]), 0.5)
    np.testing.assert_allclose(task.interval(zeros, mixed), task.interval(zeros, first))


def test_no_target_s_unit_decides_which_model_is_better():
    task = gx.tasks.Regression(("price", "stars"), (0.0, 0.0), (1e5, 1.0))
    losses = [task.loss_of(np.zeros((1, 2)), np.array([x]), {}) for x in ([2e3, 0], [1e3, 1])]
    assert losses[0] < losses[1]
