"""Rendering a pydot graph with the Graphviz that comes inside pygraphviz."""

import ctypes
import html
import os
import re
import threading
from functools import cache
from pathlib import Path

import pydot
import pygraphviz

from kerasgx.drawing import fonts
from kerasgx.files import PathLike, staged

FONT = f"{fonts.FAMILY},sans-serif"
_FORMATS = ("svg", "png", "pdf", "dot")
_PNG_DPI = 144
_MAX_PNG_INCHES = 80
_NOT_XML = re.compile("[\x00-\x1f\x7f\ud800-\udfff\ufffe\uffff]")
_graphviz_lock = threading.Lock()


def markup(text: str) -> str:
    """`text` for use inside an HTML-like label, where Graphviz shows it as it is."""
    visible = _NOT_XML.sub("\ufffd", text)
    # Graphviz expands \N, \G and the like even in HTML-like labels.
    return html.escape(visible).replace("\\", "\\\\")


class Picture:
    """A drawing that shows inline in Jupyter. `graph` is its `pydot.Dot`, free to change."""

    def __init__(self, graph: pydot.Dot) -> None:
        self.graph = graph

    def save(self, path: PathLike) -> None:
        """Writes SVG, PNG, PDF or DOT, by the suffix of `path`."""
        suffix = Path(path).suffix.lower().removeprefix(".")
        if suffix not in _FORMATS:
            raise ValueError(f"`path` must end in one of {list(_FORMATS)}. Received: {path}")
        with staged(path) as draft:
            draft.write_bytes(self._render(suffix))

    def to_svg(self) -> str:
        """The `<svg>` element, ready to go into a page."""
        document = self._render("svg").decode()
        return document[document.index("<svg") :]

    def _repr_svg_(self) -> str:
        return self.to_svg()

    def _render(self, file_format: str) -> bytes:
        source = self.graph.to_string()
        if file_format == "dot":
            return source.encode()
        with _graphviz_lock:
            _offer_font()
            graph = pygraphviz.AGraph(string=source)
            if file_format == "png":
                graph.graph_attr.update(dpi=_PNG_DPI, size=_MAX_PNG_INCHES)
            return graph.draw(format=file_format, prog="dot")


@cache
def _offer_font() -> None:
    """Adds our font to the fontconfig that Graphviz is linked with, for this process only."""
    graphviz = ctypes.CDLL(pygraphviz._graphviz.__file__)
    # Builds without fontconfig (Windows) use the system's fonts, which cover Japanese.
    if hasattr(graphviz, "FcConfigAppFontAddFile"):
        graphviz.FcConfigAppFontAddFile(None, os.fsencode(fonts.font_file()))
