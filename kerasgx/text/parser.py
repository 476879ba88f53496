"""Parsing texts into tokens, with their spans and heads."""

from __future__ import annotations

import re
import sys
import threading
import weakref
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import chain, islice
from typing import TYPE_CHECKING

import numpy as np
from cachetools import LRUCache

from kerasgx import cluster, progress
from kerasgx.text import pipelines, sudachi
from kerasgx.text.languages import plain_words
from kerasgx.text.pieces import in_groups, split_into_pieces
from kerasgx.text.pipelines import PipelineSpec
from kerasgx.text.vectors import WordVectors

if TYPE_CHECKING:
    from distributed import Client
    from spacy.language import Language
    from spacy.tokens import Doc

MAX_CHARACTERS = 100_000
_HALF_CHARACTER = re.compile("[\ud800-\udfff]")
_REMEMBERED_TOKENS = 10_000_000
_BATCH_CHARACTERS = 2_000
_PROGRESS_FROM_CHARACTERS = 10_000
_LOCKS: weakref.WeakKeyDictionary[Language, threading.Lock] = weakref.WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class ParsedText:
    """A text and its tokens. Each field but `text` has one entry a token.

    Example:
        >>> [parsed] = gx.text.get_parser("ja", syntax=False).parse(["猫を見た"])
        >>> parsed.tokens, parsed.words[2]
        (['猫', 'を', '見', 'た'], '見る')
    """

    text: str
    spans: np.ndarray
    """(start, end) character positions in `text`."""
    words: tuple[str, ...]
    """Normalised forms, by which vectors and embeddings are looked up."""
    heads: np.ndarray
    """The position of each token's head. A root is its own head."""
    dependencies: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.words)

    @property
    def tokens(self) -> list[str]:
        """The tokens, as they are written in the text."""
        return [self.text[start:end] for start, end in self.spans.tolist()]


def as_texts(texts: Iterable[str]) -> list[str]:
    """`texts` as a checked list. One string counts as one text."""
    if getattr(texts, "ndim", 1) > 1:
        raise ValueError("`texts` must be one column of strings. Received: a table")
    if isinstance(texts, Mapping):
        raise TypeError("`texts` must be a string or a list of them. Received: a dict")
    checked = [texts] if isinstance(texts, str) else list(texts)
    for position, text in enumerate(checked):
        if not isinstance(text, str):
            raise TypeError(f"`texts` must hold strings. Received: {text!r} at position {position}")
        if len(text) > MAX_CHARACTERS:
            raise ValueError(
                f"A text may have at most {MAX_CHARACTERS:,} characters. "
                f"Received: {len(text):,} at position {position}"
            )
        if not text.isascii() and _HALF_CHARACTER.search(text):
            raise ValueError(
                f"The text at position {position} has half a character (a lone surrogate). "
                "Was it cut, or read in the wrong encoding?"
            )
    return checked


class Parser:
    """Runs a spaCy pipeline in batches, and remembers its results. See `get_parser`.

    Example:
        >>> gx.text.get_parser("ja").finds_heads
        True
    """

    def __init__(self, nlp: Language, spec: PipelineSpec) -> None:
        self.nlp = nlp
        self.spec = spec
        self._parsed: LRUCache[str, ParsedText] = LRUCache(
            _REMEMBERED_TOKENS, getsizeof=lambda parsed: len(parsed) + 10
        )
        self._sudachi = sudachi.Sudachi(nlp, copyable=spec.tokenizer_checksum is None)
        # Neither Sudachi nor the cache may be used by two threads at once, and several parsers
        # may have been made from one pipeline.
        self._lock = _LOCKS.setdefault(nlp, threading.Lock())

    @cached_property
    def vectors(self) -> WordVectors:
        """The pipeline's pretrained word vectors, which may be none."""
        return WordVectors(self.nlp.vocab)

    @property
    def finds_heads(self) -> bool:
        """Whether the pipeline parses dependencies."""
        from spacy.pipeline import DependencyParser

        return any(
            isinstance(component, DependencyParser)
            or "token.head" in self.nlp.get_pipe_meta(name).assigns
            for name, component in self.nlp.pipeline
        )

    def parse(self, texts: Iterable[str], client: Client | None = None) -> list[ParsedText]:
        """Parses texts. With a Dask `client`, its workers do those that are not remembered."""
        texts = as_texts(texts)
        with self._lock:
            results = {text: self._parsed.get(text) for text in texts}
            new = [text for text, parsed in results.items() if parsed is None]
            known = {text: parsed for text, parsed in results.items() if parsed is not None}
            # A bare tokenizer is much faster than a pipeline, so its bar needs more text.
            speed = 1 if self.nlp.pipe_names else 50
            slow = sum(map(len, new)) >= speed * _PROGRESS_FROM_CHARACTERS
            if client is None:
                found = progress.collect(self._run(new), "Parsing", len(new), slow)
            else:
                found = list(chain(*cluster.share_out(client, partial(_parse_by, self.spec), new)))
            for parsed in found:
                known[parsed.text] = self._parsed[parsed.text] = parsed
        return [known[text] for text in texts]

    def forget(self) -> None:
        """Drops the remembered results."""
        with self._lock:
            self._parsed.clear()

    def _run(self, texts: list[str]) -> Iterator[ParsedText]:
        if self.spec.is_plain:
            yield from (_unparsed(text, plain_words(text)) for text in texts)
            return
        pieces = [split_into_pieces(text) for text in texts]
        if sudachi.is_plain_japanese(self.nlp):
            tokens = self._sudachi(list(chain(*pieces)))
            for text, its_pieces in zip(texts, pieces, strict=True):
                yield _unparsed(text, list(chain(*islice(tokens, len(its_pieces)))))
            return
        # Batches of a fixed number of characters keep memory flat, however long the texts are.
        batches = in_groups(chain(*pieces), _BATCH_CHARACTERS)
        docs = (doc for batch in batches for doc in self.nlp.pipe([text for _, text in batch]))
        for text, its_pieces in zip(texts, pieces, strict=True):
            yield _join(text, [(offset, next(docs)) for offset, _ in its_pieces])


def _unparsed(text: str, tokens: list[sudachi.Token]) -> ParsedText:
    starts, ends, words = zip(*tokens, strict=True) if tokens else ((), (), ())
    spans, roots = np.array([starts, ends], np.int32).T, np.arange(len(words), dtype=np.int32)
    return ParsedText(text, spans, tuple(map(sys.intern, words)), roots, ("",) * len(words))


def _parse_by(spec: PipelineSpec, texts: list[str]) -> list[ParsedText]:
    parser = parser_from_spec(spec)
    parsed = parser.parse(texts)
    parser.forget()
    return parsed


def _join(text: str, docs: list[tuple[int, Doc]]) -> ParsedText:
    spans: list[tuple[int, int]] = []
    words, heads, dependencies = [], [], []
    for offset, doc in docs:
        if not text.startswith(doc.text, offset):
            raise ValueError(
                f"The tokenizer must keep the text as it is, but gave {doc.text!r:.80}"
            )
        first = len(spans)
        for token in doc:
            spans.append((offset + token.idx, offset + token.idx + len(token)))
            words.append(sys.intern(token.norm_))
            heads.append(first + token.head.i)
            # GiNZA's parser marks phrase heads in the label; a part that we skip strips the mark.
            dependencies.append(sys.intern(token.dep_.removesuffix("_bunsetu")))
    return ParsedText(
        text,
        np.array(spans, np.int32).reshape(-1, 2),
        tuple(words),
        np.array(heads, np.int32),
        tuple(dependencies),
    )


def get_parser(
    language: str | Language | Parser, *, split_mode: str | None = None, syntax: bool = True
) -> Parser:
    """The parser for `"ja"`, `"en"` or a spaCy `Language`, or a tokenizer for another code.

    Parsers for a code are shared within a process, and so is what they have parsed.
    A `Language` is run whole and left unchanged.

    Args:
        language: A parser is returned as it is.
        split_mode: For `"ja"`: Sudachi's unit, from `"A"` (short) to `"C"` (long, the default).
        syntax: False leaves out dependency parsing, which takes most of the time.

    Returns:
        The parser.

    Raises:
        ValueError: If `syntax` is asked of a language that has no installed spaCy model.

    Example:
        >>> gx.text.get_parser("ja") is gx.text.get_parser("ja")
        True
    """
    if isinstance(language, str):
        return parser_from_spec(pipelines.choose(language, split_mode, syntax))
    if split_mode is not None:
        raise ValueError("`split_mode` goes with language='ja'. Set it on your own pipeline.")
    if isinstance(language, Parser):
        return language
    if not hasattr(language, "pipe_names"):
        raise TypeError(
            f"`language` must be a code or a spaCy `Language`. Received: language={language!r}"
        )
    return Parser(language, pipelines.describe(language))


def get_tokenizer(language: str | Language | Parser) -> Parser:
    """A parser that only finds words, and that for a code needs no spaCy model."""
    if isinstance(language, str):
        return parser_from_spec(pipelines.choose(language, None, syntax=False, vectors=False))
    return get_parser(language)


@cache
def parser_from_spec(spec: PipelineSpec) -> Parser:
    return Parser(pipelines.build(spec), spec)
