"""Faults of a whole data set: what gives the label away, and groups with poor answers."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import gamma
from sklearn.feature_extraction.text import CountVectorizer

from kerasgx.models import Model
from kerasgx.tables.columns import as_cells
from kerasgx.tables.giveaways import giveaway_columns
from kerasgx.tasks import Task
from kerasgx.text.parser import get_tokenizer
from kerasgx.training.labelled import Labelled
from kerasgx.wording import Phrase

_SHOWN = 3
_SMALLEST_GROUP, _MOST_TEXTS, _CHARACTERS_READ = 20, 3_000, 1_000
# (the share of a word's texts that have the label, the share of the label's texts with the word).
_TELLING = ((0.98, 0.3), (0.92, 0.6))
_FEW_CLASSES, _TELLING_AMONG_MANY = 10, ((0.92, 0.9),)
_MUCH_WORSE, _LEAST_GAP, _BY_LUCK = 1.75, 0.05, 0.01
_MOST_CATEGORIES, _MOSTLY_NUMBERS = 10, 0.95


def _inputs(examples: Labelled, rows: np.ndarray) -> Any:
    """The texts or the table of these rows, or None for other kinds of input."""
    is_plain = hasattr(examples.feed, "columns") or hasattr(examples.feed, "signals")
    return examples.feed.asking(rows)["inputs"] if is_plain else None


def giveaways(model: Model, examples: Labelled) -> list[Phrase]:
    """The columns and words that tell the label by themselves."""
    schema: Any = model.schema
    rng, task, found = np.random.default_rng(0), model.task, list[Phrase]()
    some = examples.select(np.sort(rng.permutation(len(examples))[:_MOST_TEXTS]))
    inputs = _inputs(some, some.rows)
    if isinstance(inputs, pd.DataFrame):
        found += [
            t"Column “{name}” alone gives the label away. If it is not known before the label is, "
            t"leave it out, or the test flatters the model."
            for name in giveaway_columns(schema.typed(inputs, None), task, some.targets)
        ]
        columns = [as_cells(inputs[name]).tolist() for name in schema.texts]
        return found + [x for texts in columns for x in _words(texts, schema.of_texts, task, some)]
    return [] if inputs is None else _words(inputs, schema, task, some)


def _words(texts: Sequence[str], schema: Any, task: Task, examples: Labelled) -> list[Phrase]:
    if task.is_quantity:
        return []
    # Only the words are needed, and finding dependencies would take a hundred times as long.
    parser = get_tokenizer(schema.spec.language) if schema.spec.package else schema.parser
    parsed = parser.parse([text[:_CHARACTERS_READ] for text in texts])
    tokens = [{x.lower() for x in one.tokens if x.strip()} or {""} for one in parsed]
    counter = CountVectorizer(analyzer=list)
    has_word, truth = counter.fit_transform(tokens), task.as_matrix(examples.targets)
    counts, words = np.ravel(has_word.sum(axis=0)), counter.get_feature_names_out()
    common = np.flatnonzero(counts >= _SMALLEST_GROUP)
    both = has_word[:, common].T @ truth
    precision, recall = both / counts[common, None], both / np.maximum(truth.sum(axis=0), 1)
    # Among many narrow classes, it is natural that one word nearly names each.
    limits = _TELLING if len(task.names) <= _FEW_CLASSES else _TELLING_AMONG_MANY
    tells = np.any([(precision >= least) & (recall >= share) for least, share in limits], axis=0)
    tells &= 1 - precision <= 0.2 * (1 - truth.mean(axis=0))
    return [
        t"The word “{words[common[word]]}” gives the label away: {precision[word, label]:.0%} of "
        t"the texts that have it are “{task.names[label]}”, and {recall[word, label]:.0%} of those "
        t"have it. Check that new texts will have it too."
        for word, label in sorted(np.argwhere(tells).tolist(), key=lambda at: -recall[*at])[:_SHOWN]
    ]


def weak_groups(
    task: Task, examples: Labelled, misses: np.ndarray, cells: pd.DataFrame | None
) -> list[Phrase]:
    """Groups whose answers are much worse than the others', by more than luck.

    Args:
        cells: A row an example, with the columns to group by. By default the model's own.
    """
    inputs = _inputs(examples, examples.rows)
    table = inputs if cells is None and isinstance(inputs, pd.DataFrame) else cells
    columns: list[tuple[Any, pd.Series]] = [] if table is None else list(table.items())
    if isinstance(inputs, list):
        columns.append((t"the number of characters", pd.Series(map(len, inputs))))
    mean, variance, found, tried = misses.mean(), misses.var(), [], 0
    for name, values in columns if variance else ():
        own = []
        for group, mask in _groups(name, values):
            if min(count := int(mask.sum()), len(mask) - count) < _SMALLEST_GROUP:
                continue
            tried, inside, outside = tried + 1, misses[mask].mean(), misses[~mask].mean()
            # Mistakes are skewed, and a normal curve would take three in twenty for a finding.
            scale = variance / mean
            luck = gamma.sf(inside * count - scale / 2, count * mean / scale, scale=scale)
            if inside >= max(_MUCH_WORSE * outside, outside + _LEAST_GAP):
                theirs, others = task.word_misses(inside), task.word_misses(outside)
                phrase = (
                    t"Where {group} ({count:,} rows), answers are {theirs}; elsewhere {others}."
                )
                own.append((luck, phrase))
        found += sorted(own, key=lambda one: one[0])[:1]
    found.sort(key=lambda one: one[0])
    return [phrase for luck, phrase in found if luck * tried < _BY_LUCK][:_SHOWN]


def _groups(name: Any, values: pd.Series) -> Iterator[tuple[Phrase, np.ndarray]]:
    """Yields a mask for each common category, or for the lowest and the highest numbers."""
    cells = as_cells(values).str.strip()
    codes, distinct = pd.factorize(cells)
    numbers = pd.to_numeric(distinct, errors="coerce").to_numpy(float)[codes]
    is_empty = (cells == "").to_numpy()
    yield t"{name} is missing", is_empty
    are_numbers = np.isfinite(numbers).sum() >= _MOSTLY_NUMBERS * (~is_empty).sum()
    if are_numbers and len(distinct) > _MOST_CATEGORIES:
        for share in (0.1, 0.25):
            low, high = np.nanquantile(numbers, [share, 1 - share], method="nearest")
            yield t"{name} is at most {low:,.10g}", numbers <= low
            yield t"{name} is at least {high:,.10g}", numbers >= high
        return
    for code in np.flatnonzero(np.bincount(codes) >= _SMALLEST_GROUP):
        if distinct[code]:
            yield t"{name} is “{distinct[code]:.40}”", codes == code
