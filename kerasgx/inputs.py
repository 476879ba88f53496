"""What a model of the zoo can be given. Nothing here imports TensorFlow."""

from collections.abc import Iterable

from kerasgx.graphs.examples import Graphs
from kerasgx.graphs.links import Pairs
from kerasgx.tables.rows import Table

type Inputs = str | Iterable[str] | Table | Graphs | Pairs
"""One text or several, a table or one row, one graph or several, or pairs of a graph's nodes."""
