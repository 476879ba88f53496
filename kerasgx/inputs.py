"""Every kind of input that a model of the zoo can read. Nothing here imports TensorFlow."""

from collections.abc import Iterable

from kerasgx.graphs.examples import Graphs
from kerasgx.graphs.link_schema import LinkSchema
from kerasgx.graphs.links import Pairs
from kerasgx.graphs.schema import GraphSchema, NodeSchema
from kerasgx.schema import Schema
from kerasgx.tables.rows import Table
from kerasgx.tables.schema import TableSchema
from kerasgx.text.schema import TextSchema
from kerasgx.text_tables import TextTableSchema

type Inputs = str | Iterable[str] | Table | Graphs | Pairs
"""One text or several, a table or one row, or one graph or several."""

SCHEMAS: dict[str, type[Schema]] = {
    schema.kind: schema
    for schema in (TextSchema, TableSchema, TextTableSchema, GraphSchema, NodeSchema, LinkSchema)
}
