"""The tokens of spaCy's Japanese tokenizer, without the tags and readings that take its time."""

from typing import Any

Token = tuple[int, int, str]
"""(start, end, normalised form)."""


def is_plain_japanese(nlp: Any) -> bool:
    """Whether the pipeline is spaCy's Japanese tokenizer and nothing else."""
    from spacy.lang.ja import JapaneseTokenizer

    return type(nlp.tokenizer) is JapaneseTokenizer and not nlp.pipe_names


def tokenize(nlp: Any, text: str, offset: int) -> list[Token]:
    """The tokens of a text that neither starts nor ends with white space.

    As in spaCy, a run of white space is one token, less a lone space that follows a word.
    """
    tokens: list[Token] = []
    start, word_end, follows_word = offset, offset, False
    for morpheme in nlp.tokenizer.tokenizer.tokenize(text):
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
