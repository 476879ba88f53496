"""The tokens of spaCy's Japanese tokenizer, without the tags and readings that take its time."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import Any

from kerasgx.text.pieces import in_groups

_GROUP_CHARACTERS = 20_000

Token = tuple[int, int, str]
"""(start, end, normalised form)."""


def is_plain_japanese(nlp: Any) -> bool:
    """Whether the pipeline is spaCy's Japanese tokenizer and nothing else."""
    from spacy.lang.ja import JapaneseTokenizer

    return type(nlp.tokenizer) is JapaneseTokenizer and not nlp.pipe_names


def tokenize(nlp: Any, pieces: list[tuple[int, str]]) -> Iterator[list[Token]]:
    """The tokens of each (offset, text). No text may start or end with white space."""
    split = nlp.tokenizer.tokenizer.tokenize
    if sum(len(text) for _, text in pieces) < _GROUP_CHARACTERS:
        yield from (_tokens(split(text), text, offset) for offset, text in pieces)
        return
    # Sudachi lets go of the GIL, so it can work on the next texts while Python reads its results.
    with ThreadPoolExecutor(1) as pool:
        waiting: deque[Future[Any]] = deque()
        groups = in_groups(pieces, _GROUP_CHARACTERS)
        offsets = iter(pieces)
        while True:
            for group in islice(groups, 3 - len(waiting)):
                waiting.append(pool.submit(lambda texts: list(map(split, texts)), group))
            if not waiting:
                return
            for morphemes, (offset, text) in zip(waiting.popleft().result(), offsets, strict=False):
                yield _tokens(morphemes, text, offset)


def _tokens(morphemes: Iterable[Any], text: str, offset: int) -> list[Token]:
    """As in spaCy, a run of white space is one token, less a lone space that follows a word."""
    tokens: list[Token] = []
    start, word_end, follows_word = offset, offset, False
    for morpheme in morphemes:
        surface = morpheme.surface()
        end = start + len(surface)
        if surface.strip():
            if word_end < start:
                tokens.append((word_end, start, text[word_end - offset : start - offset]))
            tokens.append((start, end, morpheme.normalized_form()))
            word_end, follows_word = end, True
        elif surface and follows_word:
            word_end, follows_word = word_end + (surface == " "), False
        start = end
    return tokens
