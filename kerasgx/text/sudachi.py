"""The tokens of spaCy's Japanese tokenizer, without the tags and readings that take its time."""

import os
from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from queue import SimpleQueue
from typing import Any

from kerasgx.text.pieces import Piece, in_groups
from kerasgx.threads import map_ahead

_GROUP_CHARACTERS = 10_000
# Reading Sudachi's results needs the GIL, and keeps up with about four threads.
_THREADS = min(4, os.cpu_count() or 1)

Token = tuple[int, int, str]
"""A token's start and end in its text, and its normalised form."""


def is_plain_japanese(nlp: Any) -> bool:
    """Whether the pipeline is spaCy's Japanese tokenizer and nothing else."""
    from spacy.lang.ja import JapaneseTokenizer

    return type(nlp.tokenizer) is JapaneseTokenizer and not nlp.pipe_names


class Sudachi:
    """Runs the tokenizer of a plain Japanese pipeline.

    Args:
        copyable: Whether it is as spaCy made it, so that other threads can have one like it.
    """

    def __init__(self, nlp: Any, copyable: bool) -> None:
        self._spacy, self._threads = nlp.tokenizer, _THREADS if copyable else 1

    @cached_property
    def _idle(self) -> SimpleQueue[Any]:
        from spacy.lang.ja import try_sudachi_import

        idle: SimpleQueue[Any] = SimpleQueue()
        idle.put(self._spacy.tokenizer)
        for _ in range(self._threads - 1):
            idle.put(try_sudachi_import(self._spacy.split_mode))
        return idle

    def __call__(self, pieces: list[Piece]) -> Iterator[list[Token]]:
        """The tokens of each (offset, text). No text may start or end with white space."""
        groups = list(in_groups(pieces, _GROUP_CHARACTERS))
        if len(groups) > 1:
            return self._on_threads(groups)
        return (_tokens(self._spacy.tokenizer, *piece) for piece in pieces)

    def _on_threads(self, groups: list[list[Piece]]) -> Iterator[list[Token]]:
        """Tokenizes the groups on several threads, which pays because Sudachi releases the GIL."""
        idle = self._idle

        def split(pieces: list[Piece]) -> list[list[Token]]:
            tokenizer = idle.get()
            try:
                return [_tokens(tokenizer, *piece) for piece in pieces]
            finally:
                idle.put(tokenizer)

        return chain.from_iterable(map_ahead(split, groups, self._threads))


def _tokens(tokenizer: Any, offset: int, text: str) -> list[Token]:
    """The tokens of one piece of a text.

    As in spaCy, a run of white space is one token, less a lone space that follows a word.
    """
    tokens: list[Token] = []
    start, word_end, follows_word = offset, offset, False
    for morpheme in tokenizer.tokenize(text):
        surface = morpheme.surface()
        end = start + len(surface)
        if surface.strip():
            if word_end < start:
                tokens.append((word_end, start, text[word_end - offset : start - offset]))
            tokens.append((start, end, morpheme.normalized_form()))
            word_end, follows_word = end, True
        elif surface and follows_word:
            if surface == " ":
                word_end += 1
            follows_word = False
        start = end
    return tokens
