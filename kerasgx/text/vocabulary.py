"""Which words, kanji and relations a text model knows."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from kerasgx.text.graphs import TextGraph
from kerasgx.text.parser import Parser

FEATURES = ("vectors", "words", "kanji")
MAX_WORDS = 50_000
KANJI_RANGE = "\u4e00-\u9fff"


@dataclass(frozen=True)
class Vocabulary:
    words: Sequence[str]
    """Those with a learned embedding, most frequent first."""
    kanji: Sequence[str]
    relations: Sequence[str]
    vectors_shape: Sequence[int]
    """Of the table of pretrained vectors."""
    num_vector_words: int

    @classmethod
    def of(
        cls, graphs: Sequence[TextGraph], parser: Parser, features: Collection[str], min_count: int
    ) -> Vocabulary:
        if not features or not set(features) <= set(FEATURES):
            raise ValueError(f"`features` must be some of {list(FEATURES)}. Received: {features=}")
        has_vector = parser.vectors if "vectors" in features else ()
        if not has_vector and "words" not in features:
            raise ValueError(
                f"`features` must include 'words' unless there are vectors. Received: {features=}"
            )
        counts = Counter(word for graph in graphs for word in graph.words)
        words = [
            w for w, count in counts.most_common() if count >= min_count or w not in has_vector
        ]
        kanji = set(re.findall(f"[{KANJI_RANGE}]", "".join(counts)))
        return cls(
            words[:MAX_WORDS] if "words" in features else [],
            sorted(kanji) if "kanji" in features else [],
            sorted({relation for graph in graphs for relation in graph.relations}),
            parser.vectors.table.shape if has_vector else (0, 0),
            len(has_vector),
        )
