"""What users would do instead, on the data of `text_encoders.py`.

A linear model chooses its penalty by cross-validation. Frozen vectors are those of
sentence-transformers: the mean state of a text's first window, at length 1.
"""

import json
import os
import sys
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import tensorflow as tf
import text_cases
from sklearn import linear_model, metrics, multiclass, preprocessing, svm
from sklearn.feature_extraction.text import TfidfVectorizer

import kerasgx as gx
from kerasgx.models.encoder_choice import ENGLISH, MULTILINGUAL

sys.path.insert(0, str(Path(text_cases.__file__).parents[1]))
from benchmarks.harness import run

SEEDS = [int(seed) for seed in os.environ.get("SEEDS", "0,1,2").split(",")]
TEXT_CASES = sys.argv[1:] or text_cases.CASES
TEXTS_AT_MOST = None
SETFIT_STEPS = {"chabsa-64": 100, "rt-polarity-300": 100, "banking77-10": 250}
JAPANESE = ("chabsa", "jrte", "livedoor")


@cache
def reader(name):
    encoder = gx.pretrained.load_encoder(name, "mixed_bfloat16")
    window, known = min(128, encoder.layer.max_length), {}

    @tf.function(input_signature=[tf.TensorSpec((None, None), x) for x in ("int32", "bool")])
    def vectors(ids, mask):
        return tf.math.l2_normalize(tf.reduce_sum(encoder.layer(ids, mask=mask), axis=1), axis=1)

    def read(texts):
        new = sorted(set(texts) - set(known), key=len)
        for start in range(0, len(new), 32):
            ids, mask = encoder.tokenize(some := new[start : start + 32])
            known.update(zip(some, vectors(ids[:, :window], mask[:, :window]).numpy(), strict=True))
        return np.array([known[text] for text in texts])

    return read


def score(case, classifier, features, labels):
    """Accuracy, micro and macro F1, or R²."""
    if case == "clothing":
        model = linear_model.RidgeCV([0.1, 0.3, 1, 3, 10], cv=3).fit(features[0], labels[0])
        return {"score": model.score(features[1], labels[1])}
    if case != "goemotions":
        predicted = classifier.fit(features[0], labels[0]).predict(features[1])
        return {"score": metrics.accuracy_score(labels[1], predicted)}
    flags = preprocessing.MultiLabelBinarizer().fit(labels[0])
    balanced = linear_model.LogisticRegression(alpha=1 / 3, class_weight="balanced", max_iter=300)
    model = multiclass.OneVsRestClassifier(balanced).fit(features[0], flags.transform(labels[0]))
    both = flags.transform(labels[1]), model.predict(features[1])
    micro, macro = (metrics.f1_score(*both, average=kind) for kind in ("micro", "macro"))
    return {"score": micro, "macro_f1": macro}


def setfit(case, name, train, test):
    with tempfile.NamedTemporaryFile("w") as file:
        json.dump([train, test], file)
        file.flush()
        arguments = name, file.name, SETFIT_STEPS[case]
        found = run("benchmarks.peers.torch_encoders:setfit", *arguments, environment="torch")
    return {"score": found["accuracy"]}


rows = []
for case in TEXT_CASES:
    is_japanese = case.startswith(JAPANESE)
    name = MULTILINGUAL if is_japanese else ENGLISH[-1 if case.startswith("banking") else 0]
    for seed in SEEDS if case in ("chabsa-64", "rt-polarity-300") else SEEDS[:1]:
        train, test = text_cases.load(case, seed, TEXTS_AT_MOST)
        texts, labels = zip(train, test, strict=True)
        if case == "clothing":
            texts = [[*(x.Title.fillna("") + ". " + x["Review Text"].fillna(""))] for x in texts]
        ngrams = {"analyzer": "char", "ngram_range": (1, 3)} if is_japanese else {}
        tfidf = TfidfVectorizer(**{"ngram_range": (1, 2), "sublinear_tf": True} | ngrams)
        logistic = linear_model.LogisticRegressionCV(
            alphas=[1, 0.1, 0.01, 0.001], cv=3, scoring="neg_log_loss", max_iter=500
        )
        counted = tfidf.fit_transform(texts[0]), tfidf.transform(texts[1])
        found = {
            "frozen": score(case, logistic, list(map(reader(name), texts)), labels),
            "tfidf": score(case, svm.LinearSVC(), counted, labels),
        }
        if case in SETFIT_STEPS and seed == SEEDS[0]:
            found["setfit"] = setfit(case, name, train, test)
        rows += [{"case": case, "method": method} | one for method, one in found.items()]
        print({"case": case, "seed": seed} | found, flush=True)
print(pd.DataFrame(rows).groupby(["case", "method"]).mean().round(4).to_string())
