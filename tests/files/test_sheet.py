"""Files as people really save them."""

import csv
import gzip
import io

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kerasgx.files.records import delimited
from kerasgx.files.sheet import Sheet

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
        ("big-endian.txt", CLEAN.to_csv(index=False, sep="\t").encode("utf-16-be")),
        ("mac.csv", CLEAN.to_csv(index=False).replace("\n", "\r").encode()),
        ("packed.csv.gz", gzip.compress(CLEAN.to_csv(index=False).encode())),
        ("a.parquet", CLEAN.to_parquet()),
        ("lines.jsonl", CLEAN.to_json(orient="records", lines=True).encode("utf-8-sig")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_form_reads_as_the_clean_file(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    rows, notes = rows_of(tmp_path / name)
    assert rows == CLEAN.to_numpy().tolist()
    assert all("read as cp932" in note for note in notes)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.to_csv().encode(),
        gzip.compress(CLEAN.to_json(orient="records", lines=True).encode()),
        CLEAN.to_parquet(),
    ],
    ids=["csv", "packed json", "parquet"],
)
def test_standard_input_is_known_by_its_content_and_leaves_no_copy(content, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content)))
    sheet = Sheet("-", ["text", "label"])
    assert sheet.read()[sheet.wanted].to_numpy().tolist() == CLEAN.to_numpy().tolist()
    copy = sheet.source.local
    del sheet
    assert not copy.exists()


def test_a_packed_file_has_a_limit(tmp_path, monkeypatch):
    monkeypatch.setattr("kerasgx.files.sources.MAX_UNPACKED_BYTES", 2**20)
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"a,b\n" * 2**19))
    with pytest.raises(ValueError, match="the limit for a stream or a packed file"):
        rows_of(tmp_path / "a.csv.gz")


@pytest.mark.parametrize(
    ("encoding", "end"), [("utf-16-be", "\n"), ("utf-8", "\r"), ("cp932", "\n")]
)
def test_the_whole_of_a_large_file_counts(tmp_path, encoding, end):
    lines = ["text,label", *["plain words " * 20 + ",x"] * 5000, "とても良い朝食でした,y", ""]
    (tmp_path / "a.csv").write_bytes(end.join(lines).encode(encoding))
    rows, _ = rows_of(tmp_path / "a.csv")
    assert (len(rows), rows[-1][0]) == (5001, "とても良い朝食でした")


@pytest.mark.parametrize(
    ("text", "encoding", "named"),
    [
        ("这个产品很好，我非常喜欢", "gbk", "gb"),
        ("이 제품은 정말 좋아요", "cp949", "cp949"),
        ("Příliš žluťoučký kůň úpěl ďábelské ódy", "cp1250", "cp1250"),
    ],
)
def test_other_encodings_are_read_or_named(tmp_path, text, encoding, named):
    (tmp_path / "a.csv").write_text(f"text,label\n{text},x\n", encoding)
    rows, notes = rows_of(tmp_path / "a.csv")
    assert rows == [[text, "x"]] or named in notes[0]
    (tmp_path / "a.csv").write_text(f'"{text}",label\na,x\n', encoding)
    assert rows_of(tmp_path / "a.csv", [text])[0] == [["a"]]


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
    assert all(word in note for word in ("cp932", "--encoding"))
    assert Sheet(tmp_path / "a.csv", [], expected_encoding="cp949").view.encoding == "cp949"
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


def test_a_broken_object_costs_only_its_line(tmp_path):
    broken = written(
        tmp_path, '{"text": "a", "label": 1}\n{"text": \n{"text": "\\ud800"}\n', "a.jsonl"
    )
    assert rows_of(broken) == (
        [["a", "1"]],
        ["a.jsonl: 2 rows not used: not a JSON object (lines 2, 3)"],
    )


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
        ("a.parquet", CLEAN.to_parquet()[:-9], "not a whole Parquet"),
        ("a.csv.gz", gzip.compress(b"text,label\na,b\n")[:-9], "not a whole gzip"),
        ("a.json", b'[{"text": "a"}]', "one JSON list"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_says_why(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=message):
        rows_of(tmp_path / name)


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet"])
def test_a_row_that_pandas_wrote_empty_is_still_a_row(tmp_path, suffix):
    table, path = pd.DataFrame({"text": ["a", None, "b"]}), tmp_path / f"texts{suffix}"
    if suffix == ".jsonl":
        table.to_json(path, orient="records", lines=True)
    else:
        getattr(table, f"to_{suffix[1:]}")(path, index=False)
    assert Sheet(path, ["text"]).read()["text"].tolist() == ["a", "", "b"]
