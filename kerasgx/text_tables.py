"""How a model reads a table some of whose columns are texts. Nothing here imports TensorFlow."""

from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple, Self

import pandas as pd

from kerasgx.graphs.padding import pad
from kerasgx.schema import Arrays, Batches
from kerasgx.tables.columns import as_cells
from kerasgx.tables.rows import Table, as_table, is_one_row
from kerasgx.tables.schema import Row, TableSchema, safe_names
from kerasgx.text import TextGraph
from kerasgx.text.parser import as_texts
from kerasgx.text.schema import TextSchema, length_of

_OF_TEXTS = ("words", "length", "pieces", "piece_words", "num_pieces")


class RowWithTexts(NamedTuple):
    """A row as the model reads it."""

    cells: Row
    """Every cell of the row, with the texts as they were given."""
    texts: dict[str, TextGraph]


def texts_in(table: pd.DataFrame, names: Sequence[str]) -> list[list[str]]:
    """The cells of each of these columns. One that is missing is the empty text."""
    if not len(table):
        return [[] for _ in names]
    if absent := [name for name in names if name not in table]:
        raise ValueError(f"The table lacks the columns {absent}. It has: {list(table.columns)}")
    columns = []
    for name in names:
        try:
            columns.append(as_texts(as_cells(table[name])))
        except ValueError as error:
            raise ValueError(f"Column {name!r}: {error}") from None
    return columns


class TextTableSchema(TableSchema):
    """A table's schema, the names of its `texts`, and the schema by which those are read."""

    kind = "text-table"

    def __init__(self, table: TableSchema, texts: Sequence[str], of_texts: TextSchema) -> None:
        super().__init__(table.columns, table.left_out)
        self.texts, self.of_texts = tuple(texts), of_texts

    @property
    def text_schema(self) -> TextSchema:
        return self.of_texts

    @property
    def input_names(self) -> list[str]:
        return safe_names([column.name for column in self.columns], "column", _OF_TEXTS)

    def examples(self, inputs: Table) -> tuple[list[Row], bool]:
        table = self.table_of(inputs)
        rows = super().examples(table)[0] or [{} for _ in range(len(table))]
        for name, texts in zip(self.texts, texts_in(table, self.texts), strict=True):
            for row, text in zip(rows, texts, strict=True):
                row[name] = text
        return rows, is_one_row(inputs)

    def read(self, examples: Sequence[Any]) -> list[Any]:
        graphs = {name: self.of_texts.read([row[name] for row in examples]) for name in self.texts}
        return [
            RowWithTexts(row, {name: graphs[name][position] for name in self.texts})
            for position, row in enumerate(examples)
        ]

    def batches(self, rows: Sequence[Any]) -> Batches:
        columns = self.to_arrays(as_table([row.cells for row in rows]), None)
        by_column = [
            self.of_texts.to_arrays([row.texts[name] for row in rows]) for name in self.texts
        ]
        texts = list(zip(*by_column, strict=True))
        for some in self.of_texts.buckets([sum(map(length_of, of_row)) for of_row in texts]):
            padded = pad(list(chain(*(texts[row] for row in some))), len(self.texts))
            yield some, {name: array[some] for name, array in columns.items()} | padded

    def requests(self, read: Sequence[Any], batch_size: int) -> Batches:
        for some, request in super().requests([row.cells for row in read], batch_size):
            graphs = [graph for row in some for graph in read[row].texts.values()]
            yield some, request | self._by_column(self.of_texts.request(graphs))

    def _by_column(self, arrays: Arrays) -> Arrays:
        return {name: x.reshape(-1, len(self.texts), *x.shape[1:]) for name, x in arrays.items()}

    def samples(self) -> pd.DataFrame:
        texts = pd.DataFrame(dict.fromkeys(self.texts, self.of_texts.samples()))
        return texts.join(super().samples())

    def forget(self) -> None:
        self.of_texts.forget()

    def get_config(self) -> dict[str, Any]:
        texts = {"texts": list(self.texts), "of_texts": self.of_texts.get_config()}
        return super().get_config() | texts

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        of_texts = TextSchema.from_config(config["of_texts"])
        return cls(TableSchema.from_config(config), config["texts"], of_texts)
