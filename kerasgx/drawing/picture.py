"""Rendering a pydot graph with the Graphviz that comes inside pygraphviz."""

import ctypes
import html
import os
import threading
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import pydot
import pygraphviz

from kerasgx.drawing import fonts, style
from kerasgx.drawing.rendered import Rendered, printable

FONT = f"{fonts.FAMILY},sans-serif"
_PNG_DPI = 144
_MAX_PNG_INCHES = 80
_graphviz_lock = threading.Lock()


Attributes = dict[str, Any]
EdgeGroup = tuple[Attributes, list[tuple[str, str, Attributes]]]
"""The attributes that some edges share, and each edge's tail, head and further attributes."""


def markup(text: str) -> str:
    """Escapes a text for an HTML-like label, so that Graphviz shows it as it is."""
    # Graphviz expands \N, \G and the like even in HTML-like labels.
    return html.escape(printable(text)).replace("\\", "\\\\")


def key_row(key: Iterable[tuple[str, str]]) -> str:
    return "   ".join(f'<FONT COLOR="{color}">■</FONT> {markup(text)}' for color, text in key)


def note_rows(notes: Iterable[str]) -> list[str]:
    return [f'<FONT POINT-SIZE="10" COLOR="#555555">{markup(note)}</FONT>' for note in notes]


def caption_rows(caption: style.Caption, notes: Iterable[str]) -> list[str]:
    title = f'<FONT POINT-SIZE="17">{markup(caption.title)}</FONT>'
    warning = [] if caption.converged else [f"<B>{markup(caption.warning)}</B>"]
    return [title, key_row(caption.key), *note_rows(notes), *warning]


def new_graph(legend: Iterable[str], **attributes: object) -> pydot.Dot:
    """An empty graph in our font, under these rows of markup."""
    cells = "".join(f"<TR><TD>{row}</TD></TR>" for row in legend)
    label = f'<<FONT POINT-SIZE="12"><TABLE BORDER="0" CELLSPACING="0">{cells}</TABLE></FONT>>'
    graph = pydot.Dot("kerasgx", graph_type="digraph")
    font = {"fontname": f'"{FONT}"'}
    graph.set_graph_defaults(
        labelloc="t", label=label, pad=0.15, tooltip='" "', **font, **attributes
    )
    graph.set_node_defaults(**font)
    graph.set_edge_defaults(fontsize=9, fontcolor='"#555555"', **font)
    return graph


class Picture(Rendered):
    """A drawing that shows inline in Jupyter. `graph` is its `pydot.Dot`, free to change.

    Args:
        edges: More edges, whose names and values need no quoting. pydot takes longer to write
            thousands than Graphviz does to draw them, so it gets them only if `graph` is asked for.
    """

    formats = ("svg", "png", "pdf", "dot")

    def __init__(self, graph: pydot.Dot, edges: Sequence[EdgeGroup] = ()) -> None:
        self._graph, self._edges = graph, edges

    @property
    def graph(self) -> pydot.Dot:
        for shared, edges in self._edges:
            for tail, head, more in edges:
                self._graph.add_edge(pydot.Edge(tail, head, **shared, **more))
        self._edges = ()
        return self._graph

    def _repr_svg_(self) -> str:
        return self.to_svg()

    def _render(self, file_format: str) -> bytes:
        lines = [self._graph.to_string().rstrip().removesuffix("}")]
        for shared, edges in self._edges:
            lines.append(f"edge {_listed(shared)}")
            lines += [f"{tail} -> {head} {_listed(more)}" for tail, head, more in edges]
        # An SVG or DOT file is shown in the fonts of whoever opens it.
        files, note = fonts.coverage("".join(lines) if file_format in ("png", "pdf") else "")
        if note:
            look = 'shape=plaintext,style="",fontsize=10,fontcolor="#b2182b"'
            lines.append(f'font_note [{look},label="{note}"];')
        source = "\n".join([*lines, "}\n"])
        if file_format == "dot":
            return source.encode()
        with _graphviz_lock:
            for file in (fonts.font_file(), fonts.fallback_file(), *files):
                _offer_font(file)
            graph = pygraphviz.AGraph(string=source)
            if file_format == "png":
                graph.graph_attr.update(dpi=_PNG_DPI, size=_MAX_PNG_INCHES)
            return graph.draw(format=file_format, prog="dot")


def _listed(attributes: Attributes) -> str:
    return f"[{','.join(map('='.join, attributes.items()))}];"


@cache
def _offer_font(file: str | os.PathLike[str]) -> None:
    """Adds a font to the fontconfig that Graphviz is linked with, for this process only."""
    graphviz = ctypes.CDLL(pygraphviz._graphviz.__file__)
    # Builds without fontconfig (Windows) use the system's fonts, which cover Japanese.
    if hasattr(graphviz, "FcConfigAppFontAddFile"):
        graphviz.FcConfigAppFontAddFile(None, os.fsencode(file))
