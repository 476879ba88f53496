import pickle
import random
import unittest

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

import kerasgx as gx
from kerasgx.estimators import TableClassifier, TableRegressor, TextClassifier, TextRegressor

QUICK = {"units": 8, "epochs": 4, "learning_rate": 0.05, "dropout": 0}
NOT_APPLICABLE = {
    "check_sample_weight_equivalence_on_dense_data": "Repeated rows make other random batches.",
    "check_methods_sample_order_invariance": "A row's place may change float32's last digit.",
}


def with_checks(*estimators):
    return parametrize_with_checks(estimators, expected_failed_checks=lambda _: NOT_APPLICABLE)


@pytest.mark.slow
@with_checks(TableRegressor(**QUICK))
def test_scikit_learns_own_checks_of_a_regressor(estimator, check):
    test_scikit_learns_own_checks(estimator, check)


@with_checks(TableClassifier(**QUICK), TextClassifier(), TextRegressor())
def test_scikit_learns_own_checks(estimator, check):
    try:
        check(estimator)
    except unittest.SkipTest as reason:
        assert any(feature in str(reason) for feature in ("array_api", "decision_function"))


def test_a_grid_search_over_a_pipeline_of_tables():
    table, labels = gx.datasets.load("wine").train
    pipeline = make_pipeline(SimpleImputer(), TableClassifier(**QUICK, random_state=0))
    grid = {"tableclassifier__learning_rate": [0.0, 0.05]}
    search = GridSearchCV(pipeline, grid, scoring="neg_log_loss", cv=2).fit(table, labels)
    assert search.best_params_ == {"tableclassifier__learning_rate": 0.05}
    assert search.score(table, labels) > -0.3


def test_a_data_frame_keeps_its_categories_and_the_model_explains():
    table = pd.DataFrame({"kind": ["a", "b", None] * 30, "x": np.arange(90.0)})
    prices, state = table.kind.map({"a": 10, "b": 20}).fillna(40), random.getstate()
    fitted = TableRegressor(**QUICK | {"epochs": 30}, random_state=0).fit(table, prices)
    assert random.getstate() == state
    assert fitted.score(table, prices) > 0.9
    assert gx.explain(fitted.model_, table.iloc[2]).names[0] == "kind = missing"
    assert_allclose(clone(fitted).fit(table, prices).predict(table), fitted.predict(table))
    lower, upper = fitted.predict_interval(table)
    assert np.mean((lower <= prices) & (prices <= upper)) > 0.8


@pytest.mark.parametrize("estimator", [TextClassifier, TextRegressor])
@pytest.mark.slow
def test_texts_go_through_pipelines_and_cross_validation(estimator):
    texts = pd.Series([f"A {['BAD', 'GOOD'][i % 2]} film, number {i}" for i in range(60)])
    lowered = FunctionTransformer(lambda column: column.str.lower().to_frame())
    pipeline = make_pipeline(lowered, estimator(**QUICK, encoder=None, random_state=0))
    assert cross_val_score(pipeline, texts, np.arange(60) % 2, cv=2).min() > 0.8
    fitted = pipeline[-1].fit(texts, np.arange(60) % 2)
    assert_allclose(pickle.loads(pickle.dumps(fitted)).predict(texts), fitted.predict(texts))
