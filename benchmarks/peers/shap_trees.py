"""SHAP's TreeExplainer on the trees of `benchmarks/tables.py`."""

import numpy as np
import shap

from benchmarks.table_data import as_matrix, load
from benchmarks.tables import EXPLAINED, figure_of, fitted_trees, time_explaining


def explain(name):
    table, test, labels, truth = load(name)
    # SHAP does not read these trees' splits of categories, so they get the codes as numbers.
    trees, x = (
        fitted_trees(name, table, labels, 0, native_categories=False),
        as_matrix(test, table)[0],
    )
    raw = trees.predict if name == "housing" else trees.decision_function
    explainer = shap.TreeExplainer(trees)
    found = time_explaining(lambda rows: explainer.shap_values(x[rows], check_additivity=False))
    totals = explainer.shap_values(x[:EXPLAINED]).sum(axis=1) + explainer.expected_value
    predictions = trees.predict(x) if name == "housing" else trees.predict_proba(x)[:, 1]
    adds_up = int(np.isclose(totals, raw(x[:EXPLAINED]), 1e-4, 1e-4).sum())
    return found | {"add_up": adds_up, "test_figure": figure_of(name, truth, predictions)}
