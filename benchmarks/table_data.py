"""The tables that kerasgx and its peers are timed on. It needs no TensorFlow."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split


def folder():
    """Where the user has put adult/ and housing/."""
    return Path(os.environ["KERASGX_DATA"])


def load(name):
    """(training table, test table, training labels, test labels)."""
    if name == "housing":
        table = pd.read_csv(folder() / "housing/housing.csv")
        prices = table.pop("median_house_value")
        return train_test_split(table, prices, test_size=0.2, random_state=0)
    train, test = (
        pd.read_csv(folder() / f"adult/adult.{part}", skipinitialspace=True)
        for part in ("data", "test")
    )
    labels = [part.pop("target").str.startswith(">").astype(int) for part in (train, test)]
    return train, test, *labels


def as_matrix(table, like):
    """Floats, with the codes that categories have in the table `like`; and which those are."""
    is_category = [values.dtype.kind not in "if" for _, values in like.items()]
    columns = [
        pd.Index(like[name].unique()).get_indexer(values) if coded else values
        for (name, values), coded in zip(table.items(), is_category, strict=True)
    ]
    return np.column_stack(columns).astype(float), np.array(is_category)
