"""How a model reads texts: all that happens outside its own graph."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Self

import numpy as np

from kerasgx.graphs.padding import length_buckets, pad
from kerasgx.schema import Arrays, Batches, Schema
from kerasgx.splits import hashed
from kerasgx.text.graphs import TextGraph, to_graphs
from kerasgx.text.parser import Parser, as_texts, parser_from_spec
from kerasgx.text.pipelines import PipelineSpec
from kerasgx.text.vocabulary import Vocabulary

BATCH_SIZE = 128
_SENTENCES = {"ja": "部屋は狭いが、朝食は最高だった。"}
_OTHERWISE = "The room was small, but breakfast was wonderful."


def guess_language(texts: Sequence[str]) -> str:
    """Japanese if more than a tenth of the texts have kana, and otherwise English."""
    japanese = sum(bool(re.search("[\u3041-\u30ff\uff66-\uff9f]", text)) for text in texts)
    return "ja" if japanese > 0.1 * len(texts) else "en"


def text_keys(texts: Iterable[str]) -> np.ndarray:
    """A hash of each text, which texts that differ only in case, width or spacing share."""
    return hashed("".join(unicodedata.normalize("NFKC", text).casefold().split()) for text in texts)


@dataclass(eq=False)
class TextSchema(Schema):
    """A parser, a graph rule and a vocabulary. The parser is loaded when it is first needed."""

    spec: PipelineSpec
    graph: str | None = None
    num_neighbors: int = 1
    uses_relations: bool = False
    vocabulary: Vocabulary = field(default_factory=Vocabulary, repr=False)
    loaded_parser: Parser | None = field(default=None, repr=False)

    kind = "text"

    @property
    def parser(self) -> Parser:
        """The parser that training had."""
        if self.loaded_parser is None:
            self.loaded_parser = parser_from_spec(self.spec)
        return self.loaded_parser

    @property
    def fields(self) -> list[str]:
        """The attributes of a `TextGraph` that the model takes."""
        if self.graph is None:
            return ["words"]
        return ["words", "edges", "relations"] if self.uses_relations else ["words", "edges"]

    def examples(self, inputs: str | Iterable[str]) -> tuple[list[str], bool]:
        return as_texts(inputs), isinstance(inputs, str)

    def read(self, examples: Iterable[str]) -> list[TextGraph]:
        return to_graphs(examples, self.parser, self.graph, self.num_neighbors)

    def to_arrays(self, graph: TextGraph) -> Arrays:
        """One text's `fields`, ready to be padded."""
        return {
            name: graph.edges if name == "edges" else np.array(getattr(graph, name), object)
            for name in self.fields
        }

    def batches(self, graphs: Sequence[TextGraph]) -> Batches:
        """Texts of similar length as the padded arrays that the encoder takes."""
        for rows in length_buckets([len(graph) for graph in graphs], BATCH_SIZE):
            yield rows, pad([self.to_arrays(graphs[row]) for row in rows])

    def requests(self, read: Sequence[TextGraph], batch_size: int) -> Batches:
        lengths = np.array([len(graph) for graph in read], np.int32)
        for rows in length_buckets(lengths.tolist(), batch_size):
            yield rows, pad([self._request(read[row]) for row in rows]) | {"length": lengths[rows]}

    def _request(self, graph: TextGraph) -> Arrays:
        arrays = {"words": np.array(graph.words, object)}
        if self.graph == "dependency":
            arrays["heads"] = graph.heads
            if self.uses_relations:
                arrays["dependencies"] = np.array(graph.dependencies, object)
        elif self.graph == "similarity":
            sources, targets = graph.edges.T
            ranks = np.arange(len(targets)) - np.searchsorted(targets, targets)
            arrays["neighbours"] = np.full((len(graph), self.num_neighbors), -1, np.int32)
            arrays["neighbours"][targets, ranks] = sources
        return arrays

    def samples(self) -> list[str]:
        common = ("" if self.spec.unspaced else " ").join(self.vocabulary.words[:5])
        return [_SENTENCES.get(self.spec.language, _OTHERWISE), common]

    def forget(self) -> None:
        self.parser.forget()

    def describe(self) -> dict[str, Any]:
        """Words are looked up inside the export, so a client needs no vocabulary."""
        reader = {
            "parser": asdict(self.spec),
            "graph": self.graph,
            "num_neighbors": self.num_neighbors,
        }
        return {"reader": reader, "uses_relations": self.uses_relations}

    def get_config(self) -> dict[str, Any]:
        return self.describe() | {"vocabulary": asdict(self.vocabulary)}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        reader = config["reader"]
        return cls(
            PipelineSpec.from_config(reader["parser"]),
            reader["graph"],
            reader["num_neighbors"],
            config["uses_relations"],
            Vocabulary(**config.get("vocabulary", {})),
        )
