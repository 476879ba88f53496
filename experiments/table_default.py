"""Is the default table model as good as the better of gradient-boosted trees and a linear model?"""

import os
import warnings
from pathlib import Path

import keras
import numpy as np
import pandas as pd
from sklearn import compose, datasets, ensemble, impute, linear_model, metrics, preprocessing
from sklearn.model_selection import KFold, train_test_split
from sklearn.pipeline import make_pipeline

import kerasgx as gx

DATA = Path(os.environ["KERASGX_DATA"])
SEEDS = [0, 1, 2]
TABLES = [
    "adult",
    "housing",
    "titanic",
    "car",
    "iris",
    "wine",
    "breast_cancer",
    "digits",
    "diabetes",
]
FOLDS = 5
REGRESSIONS = ("housing", "diabetes")


def splits(name, seed):
    """Adult and housing have one test set. The small tables are cross-validated."""
    if name == "adult":
        parts = [pd.read_csv(DATA / f"adult/adult.{part}") for part in ("data", "test")]
        labels = [part.pop("target").str.strip(" .") for part in parts]
        return [(*parts, *labels)]
    if name == "housing":
        table = pd.read_csv(DATA / "housing/housing.csv")
        prices = table.pop("median_house_value")
        return [train_test_split(table, prices, test_size=0.2, random_state=0)]
    if name == "titanic":
        table = pd.read_csv(DATA / "titanic/train.csv")
        labels = table.pop("Survived")
    elif name == "car":
        car = gx.datasets.load("car")
        table, labels = car.table.astype(str), car.labels
    else:
        table, labels = getattr(datasets, f"load_{name}")(return_X_y=True, as_frame=True)
    folds = KFold(FOLDS, shuffle=True, random_state=seed).split(table)
    return [(table.iloc[a], table.iloc[b], labels.iloc[a], labels.iloc[b]) for a, b in folds]


def peers(table, is_regression, seed):
    """They get the columns that an analyst would keep."""
    useful = table.drop(columns=["PassengerId", "Name", "Ticket"], errors="ignore")
    numbers, words = (
        list(useful.select_dtypes(**{how: "number"})) for how in ("include", "exclude")
    )
    codes = preprocessing.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan)
    scaled = make_pipeline(impute.SimpleImputer(add_indicator=True), preprocessing.StandardScaler())
    one_hot = preprocessing.OneHotEncoder(handle_unknown="ignore")
    kind = (
        ensemble.HistGradientBoostingRegressor
        if is_regression
        else ensemble.HistGradientBoostingClassifier
    )
    long = {"learning_rate": 0.05, "max_iter": 2000} if len(table) > 10_000 else {}
    return {
        "trees": make_pipeline(
            compose.make_column_transformer((codes, words), ("passthrough", numbers)),
            kind(categorical_features=list(range(len(words))) or None, random_state=seed, **long),
        ),
        "linear": make_pipeline(
            compose.make_column_transformer((one_hot, words), (scaled, numbers)),
            linear_model.Ridge()
            if is_regression
            else linear_model.LogisticRegression(max_iter=1000),
        ),
    }


def figures(truth, predictions, classes):
    if classes is None:
        return {"rmse": metrics.root_mean_squared_error(truth, predictions)}
    chosen = np.array(classes)[predictions.argmax(axis=1)]
    loss = metrics.log_loss(truth, predictions, labels=classes)
    return {"accuracy": 100 * metrics.accuracy_score(truth, chosen), "log_loss": loss}


warnings.simplefilter("ignore")
for name in TABLES:
    rows, is_regression = [], name in REGRESSIONS
    for seed in SEEDS:
        for table, test, labels, truth in splits(name, seed):
            keras.utils.set_random_seed(seed)
            preset = gx.models.TableRegressor if is_regression else gx.models.TableClassifier
            model = preset.from_data(table, labels)
            model.fit(table, labels, verbose=0)
            classes, found = getattr(model, "class_names", None), {"kerasgx": model.predict(test)}
            for title, peer in peers(table, is_regression, seed).items():
                peer.fit(table, labels)
                found[title] = peer.predict(test) if is_regression else peer.predict_proba(test)
            rows += [
                {"model": key, "seed": seed} | figures(truth, x, classes)
                for key, x in found.items()
            ]
    by_seed = pd.DataFrame(rows).groupby(["model", "seed"]).mean()
    print(name, by_seed.groupby("model").agg(["mean", "std"]).round(4), sep="\n", flush=True)
