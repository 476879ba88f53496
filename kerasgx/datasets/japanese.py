"""Japanese sentiment and news data."""

import csv
import json
import re
from collections.abc import Iterable
from importlib import resources
from importlib.resources.abc import Traversable

from kerasgx.datasets.sources import Source
from kerasgx.datasets.text_dataset import TextDataset, one_in_five

CHABSA = Source(
    "chabsa", "https://www.kaggle.com/api/v1/datasets/download/takahirokubo0/chabsa", is_zip=True
)
JRTE = Source(
    "jrte/pn.tsv",
    "https://raw.githubusercontent.com/megagonlabs/jrte-corpus/"
    "fa164496fccfa393cd400cd86b96efeea62d69d2/data/pn.tsv",
    "7c3ab858d2b4e72563718d80bebc5fd75daf59c91993e712be45f2014c664c1f",
)
LIVEDOOR = Source(
    "livedoor/ldcc-20140209.tar.gz",
    "https://www.rondhuit.com/download/ldcc-20140209.tar.gz",
    "b17606ed8c670013a3809100a9e6104701baab62cc019abc262111bd2acf1063",
)


def load_chabsa() -> TextDataset:
    """Sentences of annual reports, by the majority of their opinions. Ties are left out."""
    votes = {"positive": 1, "negative": -1, "neutral": 0}
    texts, labels = [], []
    if not (files := _annotations(CHABSA.open())):
        raise OSError(f"The data for chabsa has no file NAME_ann.json. Get it from {CHABSA.url}.")
    for _, file in sorted(files.items()):
        for sentence in json.loads(file.read_bytes())["sentences"]:
            if balance := sum(votes[opinion["polarity"]] for opinion in sentence["opinions"]):
                texts.append(sentence["sentence"].strip())
                labels.append("positive" if balance > 0 else "negative")
    credit = "chABSA, by chakki (TIS Inc.). CC BY 4.0."
    return TextDataset("chabsa", "ja", credit, texts, labels, one_in_five(texts))


def _annotations(folder: Traversable) -> dict[str, Traversable]:
    """Finds the annotation files at any depth, as an upload may nest or repeat its folder."""
    found: dict[str, Traversable] = {}
    for child in folder.iterdir():
        if child.is_dir():
            found |= _annotations(child)
        elif re.fullmatch(r"\w+_ann\.json", child.name):
            found[child.name] = child
    return found


def load_jrte(neutral: bool = False) -> TextDataset:
    """Hotel reviews with the corpus's own test split. `neutral` adds the third class."""
    names = {"1": "positive", "-1": "negative", "0": "neutral"}
    rows = [row for row in _read_tsv(JRTE.open()) if neutral or row[1] != "0"]
    credit = (
        "Japanese Realistic Textual Entailment Corpus, by Recruit Co., Ltd. (Hayashibe, 2020). "
        "CC BY-NC-SA 4.0: non-commercial use only."
    )
    texts, labels = [row[2] for row in rows], [names[row[1]] for row in rows]
    return TextDataset("jrte", "ja", credit, texts, labels, [row[4] == "test" for row in rows])


def load_livedoor(categories: Iterable[str] | None = None, titles: bool = False) -> TextDataset:
    """News articles by category. Titles are left out by default: many name their category."""
    articles = {
        name: (found[1], *content.decode().split("\n", 3)[2:])
        for name, content in LIVEDOOR.files()
        if (found := re.fullmatch(r"text/([\w-]+)/\1-\d+\.txt", name))
    }
    known = {category for category, _, _ in articles.values()}
    chosen = {categories} if isinstance(categories, str) else set(categories or known)
    if not chosen <= known:
        raise ValueError(
            f"`categories` must be among {sorted(known)}. Received: {sorted(chosen - known)}"
        )
    rows = [row for _, row in sorted(articles.items()) if row[0] in chosen]
    bodies = [body.strip() for _, _, body in rows]
    texts = [f"{title}\n{body}".strip() for _, title, body in rows] if titles else bodies
    credit = "livedoor news corpus, collected by RONDHUIT from livedoor News. CC BY-ND 2.1 JP."
    labels = [category for category, _, _ in rows]
    return TextDataset("livedoor", "ja", credit, texts, labels, one_in_five(bodies))


def load_reviews() -> TextDataset:
    """The demo's review sentences, which come with the package."""
    rows = _read_tsv(resources.files(__package__) / "reviews.tsv")
    texts, labels = [text for _, text in rows], [label for label, _ in rows]
    credit = "Review sentences written for kerasgx by a language model, and model-labelled."
    return TextDataset("reviews", "ja", credit, texts, labels, one_in_five(texts))


def _read_tsv(file: Traversable) -> list[list[str]]:
    with file.open("r", encoding="utf-8-sig") as lines:
        return [row for row in csv.reader(lines, delimiter="\t", quoting=csv.QUOTE_NONE) if row]
