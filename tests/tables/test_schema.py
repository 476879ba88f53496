"""What training decides about each column, and that any file then gives the same arrays."""

import gzip
import json
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from kerasgx.files.sheet import Sheet
from kerasgx.runs.inputs.user_files import find_schema, typed_rows
from kerasgx.tables.features import Features
from kerasgx.tables.giveaways import giveaways
from kerasgx.tables.schema import CellWarning, TableSchema
from kerasgx.tasks import Classification, Regression
from kerasgx.wording import say

RNG = np.random.default_rng(0)
DISTINCT = RNG.choice(10**6, 200, replace=False)
AMOUNTS = [str(x) for x in RNG.integers(1, 99, 200)]


def learned(*arguments, **hints):
    return TableSchema.find(*arguments, **hints)[0]


def kind_of(name, values, **hints):
    schema = learned(pd.DataFrame({name: values, "other": 1.5}), **hints)
    return schema.left_out.get(name) or schema.columns[0].kind


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("income", DISTINCT, "number"),
        ("paid", DISTINCT, "number"),
        ("customer_id", DISTINCT, "identifier"),
        ("CustomerID", DISTINCT, "identifier"),
        ("会員番号", DISTINCT, "identifier"),
        ("store_id", DISTINCT % 9, "category"),
        ("education_num", DISTINCT % 9, "number"),
        ("zip", [f"{x % 50:05}" for x in DISTINCT], "category"),
        ("card", [f"4{x:015}" for x in DISTINCT], "identifier"),
        ("card", 4 * 10**15 + DISTINCT, "identifier"),
        ("ticket", [f"PC {x}" if x % 4 == 0 else str(x) for x in DISTINCT], "identifier"),
        ("remark", [f"it came after {x} days" for x in DISTINCT], "text"),
        ("weight", ["ask"] * 25 + AMOUNTS[25:], "number"),
        ("doors", ["2", "3", "4", "5more"] * 50, "category"),
        ("persons", ["2", "4", "more"] * 50, "category"),
        ("plan", ["1K", "2LDK", "3DK"] * 50, "category"),
        ("version", ["1.2.10", "1.3.11"] * 50, "category"),
        ("range", ["18-24", "25-34"] * 50, "category"),
        ("month", ["Jan", "Feb"] * 50, "category"),
        ("grade", pd.Categorical([1, 2] * 50), "category"),
        ("flag", [True, None, False] * 50, "category"),
        ("nothing", [""] * 50, "empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_kinds(name, values, kind):
    assert kind_of(name, values) == kind


def test_a_file_loses_the_column_that_counts_its_rows():
    assert kind_of("kunde", np.sort(DISTINCT), in_file=True) == "identifier"
    assert kind_of("year", np.arange(1950, 2020), in_file=True) == "number"
    assert kind_of("size", np.arange(50)) == "number"


def test_a_typed_value_is_the_category_that_its_text_is():
    schema = learned(pd.DataFrame({"x": ["1.125", "2025-01-02"] * 2}), {"x": "category"})
    rows, _ = schema.examples({"x": [1.125, pd.Timestamp("2025-01-02")]})
    assert [row["x"] for row in rows] == ["1.125", "2025-01-02"]


def test_mixed_units_are_named_and_not_added_up():
    schema = learned(pd.DataFrame({"x": [f"{x} {'kg' if int(x) % 2 else 'g'}" for x in AMOUNTS]}))
    assert (schema.columns[0].kind, "mixes the units g and kg" in say(schema.doubts[0])) == (
        "category",
        True,
    )


def test_types_overrule():
    table = pd.DataFrame({"id": DISTINCT, "rooms": DISTINCT % 3, "age": AMOUNTS})
    schema = learned(table, {"id": "number", "rooms": "category", "age": "id"})
    assert [column.kind for column in schema.columns] == ["number", "category"]
    assert schema.summary().splitlines()[-1].split() == ["age", "identifier", "not", "used"]
    for types, message in (({"ages": "number"}, "names"), ({"age": "float"}, "must be one of")):
        with pytest.raises(ValueError, match=message):
            learned(table, types)


def test_spellings_of_a_category_are_one_and_codes_stay_apart():
    table = pd.DataFrame(
        {
            "city": ["Tokyo", "tokyo ", "Tokyo", "ＴＯＫＹＯ"],
            "member": ["true", "false"] * 2,
            "code": ["01234", "1234"] * 2,
        }
    )
    schema = learned(table)
    assert [column.categories for column in schema.columns] == [
        ["Tokyo"], ["false", "true"], ["01234", "1234"],
    ]  # fmt: skip
    for member in ("TRUE", True, 1):
        [row], _ = schema.examples({"city": "TOKYO", "member": member, "code": 1234.0})
        assert row == {"city": "Tokyo", "member": "true", "code": "1234"}


@pytest.mark.parametrize("copies", [1, 30])
def test_an_outlier_leaves_the_scale_alone(copies):
    values = np.append(RNG.integers(1, 100, 600), [999_999] * copies)
    schema = learned(table := pd.DataFrame({"x": values}))
    features = Features(schema.columns)
    with pytest.warns(CellWarning, match="far outside .*999999"):
        _, [scale] = features.moments(features.signals_of_arrays(schema.to_arrays(table)))
    assert scale < 3 * values[:600].std()


def test_a_date_gives_a_trend_and_the_parts_of_the_calendar_that_repeat():
    def names(step):
        dates = pd.DataFrame({"at": pd.date_range("2024-01-01", periods=200, freq=step)})
        return [signal.name for signal in Features(learned(dates).columns).signals]

    assert names("1h") == ["at", "at hour"]
    assert names("1D") == ["at", "at day", "at weekday"]
    assert names("7D") == ["at", "at month", "at day"]


def test_a_column_that_gives_the_label_away_is_named():
    labels = np.sort(RNG.integers(2, size=200))
    table = pd.DataFrame(
        {
            "refund": labels * RNG.uniform(1, 9, 200),
            "status": pd.Series(np.where(labels, "closed", "open"), dtype=object),
            "hint": labels + RNG.normal(size=200),
            "constant": 1.0,
            "rare": pd.Series(np.arange(200).astype(str), dtype=object),
        }
    )
    for task in (Classification.find(labels), Regression.find(labels)):
        found = giveaways(table, task, task.encode(labels, 200))
        assert [say(sentence).split("'")[1] for sentence in found] == ["refund", "status"]


def swapped(text):
    return text.translate(str.maketrans(",.", ".,"))


AMOUNT_NOTATIONS = [
    lambda x: x,
    lambda x: f"{x:,.2f}",
    lambda x: swapped(f"{x:,.2f}").removesuffix(",00"),
    lambda x: swapped(f"{x:,.2f} €").replace(".", "\u00a0"),
    lambda x: f"(${-x:,.2f})" if x < 0 else f"${x:,.2f}",
]
SHARE_NOTATIONS = [lambda x: x, lambda x: f"{x:.1%}", lambda x: swapped(f"{x:.1%}")]
DATE_NOTATIONS = [lambda x: x] + [
    lambda x, form=form: x.strftime(form)
    for form in (
        "%Y-%m-%d",
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%d.%m.%Y",
        "%Y年%m月%d日",
        "%d %b %Y",
        "%Y%m%d",
    )
]
WRITERS = {
    "a.csv": lambda table, path: table.to_csv(path, index=False),
    "b.csv": lambda table, path: table.to_csv(path, index=False, sep=";", encoding="utf-8-sig"),
    "a.txt": lambda table, path: table.to_csv(
        path, index=False, sep="\t", encoding="utf-16-be", lineterminator="\r"
    ),
    "a.csv.gz": lambda table, path: path.write_bytes(gzip.compress(table.to_csv().encode())),
    "a.jsonl": lambda table, path: table.to_json(
        path, orient="records", lines=True, date_format="iso"
    ),
    "a.parquet": lambda table, path: table.to_parquet(path),
    "a.xlsx": lambda table, path: table.to_excel(path, index=False, startrow=1),
}
ROWS = st.tuples(
    st.none() | st.integers(-(10**8), 10**8).map(lambda x: x / 100) | st.just(9000.0),
    st.none() | st.integers(0, 1000).map(lambda x: x / 1000),
    st.none() | st.dates(pd.Timestamp("1960").date(), pd.Timestamp("2040").date()),
    st.sampled_from(["Tokyo", "大阪"]),
)
# It settles every notation, as a real training file does somewhere.
FIRST_ROWS = [(6342.22, 0.255, pd.Timestamp("2025-04-25").date(), x) for x in ("Tokyo", "大阪")] * 9


@settings(max_examples=60)
@given(
    st.lists(ROWS, min_size=1, max_size=8),
    st.tuples(*map(st.sampled_from, (AMOUNT_NOTATIONS, SHARE_NOTATIONS, DATE_NOTATIONS))),
    st.tuples(*[st.sampled_from(list(WRITERS))] * 2),
    st.integers(1, 5),
    st.booleans(),
)
def test_any_notation_format_and_chunks_give_the_same_arrays(
    tmp_path_factory, rows, notations, formats, size, is_asked_as_values
):
    folder, names = tmp_path_factory.mktemp("forms"), ["amount", "share", "date", "city"]

    def opened(rows, name, notations):
        cells = [
            [None if x is None else write(x) for x, write in zip(row, notations, strict=True)]
            for row in rows
        ]
        WRITERS[name](pd.DataFrame(cells, columns=names), folder / name)
        return Sheet(folder / name, names)

    training = opened(FIRST_ROWS + rows, formats[0], [*notations, str])
    found, _ = find_schema(training, training.read()[names], {})
    schema = TableSchema.from_config(json.loads(json.dumps(found.get_config())))
    later = [lambda x: x] * 3 if is_asked_as_values else notations
    sheet = opened(rows, formats[1], [*later, str.upper])
    parts = [schema.to_arrays(typed_rows(sheet, part, schema), None) for part in sheet.chunks(size)]
    epoch = pd.Timestamp("1970").date()
    expected = [(*row[:2], row[2] and (row[2] - epoch).total_seconds()) for row in rows]
    assert_allclose(np.vstack([x["numbers"] for x in parts]), np.array(expected, float), 1e-12)
    assert_array_equal(np.vstack([x["categories"] for x in parts])[:, 0], [row[3] for row in rows])


def test_an_array_with_a_column_too_many_is_refused():
    schema, _ = TableSchema.find(pd.DataFrame({"0": [1.5, 2.5], "1": [3.5, 4.5]}))
    assert schema.examples(np.array([[2, 4]]))[0] == [{"0": 2, "1": 4}]
    with pytest.raises(ValueError, match="rows of 2 values"):
        schema.examples(np.array([[7, 2, 4]]))


def test_two_dots_are_missing_and_a_decimal_keeps_its_point():
    schema, _ = TableSchema.find(pd.DataFrame({"x": ["1,5", "2,5", *[".."] * 8]}))
    rows, _ = schema.examples(pd.DataFrame({"x": ["..", Decimal("1.234")]}))
    assert rows == [{"x": None}, {"x": 1.234}]
