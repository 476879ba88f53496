"""Texts in, padded arrays of words and edges out: all that happens outside a model's own graph."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from kerasgx.graphs.padding import Batch, length_buckets, pad
from kerasgx.text.graphs import TextGraph, to_graphs
from kerasgx.text.parser import Parser, parser_from_spec
from kerasgx.text.pipelines import PipelineSpec


class TextReader:
    """A parser and a graph rule. The parser is loaded when it is first needed."""

    def __init__(self, parser: dict[str, Any], graph: str | None, num_neighbors: int) -> None:
        self.spec = PipelineSpec.from_config(parser)
        self.graph = graph
        self.num_neighbors = num_neighbors
        self._parser: Parser | None = None

    @classmethod
    def using(cls, parser: Parser, graph: str | None = None, num_neighbors: int = 1) -> TextReader:
        reader = cls(asdict(parser.spec), graph, num_neighbors)
        reader.parser = parser
        return reader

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

    def get_config(self) -> dict[str, Any]:
        return {
            "parser": asdict(self.spec),
            "graph": self.graph,
            "num_neighbors": self.num_neighbors,
        }


def to_arrays(graph: TextGraph, fields: Collection[str]) -> Batch:
    """Those of `words`, `edges` and `relations` that a model takes."""
    return {
        name: graph.edges if name == "edges" else np.array(getattr(graph, name), object)
        for name in fields
    }


def batches(
    graphs: Sequence[TextGraph], fields: Collection[str], batch_size: int
) -> Iterator[tuple[np.ndarray, Batch]]:
    """Padded batches, each with the positions in `graphs` of its rows."""
    for positions in length_buckets([len(graph) for graph in graphs], batch_size):
        yield positions, pad([to_arrays(graphs[i], fields) for i in positions])
