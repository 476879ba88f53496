"""Rules that turn a parsed text into a graph with one node a token."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from kerasgx.text.parser import ParsedText, Parser, get_parser

if TYPE_CHECKING:
    import networkx as nx
    from distributed import Client
    from spacy.language import Language

RULES = ("dependency", "similarity", "static", None)
REVERSED, BEFORE, SIMILAR = "~", "{} before", "similar"
_SIMILARITY_ROWS = 256

Links = tuple[np.ndarray, np.ndarray, list[str]]


@dataclass(frozen=True, eq=False)
class TextGraph(ParsedText):
    """A parsed text with edges between its tokens.

    Example:
        >>> gx.text.to_graphs(["a b"], "en", "static")[0].links()
        [(0, 1, '1 before')]
    """

    edges: np.ndarray
    """`(E, 2)` rows of (source, target)."""
    relations: tuple[str, ...]
    """One label an edge: `nsubj` from head to dependent and `~nsubj` back, for instance."""

    @classmethod
    def unlinked(cls, text: str, spans: list[tuple[int, int]]) -> TextGraph:
        """Makes a graph with no edges, from tokens that were found some other way."""
        words, roots = tuple(text[start:end] for start, end in spans), np.arange(len(spans))
        edges, positions = np.zeros((0, 2), np.int32), np.array(spans, np.int32).reshape(-1, 2)
        return cls(text, positions, words, roots, ("",) * len(spans), edges, ())

    def adjacency(self) -> np.ndarray:
        """`(N, N)`; row i marks the tokens that token i attends to."""
        matrix = np.zeros((len(self), len(self)), bool)
        matrix[self.edges[:, 1], self.edges[:, 0]] = True
        return matrix

    def links(self) -> list[tuple[int, int, str]]:
        """Each edge's source, target and relation, without the reversed copies of dependencies."""
        return [link for link in self._labelled_edges() if not link[2].startswith(REVERSED)]

    def to_networkx(self) -> nx.DiGraph:
        """Nodes are positions, with `token`, `start`, `end` and `head`; edges have `relation`."""
        import networkx as nx

        graph = nx.DiGraph(text=self.text)
        for position, (start, end) in enumerate(self.spans.tolist()):
            head = int(self.heads[position])
            graph.add_node(position, token=self.text[start:end], start=start, end=end, head=head)
        graph.add_weighted_edges_from(self._labelled_edges(), weight="relation")
        return graph

    def _labelled_edges(self) -> list[tuple[int, int, str]]:
        return list(zip(*self.edges.T.tolist(), self.relations, strict=True))


def to_graphs(
    texts: Iterable[str],
    language: str | Language | Parser,
    graph: str | None = "dependency",
    num_neighbors: int = 3,
    client: Client | None = None,
) -> list[TextGraph]:
    """Parses texts and links their tokens.

    Args:
        texts: Raw strings.
        language: `"ja"`, `"en"`, a spaCy `Language`, or a parser from `get_parser`.
        graph: `"dependency"` links heads and dependents, both ways. With `"similarity"` a token
            attends to the tokens nearest to it by word vector, and with `"static"` to those just
            before it. None gives no edges.
        num_neighbors: How many, for those two rules.
        client: A Dask client, whose workers do the parsing.

    Returns:
        One graph for each text.

    Raises:
        ValueError: If a text is too long, or the pipeline lacks what the rule needs.

    Example:
        >>> gx.text.to_graphs(["猫を見た"], "ja")[0].heads.tolist()
        [2, 0, 2, 2]
    """
    if graph not in RULES:
        raise ValueError(f"`graph` must be one of {list(RULES)}. Received: graph={graph!r}")
    if num_neighbors < 1:
        raise ValueError(f"`num_neighbors` must be at least 1. Received: {num_neighbors=}")
    parser = get_parser(language, syntax=graph == "dependency")
    if graph == "dependency" and not parser.finds_heads:
        raise ValueError(
            "Dependency graphs need a spaCy pipeline with a parser. "
            f"Received: one with the components {parser.nlp.pipe_names}"
        )
    if graph == "similarity" and not parser.vectors:
        raise ValueError(
            "Similarity graphs need a spaCy pipeline with word vectors, such as en_core_web_md."
        )

    def link(parsed: ParsedText) -> TextGraph:
        if graph == "dependency":
            sources, targets, relations = _dependency_links(parsed)
        elif graph == "similarity":
            sources, targets, relations = _similar_links(
                parser.vectors(parsed.words), num_neighbors
            )
        else:
            count = num_neighbors if graph == "static" else 0
            sources, targets, relations = _preceding_links(len(parsed), count)
        edges = np.stack([sources, targets], axis=1).astype(np.int32)
        return TextGraph(**vars(parsed), edges=edges, relations=tuple(relations))

    return [link(parsed) for parsed in parser.parse(texts, client)]


def _dependency_links(parsed: ParsedText) -> Links:
    dependents = np.flatnonzero(parsed.heads != np.arange(len(parsed)))
    heads = parsed.heads[dependents]
    labels = [parsed.dependencies[position] for position in dependents.tolist()]
    return (
        np.concatenate([heads, dependents]),
        np.concatenate([dependents, heads]),
        labels + [REVERSED + label for label in labels],
    )


def _preceding_links(length: int, count: int) -> Links:
    distances = np.arange(1, min(count, length) + 1)
    targets, columns = np.nonzero(np.arange(length)[:, None] >= distances)
    return targets - distances[columns], targets, [BEFORE.format(d) for d in distances[columns]]


def _similar_links(vectors: np.ndarray, count: int) -> Links:
    """Links each token to the `count` nearest by cosine, and of equally near ones the earliest.

    A token without a vector has no edges.
    """
    known = np.flatnonzero(vectors.any(axis=1))
    count = max(0, min(count, len(known) - 1))
    # Comparing distinct vectors only makes ties exact, and long texts cheap.
    distinct, kinds = np.unique(vectors[known], axis=0, return_inverse=True)
    distinct /= np.linalg.norm(distinct, axis=1, keepdims=True)
    nearest = np.empty((len(distinct), min(count + 1, len(known))), np.int64)
    for start in range(0, len(distinct), _SIMILARITY_ROWS):
        rows = slice(start, start + _SIMILARITY_ROWS)
        cosines = (distinct[rows] @ distinct.T)[:, kinds]
        nearest[rows] = np.argsort(-cosines, axis=1, kind="stable")[:, : count + 1]
    candidates = nearest[kinds]
    others = candidates != np.arange(len(known))[:, None]
    sources = candidates[others & (others.cumsum(axis=1) <= count)]
    return known[sources], np.repeat(known, count), [SIMILAR] * len(sources)
