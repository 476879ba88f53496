"""Raw JSON instances as a schema's examples. Nothing here imports TensorFlow."""

from kerasgx.graphs import Graph
from kerasgx.schema import Schema
from kerasgx.serving.instances.base import FieldError, Instance, Instances
from kerasgx.serving.instances.graphs import GraphInstances, LinkInstances, NodeInstances
from kerasgx.serving.instances.rows import RowInstances, TextInstances

__all__ = ["FieldError", "Instance", "Instances", "instances_for"]

_BY_KIND: dict[str, type[Instances]] = {
    "text": TextInstances,
    "table": RowInstances,
    "text-table": RowInstances,
    "graph": GraphInstances,
    "node": NodeInstances,
    "link": LinkInstances,
}


def instances_for(schema: Schema, max_values: int = 2**24, graph: Graph | None = None) -> Instances:
    """The reader for this kind of input. For links, `graph` serves instances that bring none."""
    return _BY_KIND[schema.kind](schema, max_values, graph)
