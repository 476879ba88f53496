"""What an export tells a client about its model."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from kerasgx.kinds import part
from kerasgx.schema import Schema
from kerasgx.serving.errors import ServingError
from kerasgx.tasks import Task, task_from_config
from kerasgx.tasks.calibration import Rule

PROTOCOL = 2
OWN_MODEL = "keras"
"""The kind of a model that is not from the zoo."""
EXPORT_ID, ERROR = "export_id", "error"
"""The outputs that tell which version answered, and why a row got no answer."""
ID_ONLY = -1
"""The `row` for which `describe` leaves out the description, which may have megabytes."""
OF_FEATURES = "_of_features"
"""The suffix of a signature that takes a `Graph`'s features in the place of a file's columns."""


def served_name(base: Path) -> str:
    """The name under which an export's README serves the versions below this folder."""
    return re.sub("[^A-Za-z0-9_-]", "", base.resolve().name) or "model"


@dataclass(frozen=True)
class Description:
    """How a served model reads, what it predicts, and how it decides."""

    schema: Schema
    task: Task
    rule: Rule

    def as_json(self) -> dict[str, Any]:
        """The description as plain values, which `from_json` reads."""
        return {
            "kind": self.schema.kind,
            self.task.names_as: list(self.task.names),
            "schema": self.schema.describe(),
            "task": self.task.get_config(),
            "rule": {name: values.tolist() for name, values in self.rule.items()},
        }

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> Description:
        """Reads a description in the current protocol or in protocol 1."""
        if values["protocol"] > PROTOCOL:
            raise ServingError("This model was exported by a newer kerasgx. Upgrade kerasgx.")
        if values["kind"] == OWN_MODEL:
            raise ServingError(
                "The client is for the models of `gx.models`. Call this one directly."
            )
        values = _upgraded(values) if values["protocol"] == 1 else values
        task = task_from_config(values["task"])
        rule = {name: np.array(entry, np.float32) for name, entry in values["rule"].items()}
        schema = part(values["kind"], "schema").from_config(values["schema"])
        return cls(schema, task, task.default_rule() | rule)


def _upgraded(old: dict[str, Any]) -> dict[str, Any]:
    """Converts from protocol 1, which has only classifiers and no key of its own for the schema."""
    graph = old.get("graph", {})
    schema = old | graph | {"uses_relations": "dependencies" in old["inputs"]}
    schema["scaling"] = {"num_features": graph.get("num_features")}
    task = {"name": "classification", "names": old["class_names"]}
    return {"kind": old["kind"], "schema": schema, "task": task, "rule": {}}
