"""How a model reads texts: all that happens outside its own graph."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Self

import numpy as np

from kerasgx.graphs.padding import MAX_POSITIONS, length_buckets, pad
from kerasgx.schema import Arrays, Batches, Schema
from kerasgx.splits import hashed
from kerasgx.text.graphs import TextGraph, to_graphs
from kerasgx.text.languages import warn_of_other_scripts
from kerasgx.text.parser import Parser, as_texts, parser_from_spec
from kerasgx.text.pipelines import PipelineSpec
from kerasgx.text.subwords import Subwords
from kerasgx.text.vocabulary import Vocabulary

BATCH_SIZE = 128
# Explaining this many pieces takes some seconds, during which Ctrl-C must wait.
_PIECES_AT_ONCE = 512
_SENTENCES = {"ja": "部屋は狭いが、朝食は最高だった。"}
_OTHERWISE = "The room was small, but breakfast was wonderful."


def text_keys(texts: Iterable[str]) -> np.ndarray:
    """A hash of each text, which texts that differ only in case, width or spacing share."""
    return hashed("".join(unicodedata.normalize("NFKC", text).casefold().split()) for text in texts)


def length_of(arrays: Arrays) -> int:
    """How long a text is for its model: in pieces if that has an encoder, and else in words."""
    return len(arrays["pieces" if "pieces" in arrays else "words"])


@dataclass(eq=False)
class TextSchema(Schema):
    """A parser, a graph rule and a vocabulary. The parser is loaded when it is first needed."""

    spec: PipelineSpec
    graph: str | None = None
    num_neighbors: int = 1
    uses_relations: bool = False
    vocabulary: Vocabulary = field(default_factory=Vocabulary, repr=False)
    loaded_parser: Parser | None = field(default=None, repr=False)
    subwords: Subwords | None = field(default=None, repr=False)
    """The tokenizer of the model's pretrained encoder, if it has one."""

    kind = "text"

    @property
    def text_schema(self) -> TextSchema:
        return self

    @property
    def parser(self) -> Parser:
        """The parser that training had."""
        if self.loaded_parser is None:
            self.loaded_parser = parser_from_spec(self.spec)
        return self.loaded_parser

    @property
    def fields(self) -> list[str]:
        """The names of the arrays that the model takes."""
        return [*self._of_graph, *(["pieces", "piece_words"] if self.subwords else [])]

    @property
    def _of_graph(self) -> list[str]:
        if self.graph is None:
            return ["words"]
        return ["words", "edges", "relations"] if self.uses_relations else ["words", "edges"]

    def examples(self, inputs: str | Iterable[str]) -> tuple[list[str], bool]:
        return as_texts(inputs), isinstance(inputs, str)

    def read(self, examples: Iterable[str]) -> list[TextGraph]:
        graphs = to_graphs(examples, self.parser, self.graph, self.num_neighbors)
        if self.spec.language == "en":
            warn_of_other_scripts([graph.text for graph in graphs])
        return graphs

    def to_arrays(self, graphs: Sequence[TextGraph]) -> list[Arrays]:
        """Each text's `fields`, ready to be padded."""
        arrays = [
            {
                name: graph.edges if name == "edges" else np.array(getattr(graph, name), object)
                for name in self._of_graph
            }
            for graph in graphs
        ]
        return self._with_pieces(arrays, graphs)

    def _with_pieces(self, arrays: list[Arrays], graphs: Sequence[TextGraph]) -> list[Arrays]:
        if self.subwords is None:
            return arrays
        return [own | more for own, more in zip(arrays, self.subwords.split(graphs), strict=True)]

    def batches(self, graphs: Sequence[TextGraph]) -> Batches:
        """Texts of similar length as the padded arrays that the encoder takes."""
        return self.batches_of(self.to_arrays(graphs))

    def batches_of(self, arrays: Sequence[Arrays]) -> Batches:
        """Padded batches of texts of similar length, from the arrays that `to_arrays` gave."""
        for rows in self.buckets(list(map(length_of, arrays))):
            yield rows, pad([arrays[row] for row in rows])

    def buckets(self, lengths: Sequence[int]) -> list[np.ndarray]:
        """The positions of each batch's examples. A batch is explained in one call."""
        most = _PIECES_AT_ONCE if self.subwords else MAX_POSITIONS
        return length_buckets(lengths, BATCH_SIZE, None, most)

    def requests(self, read: Sequence[TextGraph], batch_size: int) -> Batches:
        for rows in length_buckets(list(map(len, read)), batch_size):
            yield rows, self.request([read[row] for row in rows])

    def request(self, graphs: Sequence[TextGraph]) -> Arrays:
        """These texts as one request to an export."""
        arrays = self._with_pieces(list(map(self._request, graphs)), graphs)
        counted = {"length": "words"} | ({"num_pieces": "pieces"} if self.subwords else {})
        return pad(arrays) | {
            name: np.array([len(one[field]) for one in arrays], np.int32)
            for name, field in counted.items()
        }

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
        """The config without the vocabulary, because an export looks words up by itself."""
        reader = {
            "parser": asdict(self.spec),
            "graph": self.graph,
            "num_neighbors": self.num_neighbors,
        }
        subwords = {"subwords": self.subwords.as_saved} if self.subwords else {}
        return {"reader": reader, "uses_relations": self.uses_relations} | subwords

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
            subwords=Subwords.from_saved(config["subwords"]) if "subwords" in config else None,
        )
