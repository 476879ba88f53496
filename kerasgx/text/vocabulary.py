"""Which words, kanji and relations a text model knows."""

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
    """What a text model has learned embeddings for, and the size of its pretrained vectors."""

    words: Sequence[str] = ()
    """The words with a learned embedding, most frequent first."""
    kanji: Sequence[str] = ()
    relations: Sequence[str] = ()
    vectors_shape: Sequence[int] = (0, 0)
    num_vector_words: int = 0

    @classmethod
    def of(
        cls,
        graphs: Sequence[TextGraph],
        distinct: Sequence[TextGraph],
        parser: Parser,
        features: Collection[str],
        min_count: int,
        min_examples: int,
    ) -> Vocabulary:
        """The vocabulary of texts, given with and without copies. `WordSettings` has the rest."""
        if not features or not set(features) <= set(FEATURES):
            raise ValueError(f"`features` must be some of {list(FEATURES)}. Received: {features=}")
        vectors = parser.vectors if "vectors" in features else ()
        if not vectors and "words" not in features:
            raise ValueError(
                f"`features` must include 'words' unless there are vectors. Received: {features=}"
            )
        counts = Counter(word for graph in graphs for word in graph.words)
        texts_with: Counter[str] = Counter()
        characters: Counter[str] = Counter()
        for graph in distinct:
            texts_with.update(its_words := set(graph.words))
            characters.update(set("".join(its_words)))
        words = [
            word
            for word, count in counts.most_common()
            if texts_with[word] >= min_examples and (count >= min_count or word not in vectors)
        ]
        common = "".join(one for one, count in characters.items() if count >= min_examples)
        return cls(
            words[:MAX_WORDS] if "words" in features else [],
            sorted(re.findall(f"[{KANJI_RANGE}]", common)) if "kanji" in features else [],
            sorted({relation for graph in graphs for relation in graph.relations}),
            parser.vectors.table.shape if vectors else (0, 0),
            len(vectors),
        )
