"""The files beside an exported model: warm-up requests, samples, and how to serve it."""

import json
import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2
import tensorflow as tf

from kerasgx.schema import Arrays, Schema
from kerasgx.serving.description import served_name
from kerasgx.serving.instances import instances_for
from kerasgx.serving.plans import Plan
from kerasgx.serving.protos import prediction_log
from kerasgx.serving.signatures.guards import Input, shape_in_words

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("kerasgx.serving"),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)


def write_companions(
    folder: Path, base: Path, plan: Plan, samples: Mapping[str, Arrays], schema: Schema | None
) -> None:
    """Writes the files that do not name the version. `samples` has a request for each signature."""
    name, extra = served_name(base), folder / "assets.extra"
    extra.mkdir()
    (extra / "kerasgx.json").write_text(plan.description, "utf-8")
    with tf.io.TFRecordWriter(str(extra / "tf_serving_warmup_requests")) as records:
        for signature, request in samples.items():
            records.write(prediction_log(name, signature, request))

    columns = {key: array.tolist() for key, array in samples["serving_default"].items()}
    if plan.max_batch_size is None:
        _write_json(folder / "sample_request.json", {"inputs": columns})
    else:
        rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        _write_json(folder / "sample_request.json", {"instances": rows})
        _render(folder, "batching.config", batch_size=plan.max_batch_size, is_padded=plan.is_padded)
    if schema is not None:
        _write_json(
            folder / "sample_instances.json", {"instances": [instances_for(schema).sample()]}
        )
        _render(folder, "compose.yaml", name=name, spacy_model=_spacy_model(schema))


def write_readme(
    folder: Path,
    published: Path,
    plan: Plan,
    outputs: Mapping[str, list[str]],
    schema: Schema | None,
) -> None:
    """Writes an export's README.txt.

    Args:
        published: Where the folder will be once it has its version's number.
        outputs: The names of each signature's outputs.
    """
    name, told, signatures = served_name(published.parent), dict[str, Input](), []
    for title, signature in plan.signatures.items():
        again = [key for key, one in signature.inputs.items() if told.get(key) == one]
        lines = [f"{', '.join(again)}: as above."] if again else []
        for key, one in signature.inputs.items():
            if key not in again:
                kind = f"{tf.as_dtype(one.dtype).name} {shape_in_words(one.shape)}"
                lines.append(f"{key}, {kind}: {one.meaning}")
        told |= signature.inputs
        signatures.append((title, lines, outputs[title]))
    _render(
        folder,
        "README.txt",
        name=name,
        version=published.name,
        volume=shlex.quote(f"{published.parent.resolve()}:/models/{name}:ro"),
        raw=schema and instances_for(schema).plural,
        batch_size=plan.max_batch_size,
        signatures=signatures,
    )


def _spacy_model(schema: Schema) -> str | None:
    """The spaCy model that the gateway must download because kerasgx does not install it."""
    spec = schema.text_schema and schema.text_schema.spec
    is_from_spacy = spec and re.fullmatch(r"[a-z]+_core_[a-z_]+", spec.package or "")
    return spec.package if spec and is_from_spacy else None


def _render(folder: Path, file: str, **values: Any) -> None:
    (folder / file).write_text(_templates.get_template(file).render(values), "utf-8")


def _write_json(path: Path, value: Any) -> None:
    path.write_text(json.dumps(value, ensure_ascii=False) + "\n", "utf-8")
