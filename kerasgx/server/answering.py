"""The two requests, and the work that answers a batch of either."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any

import numpy as np
import pydantic
from pydantic import Field

from kerasgx.attribution.integral import FIRST_STEPS
from kerasgx.attribution.results.explanation import Explanation, in_full, paired_with_targets
from kerasgx.runs.inputs.label_cells import by_spelling
from kerasgx.server.lanes import Job, OptionError
from kerasgx.server.sources import Source
from kerasgx.serving.instances import Instance
from kerasgx.serving.instances.base import Fields
from kerasgx.serving.versions import Version

MAX_PREDICTED, MAX_EXPLAINED = 1_000, 100


class Predict(pydantic.BaseModel, extra="forbid", strict=True):
    """The body of `POST /predict`."""

    instances: list[Any] = Field(max_length=MAX_PREDICTED)
    threshold: float | dict[str, float] | None = Field(
        None, description="The probability from which a class or label is chosen, or one by name."
    )


class Explain(pydantic.BaseModel, extra="forbid", strict=True):
    """The body of `POST /explain`."""

    instances: list[Any] = Field(max_length=MAX_EXPLAINED)
    target: str | int | float | bool | None = Field(
        None, description="The class, label or target. By default all that is predicted."
    )
    max_steps: int | None = Field(
        None,
        ge=FIRST_STEPS,
        description="The most integration steps. By default the model's limit.",
    )
    html: bool = Field(False, description="Whether each explanation also comes as HTML.")


@contextmanager
def _option(name: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise OptionError(f".{name}", str(error)) from error


@contextmanager
def _forgetting(version: Version) -> Iterator[None]:
    """Clears the parser's cache afterwards, which would otherwise fill up with callers' texts."""
    try:
        yield
    finally:
        version.schema.forget()


def _with_notes(answer: Fields, instance: Instance) -> Fields:
    return answer | {"notes": instance.notes} if instance.notes else answer


def _by_job(jobs: Sequence[Job], items: Sequence[Any]) -> list[list[Any]]:
    remaining = iter(items)
    return [list(islice(remaining, len(job.instances))) for job in jobs]


def predict(source: Source, jobs: Sequence[Job]) -> list[list[Fields]]:
    """Gives each instance of each job the fields that `kerasgx predict` writes."""
    served = source.served

    def work(version: Version) -> list[list[Fields]]:
        reader, answers = served.reader(version), []
        with _forgetting(version):
            instances = reader.read([*chain(*(job.instances for job in jobs))], to_explain=False)
            pairs = list(zip(instances, reader.predict(version, instances), strict=True))
        for job, mine in zip(jobs, _by_job(jobs, pairs), strict=True):
            threshold = job.request.threshold
            with _option("threshold"):
                if isinstance(threshold, Mapping):
                    threshold = by_spelling(threshold, version.task)
                predictions = np.concatenate([rows for _, rows in mine])
                columns = version.task.fields(predictions, version.rule, threshold)
            rows = (dict(zip(columns, x, strict=True)) for x in zip(*columns.values(), strict=True))
            answers.append(
                [_with_notes(reader.answer(one, [*islice(rows, len(x))]), one) for one, x in mine]
            )
        return answers

    return served.latest.do(work)


def _target_and_steps(version: Version, request: Explain) -> tuple[Any, int]:
    most, name = version.limits["max_steps"], None
    if (request.max_steps or 0) > most:
        raise OptionError(".max_steps", f"This model takes at most {most}.")
    if request.target is not None:
        with _option("target"):
            [name] = by_spelling({str(request.target): None}, version.task)
    return name, request.max_steps or most


def explain(source: Source, jobs: Sequence[Job]) -> list[list[Fields]]:
    """Gives each instance of each job the fields that `kerasgx explain --json` writes."""
    served, requests = source.served, [job.request for job in jobs for _ in job.instances]

    def work(version: Version) -> list[list[Fields]]:
        names, steps = zip(*(_target_and_steps(version, one) for one in requests), strict=True)
        with _forgetting(version):
            values = [*chain(*(job.instances for job in jobs))]
            instances = served.reader(version).read(values, to_explain=True)
            read = version.schema.read([one.example for one in instances])

        def explained(positions: list[int], targets: list[Any]) -> list[Explanation]:
            some = [read[position] for position in positions]
            _, indices, _ = paired_with_targets(some, False, targets, version.task)
            return version.explain(some, indices, [steps[position] for position in positions])

        answers = []
        accounts = in_full(explained, names, version.rule)
        for instance, request, account in zip(instances, requests, accounts, strict=True):
            first, *others = (
                why.to_dict() | ({"html": str(why.to_html())} if request.html else {})
                for why in account
            )
            answers.append(_with_notes(first | ({"others": others} if others else {}), instance))
        return _by_job(jobs, answers)

    return served.latest.do(work)
