"""Texts in, arrays of ids out: the one preprocessing path of a text model."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from kerasgx.text.graphs import TextGraph, to_graphs
from kerasgx.text.parser import Parser, parser_from_spec
from kerasgx.text.pipelines import PipelineSpec
from kerasgx.text.vectors import look_up
from kerasgx.text.vocabulary import PADDING, Vocabulary

MAX_WORDS = 50_000
KANJI_PER_WORD = 4
_KANJI = re.compile("[\u4e00-\u9fff]")
_VECTOR_ROWS_FILE = "vector_rows.json"


class TextEncoder:
    """A parser, a graph rule and vocabularies. The parser is loaded when it is first needed."""

    def __init__(
        self,
        parser: dict[str, Any],
        graph: str,
        num_neighbors: int,
        words: Sequence[str],
        kanji: Sequence[str],
        relations: Sequence[str],
        vectors_shape: Sequence[int],
    ) -> None:
        self.spec = PipelineSpec.from_config(parser)
        self.graph = graph
        self.num_neighbors = num_neighbors
        self.words = Vocabulary(words)
        self.kanji = Vocabulary(kanji)
        self.relations = Vocabulary(relations)
        self.vectors_shape = tuple(vectors_shape)
        self.vector_rows: dict[str, int] = {}
        self._parser: Parser | None = None

    @classmethod
    def fitted(
        cls, texts: Iterable[str], parser: Parser, graph: str, num_neighbors: int, min_count: int
    ) -> TextEncoder:
        graphs = to_graphs(texts, parser, graph, num_neighbors)
        counts = Counter(word for graph in graphs for word in graph.words)
        words = [
            word
            for word, count in counts.most_common()
            if count >= min_count or word not in parser.vectors.rows
        ]
        encoder = cls(
            asdict(parser.spec),
            graph,
            num_neighbors,
            words[:MAX_WORDS],
            sorted(set(_KANJI.findall("".join(counts)))),
            sorted({relation for graph in graphs for relation in graph.relations}),
            parser.vectors.table.shape,
        )
        encoder.vector_rows, encoder.parser = parser.vectors.rows, parser
        return encoder

    @property
    def parser(self) -> Parser:
        if self._parser is None:
            self._parser = parser_from_spec(self.spec)
        return self._parser

    @parser.setter
    def parser(self, parser: Parser) -> None:
        self._parser = parser

    def to_graphs(self, texts: Iterable[str]) -> list[TextGraph]:
        return to_graphs(texts, self.parser, self.graph, self.num_neighbors)

    def encode(self, graph: TextGraph) -> dict[str, np.ndarray]:
        kanji = np.full((len(graph), KANJI_PER_WORD), PADDING, np.int32)
        for row, word in zip(kanji, graph.words, strict=True):
            if found := _KANJI.findall(word)[:KANJI_PER_WORD]:
                row[: len(found)] = self.kanji(found)
        return {
            "words": self.words(graph.words),
            "kanji": kanji,
            "vectors": look_up(self.vector_rows, graph.words),
            "edges": graph.edges,
            "relations": self.relations(graph.relations),
        }

    def get_config(self) -> dict[str, Any]:
        return {
            "parser": asdict(self.spec),
            "graph": self.graph,
            "num_neighbors": self.num_neighbors,
            "words": list(self.words.entries),
            "kanji": list(self.kanji.entries),
            "relations": list(self.relations.entries),
            "vectors_shape": list(self.vectors_shape),
        }

    def save_assets(self, folder: str) -> None:
        """Writes the words that have vectors, which are too many for a config."""
        text = json.dumps(self.vector_rows, ensure_ascii=False, separators=(",", ":"))
        Path(folder, _VECTOR_ROWS_FILE).write_text(text, encoding="utf-8")

    def load_assets(self, folder: str) -> None:
        self.vector_rows = json.loads(Path(folder, _VECTOR_ROWS_FILE).read_bytes())
