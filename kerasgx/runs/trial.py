"""A model and its baseline on test data, whatever kind of model it is."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from kerasgx.graphs import Graph
from kerasgx.models.node_data import node_weights
from kerasgx.runs import baselines
from kerasgx.tables.columns import as_table
from kerasgx.text.parser import as_texts

Asking = Callable[[np.ndarray], dict[str, Any]]
"""Positions among the test examples -> the arguments of `gx.explain` for them."""


@dataclass(frozen=True)
class Trial:
    truth: np.ndarray
    predicted: np.ndarray
    baseline: np.ndarray
    """These three are class indices."""
    baseline_name: str
    asking: Asking


def run_trial(model: Any, train: Any, test: Any) -> Trial:
    kind = getattr(model, "kind", None)
    if kind not in ("text", "table", "node"):
        raise TypeError("A run folder is for a text, table or node classifier from `gx.models`.")
    return _node_trial(model, train) if kind == "node" else _row_trial(model, train, test)


def _row_trial(model: Any, train: Any, test: Any) -> Trial:
    is_text = model.kind == "text"
    seen, unseen = (
        pd.Series(as_texts(x), dtype=object) if is_text else as_table(x) for x, _ in (train, test)
    )
    if not len(unseen):
        raise ValueError("`test` must hold at least one example. Received: none")
    labels = model.class_indices(train[1], len(seen))
    truth = model.class_indices(test[1], len(unseen))
    predicted = model.predict(unseen).argmax(axis=1)
    if is_text:
        name, language = baselines.TEXT_BASELINE, model.reader.spec.language
        baseline = baselines.text_baseline(list(seen), labels, list(unseen), language)
    else:
        name = baselines.FEATURE_BASELINE
        baseline = baselines.feature_baseline(model.encode(seen), labels, model.encode(unseen))
    return Trial(truth, predicted, baseline, name, lambda rows: {"inputs": unseen.iloc[rows]})


def _node_trial(model: Any, graph: Graph) -> Trial:
    seen = np.flatnonzero(node_weights([graph], "train") + node_weights([graph], "validation"))
    unseen = np.flatnonzero(node_weights([graph], "test"))
    if graph.labels is None or not len(unseen):
        raise ValueError("The graph has no labelled node in its `test_mask`. See `Graph.split`.")
    labels, truth = (model.class_indices(graph.labels[rows], len(rows)) for rows in (seen, unseen))
    features, ids = model.scaling(graph.features), graph.node_ids or range(graph.num_nodes)
    return Trial(
        truth,
        model.predict(graph)[unseen].argmax(axis=1),
        baselines.feature_baseline(features[seen], labels, features[unseen]),
        f"{baselines.FEATURE_BASELINE} on a node's own features",
        lambda rows: {"inputs": graph, "node": [ids[i] for i in unseen[rows]]},
    )
