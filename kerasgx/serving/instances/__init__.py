"""Raw JSON instances as a schema's examples. Nothing here imports TensorFlow."""

from kerasgx.graphs import Graph
from kerasgx.kinds import part
from kerasgx.schema import Schema
from kerasgx.serving.instances.base import FieldError, Instance, Instances

__all__ = ["FieldError", "Instance", "Instances", "instances_for"]


def instances_for(schema: Schema, max_values: int = 2**24, graph: Graph | None = None) -> Instances:
    """The reader for this kind of input. For links, `graph` serves instances that bring none."""
    reader: Instances = part(schema.kind, "instances")(schema, max_values, graph)
    return reader
