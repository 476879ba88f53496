"""A user's files, read and split for training. Mistakes show before TensorFlow is loaded."""

from collections.abc import Sequence

from kerasgx.runs.inputs import user_files
from kerasgx.runs.inputs.reading import Examples, Files, Prepared, Reading
from kerasgx.tables.giveaways import giveaways
from kerasgx.tables.kinds import TEXT
from kerasgx.tables.rows import row_keys
from kerasgx.text.schema import text_keys


def prepare_texts(files: Files, text: str) -> Prepared:
    """One text a row, in the column `text`."""
    reading, test = Reading(files, [text]), None
    [column] = reading.others
    reading.sheet.require_values([column])
    rows = user_files.text_rows(reading.sheet, reading.rows, column, keep_empty=False)
    known = Examples.of(reading.sheet, rows[column], reading.find_labels(rows))
    if files.test:
        sheet, rows, labels = reading.test_rows([column])
        test = Examples.of(sheet, user_files.text_rows(sheet, rows, column, False)[column], labels)
    task, train, test = reading.split(known, test, text_keys)
    pairs = [(part.inputs.tolist(), part.labels.tolist()) for part in (train, test)]
    return reading.prepared(
        task, pairs[0], pairs[1], {"text": text}, test.sheet, lines=train.labels.index
    )


def prepare_table(files: Files, ignore: Sequence[str] = (), text: Sequence[str] = ()) -> Prepared:
    """Every column is learned from, except labels, ids, `ignore`, and free text not in `text`."""
    reading, test = Reading(files, [*text, *ignore]), None
    texts = reading.others[: len(text)]
    reading.sheet.require_values(texts)
    reading.rows = user_files.short_rows(reading.sheet, reading.rows, texts)
    labels = reading.find_labels(reading.rows)
    schema, table = reading.find_schema(reading.rows.loc[labels.index])
    columns, table = list(table), table.join(reading.rows[texts])
    if unread := [
        name for name, kind in schema.left_out.items() if kind == TEXT and name not in files.types
    ]:
        reading.remarks.append(t"To learn from the words of {unread[0]!r}, pass it to --text.")
    # The cells of a large file take more memory than all the rest.
    del reading.rows
    if table.columns.empty:
        why = f": {schema.why_nothing()}" if schema.left_out else ""
        raise ValueError(
            f"{reading.sheet.name} has no column to learn from besides {reading.targets[0]!r}{why}."
            "\nFor texts, use --text or `kerasgx train text`. --type overrules a column's kind."
        )
    known = Examples.of(reading.sheet, table, labels)
    if files.test:
        sheet, rows, labels = reading.test_rows(list(table))
        rows = user_files.short_rows(sheet, rows, texts)
        typed = user_files.typed_rows(sheet, rows, schema).join(rows[texts])
        test = Examples.of(sheet, typed, labels)
    task, train, test = reading.split(known, test, row_keys)
    pairs = [(part.inputs, part.labels.tolist()) for part in (train, test)]
    targets = task.encode(pairs[0][1], len(train.labels))
    reading.remarks += giveaways(train.inputs[columns], task, targets)
    schema = schema.learned(train.inputs)
    more = {"options": {"schema": schema, "text": texts}, "summary": schema.summary(texts)}
    return reading.prepared(
        task, pairs[0], pairs[1], {}, test.sheet, lines=train.labels.index, **more
    )
