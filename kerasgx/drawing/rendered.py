"""The base class of drawings that can be saved as files."""

import re
from pathlib import Path
from typing import ClassVar

from kerasgx.files import PathLike, staged

_NOT_XML = re.compile("[\x00-\x1f\x7f\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """`text` with a mark in the place of each character that XML cannot hold."""
    return _NOT_XML.sub("\ufffd", text)


class Rendered:
    """A drawing that can be written in some formats, SVG among them."""

    formats: ClassVar[tuple[str, ...]]

    def _render(self, file_format: str) -> bytes:
        raise NotImplementedError

    def save(self, path: PathLike) -> None:
        """Writes the drawing to a file, in the format that the suffix of `path` names."""
        suffix = Path(path).suffix.lower().removeprefix(".")
        if suffix not in self.formats:
            raise ValueError(f"`path` must end in one of {list(self.formats)}. Received: {path}")
        with staged(path) as draft:
            draft.write_bytes(self._render(suffix))

    def to_bytes(self, file_format: str) -> bytes:
        """The contents of a file in one of its `formats`."""
        return self._render(file_format)

    def to_svg(self) -> str:
        """The `<svg>` element, ready to go into a page."""
        document = self._render("svg").decode()
        return document[document.index("<svg") :]
