"""A table's columns as the inputs of a signature."""

from collections.abc import Sequence

import tensorflow as tf

from kerasgx.serving.signatures.guards import Input, Request
from kerasgx.tables.columns import CategoryColumn, Column, NumberColumn
from kerasgx.tables.numbers import PERCENT

_CATEGORIES_SHOWN = 5


def column_input(column: Column, shape: tuple[None, ...], whose: str = "Column") -> Input:
    """The input that carries a column: strings for a category, and numbers for any other kind."""
    if isinstance(column, CategoryColumn):
        some = ", ".join(map(repr, column.categories[:_CATEGORIES_SHOWN]))
        how = f'a category, such as {some}; "" if missing' if some else "a category"
        return Input(shape, "string", f"{whose} {column.name!r}: {how}.")
    how = {"date": "seconds since 1970 on the date's own clock", "time": "seconds"}.get(
        column.kind, ""
    )
    if isinstance(column, NumberColumn):
        unit = column.notation.unit
        how = "a number" + (", with 5% as 0.05" if unit == PERCENT else unit and f" in {unit}")
    return Input(shape, "float64", f"{whose} {column.name!r}: {how}; NaN if missing.")


def joined(columns: Sequence[tf.Tensor], count: tf.Tensor) -> Request:
    """Columns of `count` values as the arrays of a schema: `numbers` and `categories`."""
    arrays = {}
    for kind, dtype in (("numbers", "float64"), ("categories", "string")):
        matching = [values for values in columns if values.dtype == dtype]
        arrays[kind] = tf.stack(matching, axis=1) if matching else tf.zeros((count, 0), dtype)
    return arrays
