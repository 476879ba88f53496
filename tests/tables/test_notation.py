"""Numbers and dates as people write them."""

import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from kerasgx.tables.dates import as_seconds, calendar_part
from kerasgx.tables.schema import CellWarning, TableSchema
from kerasgx.wording import say


def learned(*arguments, **hints):
    return TableSchema.find(*arguments, **hints)[0]


def schema_of(cells, kind=None, **hints):
    return learned(pd.DataFrame({"x": cells}), {"x": kind} if kind else {}, **hints)


def read(schema, cells, listener=None):
    return schema.typed(pd.DataFrame({"x": cells}), listener).x


@pytest.mark.parametrize(
    ("cells", "expected", "description"),
    [
        (
            ["1,234.5", " 2 ", "１２", "−3", "1e3", ".5", "+4"],
            [1234.5, 2, 12, -3, 1000, 0.5, 4],
            "",
        ),
        (
            ["6.342,22", "9.000", "63,42", "1 234,5"],
            [6342.22, 9000, 63.42, 1234.5],
            "decimal comma",
        ),
        (["1'234.5", "12,34,567", "1,234"], [1234.5, 1234567, 1234], ""),
        (
            ["-$63.42", "($63)", "$-1", "5 USD", "$1.5M", "7"],
            [-63.42, -63, -1, 5, 1.5e6, 7],
            "in $",
        ),
        (["(63)", "63-", "▲63", "<0.5", ">= 10", "10+"], [-63, -63, -63, 0.5, 10, 10], ""),
        (["63 kg", "70kg", "81.5 KG", "90"], [63, 70, 81.5, 90], "in kg"),
        (["1 year", "2 years", "10+ years", "< 1 year"], [1, 2, 10, 1], "in year"),
        (["25.5㎡", "40m²", "61 m2"], [25.5, 40, 61], "in m2"),
        (["\\119,000", "¥5", "￥1,000", "300円"], [119_000, 5, 1000, 300], "in ¥"),
        (["1億2000万円", "3万5千円", "1.2万円", "1,200千円"], [1.2e8, 35e3, 12e3, 1.2e6], "in ¥"),
        (["12,50 €", "1.000 €", "5,- €"], [12.5, 1000, 5], "decimal comma, in €"),
        (["5%", "12.5 %", "１００％", "0.3"], [0.05, 0.125, 1, 0.3], "5% is 0.05"),
        (["1", "unknown", ".", "#DIV/0!", "不明", "", None], [1, *[np.nan] * 6], ""),
        ([1.234, "6.342,22", "12,5", 7, None], [1.234, 6342.22, 12.5, 7, np.nan], "decimal comma"),
    ],
)
def test_numbers(cells, expected, description):
    schema = schema_of(cells)
    assert_allclose(read(schema, cells), expected, 1e-12)
    assert (schema.columns[0].describe(), schema.doubts) == (description, [])


def test_a_number_does_not_depend_on_its_neighbours():
    schema = schema_of(["6.342,22", "1,5"])
    for others in ([], ["12,50"], ["12.50"], ["7"]):
        assert read(schema, ["9.000", *others])[0] == 9000
    with pytest.warns(CellWarning, match="--type x=number-point"):
        schema.typed(pd.DataFrame({"x": ["9.000", "12.50"]}))


@pytest.mark.parametrize(
    ("cells", "usual", "first", "option"),
    [
        (["1.234", "5.678"], ".", 1.234, "number-comma"),
        (["1.234", "5.678"], ",", 1234, "number-point"),
        (["63,422", "5,678"], ".", 63422, "number-comma"),
        (["12.500", "950"], ".", 12500, "number-point"),
    ],
)
def test_a_number_with_two_readings_names_the_option(cells, usual, first, option):
    schema = schema_of(cells, usual_decimal=usual)
    assert read(schema, cells)[0] == first
    assert f"--type x={option}" in say(schema.doubts[0])
    overruled = schema_of(cells, option, usual_decimal=usual)
    assert read(overruled, cells)[0] in (pytest.approx(first * 1000), pytest.approx(first / 1000))
    assert not overruled.doubts


def test_another_column_tells_the_decimal_mark():
    table = pd.DataFrame({"a": ["1,5", "2"], "b": ["3", "4"]})
    assert learned(table).typed(table.assign(b="9.000"), None).b[0] == 9000


@pytest.mark.parametrize(
    ("trained", "asked", "expected"),
    [
        ([0.01, 0.2], "5%", 0.05),
        ([1.0, 20], "5%", 5),
        (["1%", "20%"], "0.05", 0.05),
        (["1%", "20%"], "5", np.nan),
        (["1 kg", "2 kg"], "140 lb", np.nan),
        (["$1", "$2"], "€5", np.nan),
        ([1, 2], "$5", 5),
        ([1, 2], "1O", np.nan),
    ],
)
def test_a_unit_is_never_mistaken_for_another(trained, asked, expected):
    assert_array_equal(read(schema_of(trained), [asked]), [expected])


@pytest.mark.parametrize(
    "cell",
    [
        *("2025-01-23", "2025/1/23", "2025.01.23", "20250123", "23.01.2025", "23/01/2025"),
        *("1/23/2025", "1/23/25", "23 Jan 2025", "January 23rd, 2025", "Thu, 23-Jan-25"),
        *(
            "23. Januar 2025",
            "2025年1月23日",
            "２０２５年１月２３日（木）",
            "令和7年1月23日",
            "R7.1.23",
        ),
        *(20250123, datetime.date(2025, 1, 23), pd.Timestamp("2025-01-23")),
    ],
)
def test_dates(cell):
    assert read(schema_of([cell]), [cell])[0] == pd.Timestamp("2025-01-23")
    assert read(schema_of(["2024-05-06"]), [cell])[0] == pd.Timestamp("2025-01-23")


@pytest.mark.parametrize(
    "cell",
    [
        *("2025-01-23 15:04:00", "2025-01-23T15:04:00.000", "1/23/2025 3:04 PM"),
        *("2025年1月23日 午後3時4分", "2025年1月23日15時04分", "2025-01-23T15:04+09:00"),
        *("2025-01-23T06:04:00Z", "Thu, 23 Jan 2025 01:04:00 -0500"),
        pd.Timestamp("2025-01-23 07:04", tz="Europe/Berlin"),
    ],
)
def test_a_moment_is_read_on_the_clock_of_training(cell):
    schema = schema_of(["2024-05-06 10:00+09:00"])
    assert read(schema, [cell])[0] == pd.Timestamp("2025-01-23 15:04")


def test_a_spreadsheets_day_number_is_a_date_in_a_column_of_dates():
    found = read(schema_of(["2024-05-06"]), [45680, "45680.5"])
    assert found.tolist() == [pd.Timestamp("2025-01-23"), pd.Timestamp("2025-01-23 12:00")]


def test_times_of_day():
    cells = ["9:30", "13:45:10", "1 pm", "25:00", datetime.time(7), datetime.timedelta(minutes=90)]
    assert read(schema_of(cells), cells).dt.total_seconds().tolist() == [
        34_200, 49_510, 46_800, 90_000, 25_200, 5_400,
    ]  # fmt: skip


def test_the_order_of_a_date_is_learned_or_asked_for():
    for decisive, month in (("25/04/2025", 4), ("04/25/2025", 3)):
        assert read(schema_of(["03/04/2025", decisive]), ["03/04/2025"])[0].month == month
    assert read(schema_of(["25/01/03", "25/02/27", "24/12/01"]), ["25/03/04"])[0].year == 2025
    with pytest.raises(ValueError, match="`--type x=date-dmy` or `--type x=date-mdy`"):
        schema_of(["03/04/2025", "05/06/2025"])
    assert read(schema_of(["03/04/2025"], "date-mdy"), ["03/04/2025"])[0].month == 3
    with pytest.raises(ValueError, match="--type x=date-"):
        read(schema_of(["2025-01-01"]), ["03/04/2025"])


@given(st.lists(st.datetimes(datetime.datetime(1600, 1, 1)), min_size=1))
def test_the_calendar_is_pythons(moments):
    moments = [moment.replace(microsecond=0) for moment in moments]
    parts = [calendar_part(as_seconds(moments), x) for x in ("month", "day", "weekday", "hour")]
    assert np.transpose(parts).tolist() == [
        [x.month, x.day, x.isoweekday(), x.hour] for x in moments
    ]


@given(st.lists(st.text("0123456789.,-+e%$()/:万年月 a", max_size=12), min_size=1, max_size=6))
def test_any_cell_is_read_alike_alone_and_in_company(cells):
    for schema in (schema_of(["1.234,5"]), schema_of(["25/04/2025"]), schema_of(["9:30"])):
        alone = pd.concat([read(schema, [cell]) for cell in cells], ignore_index=True)
        assert alone.equals(read(schema, cells))
