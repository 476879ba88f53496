"""Parsing with spaCy or GiNZA, and graphs of tokens. Nothing here imports TensorFlow."""

from kerasgx.text.graphs import TextGraph, to_graphs
from kerasgx.text.parser import ParsedText, Parser, get_parser

__all__ = ["ParsedText", "Parser", "TextGraph", "get_parser", "to_graphs"]
