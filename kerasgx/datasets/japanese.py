"""Japanese sentiment data."""

import csv
import json
import zlib
from importlib import resources
from importlib.resources.abc import Traversable

from kerasgx.datasets.sources import Source
from kerasgx.datasets.text_dataset import TextDataset

CHABSA = Source(
    "chabsa",
    "https://s3-ap-northeast-1.amazonaws.com/dev.tech-sketch.jp/chakki/public/chABSA-dataset.zip",
)
JRTE = Source(
    "jrte/pn.tsv",
    "https://raw.githubusercontent.com/megagonlabs/jrte-corpus/"
    "fa164496fccfa393cd400cd86b96efeea62d69d2/data/pn.tsv",
    "7c3ab858d2b4e72563718d80bebc5fd75daf59c91993e712be45f2014c664c1f",
)


def load_chabsa() -> TextDataset:
    """Sentences of annual reports, by the majority of their opinions. Ties are left out."""
    votes = {"positive": 1, "negative": -1, "neutral": 0}
    texts, labels = [], []
    for file in sorted((CHABSA.open() / "chABSA-dataset").iterdir(), key=lambda file: file.name):
        if not file.name.endswith("_ann.json"):
            continue
        for sentence in json.loads(file.read_bytes())["sentences"]:
            if balance := sum(votes[opinion["polarity"]] for opinion in sentence["opinions"]):
                texts.append(sentence["sentence"].strip())
                labels.append("positive" if balance > 0 else "negative")
    credit = "chABSA, by chakki (TIS Inc.). CC BY 4.0."
    return TextDataset("chabsa", "ja", credit, texts, labels, _one_in_five(texts))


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


def load_reviews() -> TextDataset:
    """The demo's review sentences, which come with the package."""
    rows = _read_tsv(resources.files(__package__) / "reviews.tsv")
    texts, labels = [text for _, text in rows], [label for label, _ in rows]
    credit = "Review sentences written for kerasgx by a language model, and model-labelled."
    return TextDataset("reviews", "ja", credit, texts, labels, _one_in_five(texts))


def _read_tsv(file: Traversable) -> list[list[str]]:
    with file.open("r", encoding="utf-8-sig") as lines:
        return [row for row in csv.reader(lines, delimiter="\t", quoting=csv.QUOTE_NONE) if row]


def _one_in_five(texts: list[str]) -> list[bool]:
    # By checksum: the same split on every machine, and equal texts on one side.
    return [zlib.crc32(text.encode()) % 5 == 0 for text in texts]
