"""Files as people really save them."""

import csv
import io
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from kerasgx.files.cells import as_numbers
from kerasgx.files.records import delimited
from kerasgx.files.sheet import Sheet
from kerasgx.runs.preparing import Files, prepare_nodes, prepare_table, prepare_texts

TEXTS = [
    "朝食は最高、でも高い",
    "NA",
    "null",
    '彼は"最悪"と言った',
    "一行目\n二行目",
    "a, b; c",
    "①ｱｲｳ髙",
    "=1+1",
]
CLEAN = pd.DataFrame({"text": TEXTS * 2, "label": ["良い", "悪い"] * 8})


def rows_of(path, wanted=("text", "label"), **options):
    sheet = Sheet(path, wanted, **options)
    return sheet.read()[sheet.wanted].to_numpy().tolist(), sheet.notes()


def written(tmp_path, text, name="a.csv"):
    (tmp_path / name).write_text(text, "utf-8")
    return tmp_path / name


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("excel.csv", CLEAN.to_csv(index=False, lineterminator="\r\n").encode("cp932")),
        ("bom.csv", CLEAN.to_csv(index=False).encode("utf-8-sig")),
        ("unicode.txt", CLEAN.to_csv(index=False, sep="\t").encode("utf-16")),
        ("semicolons.csv", CLEAN.to_csv(index=False, sep=";").encode()),
        ("title.csv", ("口コミ, 2026年\n,\n\n" + CLEAN.to_csv(index=False) + ",\n\n").encode()),
        ("index.csv", CLEAN.rename(columns={"text": " Text "}).to_csv().encode()),
        ("plain.tsv", CLEAN.to_csv(index=False, sep="\t").encode()),
        ("lines.jsonl", CLEAN.to_json(orient="records", lines=True).encode("utf-8-sig")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_form_reads_as_the_clean_file(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert rows_of(tmp_path / name) == (CLEAN.to_numpy().tolist(), [])


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *[(text, "utf-8") for text in ("Café", "Zoë’s naïve 5 €", "猫")],
        *[(text, "cp932") for text in ("とても良い", "ｱｲｳ製品", "男性")],
        *[(text, "cp1252") for text in ("Café", "it’s “fine”", "a café in Montréal, très bien")],
    ],
)
def test_a_few_characters_settle_the_encoding(tmp_path, text, encoding):
    (tmp_path / "a.tsv").write_text("text\tlabel\n" + f"{text}\tx\nplain\ty\n" * 3, encoding)
    assert rows_of(tmp_path / "a.tsv")[0][0] == [text, "x"]


def test_an_encoding_that_is_in_doubt_is_named(tmp_path):
    (tmp_path / "a.csv").write_text("text,label\n猫,x\n", "cp932")
    [note] = rows_of(tmp_path / "a.csv")[1]
    assert all(word in note for word in ("cp932", "cp1252", "--encoding"))
    assert rows_of(tmp_path / "a.csv", encoding="cp932") == ([["猫", "x"]], [])


def test_a_workbook_and_a_folder_read_alike(tmp_path):
    table = CLEAN[:7]
    table.to_excel(tmp_path / "a.xlsx", index=False, startrow=2)
    assert rows_of(tmp_path / "a.xlsx")[0] == table.to_numpy().tolist()
    for row in table.itertuples():
        (tmp_path / "texts" / row.label).mkdir(parents=True, exist_ok=True)
        (tmp_path / "texts" / row.label / f"{row.Index}.txt").write_text(row.text, "utf-8")
    (tmp_path / "texts/良い/.DS_Store").write_bytes(b"\0")
    (tmp_path / "texts/良い/z.png").write_bytes(b"\x89PNG\0\0")
    rows, [note] = rows_of(tmp_path / "texts")
    assert sorted(rows) == sorted(table.to_numpy().tolist())
    assert "z.png is not text" in note


def test_columns_go_by_number_in_a_file_with_no_header(tmp_path):
    path = written(tmp_path, "1\tfine\n2\t1\n", "a.tsv")
    assert rows_of(path, ["2", "1"])[0] == [["fine", "1"], ["1", "2"]]
    assert rows_of(written(tmp_path, "2,1,x\na,b,c\n"), ["1", "2"], named=True)[0] == [["b", "a"]]
    with pytest.raises(ValueError, match="columns 1 to 2, but no 0"):
        Sheet(path, ["0"])


@pytest.mark.parametrize(("name", "mark"), [("a.tsv", "\t"), ("a.csv", ",")])
def test_an_unbalanced_quote_swallows_no_row(tmp_path, name, mark):
    texts = ['"Great', "plain", '"so" good', *['12"'] * (mark == "\t")]
    path = written(
        tmp_path, f"text{mark}label\n" + "".join(f"{text}{mark}x\n" for text in texts), name
    )
    assert rows_of(path) == ([[text, "x"] for text in texts], [])


@given(st.lists(st.lists(st.text('ab",;\n猫', min_size=1), min_size=2, max_size=2), max_size=6))
def test_whatever_csv_writes_is_read_back_with_its_line(rows):
    file, lines = io.StringIO(), []
    for row in rows:
        lines.append(file.getvalue().count("\n") + 1)
        csv.writer(file, lineterminator="\n").writerow(row)
    found = delimited(io.StringIO(file.getvalue()), ",")
    assert [record[:2] for record in found] == list(zip(lines, rows, strict=True))


def test_unusable_rows_are_counted_by_line(tmp_path):
    good = "".join(
        f"text {i},{label}\n"
        for i, label in enumerate(["Positive", "positive ", "Positive", "1", "1.0"] * 4)
    )
    path = written(tmp_path, f'text,label\n"two\nlines",\n,1\na,b,1\n\n{good}text,label\n')
    data = prepare_texts(Files(path), "text")
    assert set(data.train[1]) == set(data.test[1]) == {"Positive", "1"}
    assert len(data.train[0]) + len(data.test[0]) == 20
    assert sorted(note.removeprefix("a.csv: 1 row not used: ") for note in data.notes()[1:]) == [
        "more than 2 cells; is a quote missing? (line 5)",
        "no label (line 2)",
        "no text (line 4)",
        "the header again (line 27)",
    ]
    broken = written(
        tmp_path, '{"text": "a", "label": 1}\n{"text": \n{"text": "\\ud800"}\n', "a.jsonl"
    )
    assert rows_of(broken) == (
        [["a", "1"]],
        ["a.jsonl: 2 rows not used: not a JSON object (lines 2, 3)"],
    )


def test_identical_texts_never_land_on_both_sides(tmp_path):
    rows = [{"sentence": f"Text {i % 20}{' ' * (i % 3)}", "label": i % 2} for i in range(60)]
    path = written(tmp_path, "\n".join(map(json.dumps, rows)), "a.jsonl")
    for test in (None, written(tmp_path, "sentence,label\ntext 3,1\nnew,0\n")):
        data = prepare_texts(Files(path, test=test), "sentence")
        train, held = (
            {text.lower().strip() for text in part[0]} for part in (data.train, data.test)
        )
        assert not train & held
        assert len(train) == (19 if test else 16)


@pytest.mark.parametrize(
    ("cells", "decimal_comma", "expected"),
    [
        (
            ["1,234.5", " 2 ", "１２", "−3", "$4", "5%", "N/A", ""],
            False,
            [1234.5, 2, 12, -3, 4, 5, None, None],
        ),
        (["1.234,5", "0,5", "1.000", "7"], True, [1234.5, 0.5, 1000, 7]),
        (["0.5", "1.250"], True, [0.5, 1.25]),
    ],
)
def test_numbers_as_people_write_them(cells, decimal_comma, expected):
    numbers, odd = as_numbers(pd.Series(cells, dtype=object), decimal_comma)
    assert_array_equal(numbers, np.array(expected, float))
    assert not odd.any()


def test_a_table_loses_its_row_numbers_and_names_its_typos(tmp_path):
    table = pd.DataFrame(
        {"size": ["1O", *range(29)], "name": [f"n{i}" for i in range(30)], "y": list("ab") * 15}
    )
    data = prepare_table(Files(written(tmp_path, table.to_csv()), ["y"]))
    assert (list(data.train[0]), data.train[0]["size"].dtype) == (["size"], float)
    assert [note.removeprefix("a.csv: ") for note in data.notes()[1:]] == [
        "column '1' not used: it holds ids or free text",
        "column 'name' not used: it holds ids or free text",
        "1 row not used: 'size' is not a number (line 2)",
    ]


@pytest.mark.parametrize("edges", ["from,to\n猫,NA\n007,7\nx,7\n", "猫 NA\n007 7.0\nx 7\n"])
def test_node_ids_are_any_strings(tmp_path, edges):
    nodes = written(tmp_path, "id,kind,label\n猫,a,p\nNA,b,p\n007,a,p\n7,,q\nlone,b,\n猫,a,q\n")
    data = prepare_nodes(Files(nodes), written(tmp_path, edges, "edges.txt"), "id", [], True)
    [graph] = data.train
    assert graph.node_ids == ("猫", "NA", "007", "7", "lone")
    assert graph.edges.tolist() == [[0, 1], [2, 3]]
    assert graph.labels.tolist() == ["p", "p", "p", "q", None]
    assert graph.features.tolist() == [[1, 0, 0], [0, 1, 0], [1, 0, 0], [0, 0, 1], [0, 1, 0]]
    assert [note.split(": ")[-1][:21] for note in data.notes() if "not used" in note] == [
        "an id that an earlier",
        "an id that no node ha",
    ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "a.csv",
            b"review,stars\nfine,5\n",
            "no column 'text', 'label'. Its columns are 'review', 'stars'",
        ),
        ("a.csv", b"", "holds no rows"),
        ("a.csv", b"text,label\n", "no rows below its header"),
        ("a.csv", b"text,text,label\na,b,c\n", "2 columns 'text'"),
        ("a.xlsx", b"PK cut short", "not a whole .xlsx"),
        ("a.csv", b"text,label\n" + b"a,b\n" * 2**18 + "猫,b\n".encode("cp932"), "--encoding"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_says_why(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=message):
        rows_of(tmp_path / name)
