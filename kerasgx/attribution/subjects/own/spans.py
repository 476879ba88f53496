"""Finding standardised words again in the text as it was typed."""

import re
from dataclasses import replace
from itertools import accumulate

from kerasgx.text import TextGraph

# Standardising may have taken punctuation from within a word, as from "don't".
_DROPPED = r"(?:[^\w\s]|_)*?"
_TAG = re.compile(r"<[^<>]*>")


def joined(words: list[str]) -> TextGraph:
    """The words with spaces between them."""
    ends = accumulate(len(word) + 1 for word in words)
    spans = [(end - len(word) - 1, end - 1) for end, word in zip(ends, words, strict=True)]
    return TextGraph.unlinked(" ".join(words), spans)


def located(text: str, words: list[str]) -> TextGraph:
    """The words at their places in `text`, or `joined` if standardising changed them too much."""
    # Users often strip HTML, in whose tags a short word must then not be found.
    for searched in (_TAG.sub(lambda tag: " " * len(tag[0]), text), text):
        spans = [(0, 0)]
        for word in words:
            pattern = re.compile(_DROPPED.join(map(re.escape, word)), re.IGNORECASE)
            if (found := pattern.search(searched, spans[-1][1])) is None:
                break
            spans.append(found.span())
        else:
            return replace(TextGraph.unlinked(text, spans[1:]), words=tuple(words))
    return joined(words)
