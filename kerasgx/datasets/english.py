"""English film reviews."""

import re

from kerasgx.datasets.sources import Source
from kerasgx.datasets.text_dataset import Mark, TextDataset, one_in_five

RT_POLARITY = Source(
    "rt-polarity",
    "https://storage.googleapis.com/seldon-datasets/sentence_polarity_v1/rt-polaritydata.tar.gz",
    "a05befe52aafda71d458d188a1c54506a998b1308613ba76bbda2e5029409ce9",
)
SST = Source(
    "sst",
    "https://nlp.stanford.edu/sentiment/trainDevTestTrees_PTB.zip",
    "5c613a4f673fc74097d523a2c83f38e0cc462984d847b82c7aaf36b01cbbbfcc",
)
MOVIE_RATIONALES = Source(
    "movie-rationales/movie-rationales.tar.gz",
    "https://www.cs.jhu.edu/~ozaidan/rationales/",
    downloadable=False,
)
_POLARITIES = {"pos": "positive", "neg": "negative"}
_BRACKETS = {"-LRB-": "(", "-RRB-": ")"}


def load_rt_polarity() -> TextDataset:
    """Loads positive and negative snippets of reviews from Rotten Tomatoes."""
    files, texts, labels = dict(RT_POLARITY.files()), [], []
    for suffix, label in _POLARITIES.items():
        lines = files[f"rt-polaritydata/rt-polarity.{suffix}"].decode("cp1252").split("\n")
        snippets = [line.strip() for line in lines if line.strip()]
        texts += snippets
        labels += [label] * len(snippets)
    credit = "Sentence polarity data set v1.0, by Pang and Lee (2005). Terms not stated."
    return TextDataset("rt-polarity", "en", credit, texts, labels, one_in_five(texts))


def load_sst2() -> TextDataset:
    """The treebank's sentences that are not neutral, with its test split and its word labels."""
    texts, labels, is_test, marks = [], [], [], {}
    folder = SST.open() / "trees"
    for part in ("train", "dev", "test"):
        for tree in (folder / f"{part}.txt").read_text("utf-8-sig").split("\n"):
            if not tree.strip() or tree[1] == "2":
                continue
            leaves = re.findall(r"\((\d) ([^ ()]+)\)", tree)
            text, word_marks = _join(
                [
                    (_BRACKETS.get(word, word.replace("\\", "")), int(n) / 2 - 1)
                    for n, word in leaves
                ]
            )
            texts.append(text)
            labels.append("positive" if tree[1] > "2" else "negative")
            is_test.append(part == "test")
            marks[text] = word_marks
    credit = "Stanford Sentiment Treebank, by Socher et al. (2013). Terms not stated."
    return TextDataset("sst2", "en", credit, texts, labels, is_test, marks)


def load_movie_rationales() -> TextDataset:
    """Whole reviews, with the passages that readers marked as their reason for the label."""
    texts, labels, marks = [], [], {}
    for name, content in sorted(MOVIE_RATIONALES.files()):
        if not (found := re.search(r"withRats_(pos|neg)/\w+\.txt$", name)):
            continue
        polarity = 1 if found[1] == "pos" else -1
        # Every second passage lies between tags.
        passages = re.split(r"</?(?:POS|NEG)>", content.decode())
        text, rationales = _join(
            [(word, i % 2 * polarity) for i, part in enumerate(passages) for word in part.split()]
        )
        texts.append(text)
        labels.append(_POLARITIES[found[1]])
        marks[text] = rationales
    credit = "Reviews: Pang and Lee (2004). Rationales: Zaidan, Eisner and Piatko (2007)."
    return TextDataset("movie-rationales", "en", credit, texts, labels, one_in_five(texts), marks)


def _join(words: list[tuple[str, float]]) -> tuple[str, list[Mark]]:
    """A text of (word, polarity) pairs, and the marks of the words that are not neutral."""
    marks, start = [], 0
    for word, polarity in words:
        if polarity:
            marks.append((start, start + len(word), polarity))
        start += len(word) + 1
    return " ".join(word for word, _ in words), marks
