"""The data of the experiments on pretrained encoders."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

import kerasgx as gx

CASES = [
    "chabsa",
    "chabsa-64",
    "jrte",
    "rt-polarity",
    "rt-polarity-300",
    "livedoor",
    "banking77",
    "banking77-10",
    "goemotions",
    "clothing",
]
CLOTHING_TEXTS = ["Title", "Review Text"]


def negations():
    """Sentences about hotels that a language model wrote and labelled, each with a negation."""
    return pd.read_csv(Path(__file__).with_name("negations.tsv"), sep="\t")


def load(case, seed, most=None):
    """The training and the test data, each as inputs and labels. The seed draws a few texts."""
    return [(inputs[:most], labels[:most]) for inputs, labels in _whole(case, seed)]


def _whole(case, seed):
    folder = Path(os.environ["KERASGX_DATA"])
    if case.startswith("banking77"):
        train, test = (pd.read_csv(folder / f"banking77/{part}.csv") for part in ("train", "test"))
        train = train.groupby("category").head(10) if case.endswith("-10") else train
        return [(part.text.tolist(), part.category.tolist()) for part in (train, test)]
    if case == "goemotions":
        options = {"sep": "\t", "header": None, "quoting": 3, "dtype": str, "nrows": 10_000}
        parts = (pd.read_csv(folder / f"goemotions/{x}.tsv", **options) for x in ("train", "test"))
        return [(part[0].tolist(), part[1].str.split(",").tolist()) for part in parts]
    if case == "clothing":
        parts = [pd.read_csv(folder / f"clothing/{x}.csv", index_col=0) for x in ("train", "test")]
        return [(part.drop(columns=["Rating", "Recommended IND"]), part.Rating) for part in parts]
    name, _, count = case.rpartition("-") if case[-1].isdigit() else (case, "", None)
    data = gx.datasets.load(name)
    texts, labels = data.train
    rows = np.random.default_rng(seed).permutation(len(texts))[: count and int(count)]
    return ([texts[row] for row in rows], [labels[row] for row in rows]), data.test
