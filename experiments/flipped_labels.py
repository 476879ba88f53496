"""With 5% of the labels flipped, does the audit find as many as cleanlab does?

cleanlab gets five-fold probabilities from a logistic regression, whose penalty is the one with
the least log loss on the flipped labels.
"""

import time

import numpy as np
import pandas as pd
from cleanlab.filter import find_label_issues
from cleanlab.rank import get_label_quality_scores
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_union
from text_cases import load

import kerasgx as gx

SEEDS, SHARE, TEXTS_AT_MOST = [10, 11, 12], 0.05, None
AUDITED = ["car", "chabsa", "banking77"]


def features_of(name, inputs):
    if name == "car":
        return pd.get_dummies(inputs.astype(str)).to_numpy(float)
    pieces = TfidfVectorizer(analyzer="char", ngram_range=(1, 3), sublinear_tf=True, min_df=2)
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, min_df=2)
    return (pieces if name == "chabsa" else make_union(words, pieces)).fit_transform(inputs)


def by_cleanlab(features, labels):
    """All rows, the most doubtful first, and those that are flagged."""
    tried = [
        cross_val_predict(
            LogisticRegression(alpha=alpha, max_iter=300), features, labels, method="predict_proba"
        )
        for alpha in (1, 0.3, 0.1, 0.03)
    ]
    probabilities = min(tried, key=lambda one: log_loss(labels, one))
    order = np.argsort(get_label_quality_scores(labels, probabilities))
    return order, np.flatnonzero(find_label_issues(labels, probabilities, n_jobs=1))


def by_audit(preset, inputs, labels, **options):
    labels = labels.astype(str)
    found = gx.audit(preset.from_data(inputs, labels, **options), inputs, labels)
    return found.index.to_numpy(), found.index[found["doubtful"]].to_numpy()


results = []
for name in AUDITED:
    inputs, truth = (
        load(name, 0, TEXTS_AT_MOST)[0] if name != "car" else gx.datasets.load(name).train
    )
    truth, classes = pd.factorize(np.array(truth, object))
    for seed in SEEDS:
        rng, labels = np.random.default_rng(seed), truth.copy()
        flipped = rng.permutation(len(truth))[: round(SHARE * len(truth))]
        labels[flipped] += rng.integers(1, len(classes), len(flipped))
        labels %= len(classes)
        ways = {"cleanlab": (by_cleanlab, [features_of(name, inputs), labels], {})}
        if name == "car":
            ways["audit"] = by_audit, [gx.models.TableClassifier, inputs, labels], {}
        else:
            asked = [gx.models.TextClassifier, inputs, labels]
            ways["audit"] = by_audit, asked, {}
            ways["audit, no encoder"] = by_audit, asked, {"encoder": None}
        for way, (find, arguments, options) in ways.items():
            start = time.perf_counter()
            order, flagged = find(*arguments, **options)
            if way == "cleanlab":
                its_count = len(flagged)
            results.append(
                {
                    "data": name,
                    "way": way,
                    "flipped": len(flipped),
                    "among as many": np.isin(order[: len(flipped)], flipped).sum(),
                    "among cleanlab's count": np.isin(order[:its_count], flipped).sum(),
                    "flagged": len(flagged),
                    "among the flagged": np.isin(flagged, flipped).sum(),
                    "seconds": time.perf_counter() - start,
                }
            )
            print(results[-1], flush=True)

table = pd.DataFrame(results).groupby(["data", "way"], sort=False).mean()
print(table.round(1).to_string())
