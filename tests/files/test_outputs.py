"""Outputs have the format that their names promise, and replace files with care."""

import os
from concurrent.futures import ThreadPoolExecutor

import openpyxl
import pandas as pd
import pytest

from kerasgx.files import staged
from kerasgx.files.outputs import write_rows

COLUMNS = ["code", "count", "late", "german", "note", "probability"]
CHUNKS = [
    [["007", "1", "1", "9.000", "=1+1", "0.2500"]],
    [],
    [["12", "", "x", "12", "猫\x01", "1.0000"]],
]
READERS = {
    "a.parquet": pd.read_parquet,
    "a.xlsx": lambda path: pd.read_excel(path, dtype=object, engine="calamine"),
    "a.jsonl.gz": lambda path: pd.read_json(path, lines=True, dtype=False),
}


@pytest.mark.parametrize("name", READERS)
def test_numbers_are_numbers_and_text_stays_text(tmp_path, name):
    write_rows(tmp_path / name, COLUMNS, iter(CHUNKS))
    table = READERS[name](tmp_path / name).astype(object)
    assert list(table) == COLUMNS
    assert table.where(table.notna(), None).to_numpy().tolist() == [
        ["007", 1, "1", "9.000", "=1+1", 0.25],
        ["12", None, "x", "12", "猫\x01", 1],
    ]
    assert [file.name for file in tmp_path.iterdir()] == [name]


def test_no_cell_becomes_a_formula(tmp_path):
    for name in ("a.xlsx", "a.tsv"):
        write_rows(tmp_path / name, COLUMNS, CHUNKS)
    assert openpyxl.load_workbook(tmp_path / "a.xlsx").active["E2"].data_type == "s"
    assert "\t'=1+1\t" in (tmp_path / "a.tsv").read_text("utf-8")


@pytest.mark.parametrize(
    ("name", "message"), [("a.xls", "End its name in"), ("a.xlsx", "does not fit a workbook")]
)
def test_what_cannot_be_written_is_refused(tmp_path, name, message):
    with pytest.raises(ValueError, match=message):
        write_rows(tmp_path / name, ["text"], [[["a" * 40_000]]])
    assert not list(tmp_path.iterdir())


def test_a_file_keeps_its_mode_and_a_link_its_target(tmp_path):
    target, link = tmp_path / "private.csv", tmp_path / "link.csv"
    target.touch(0o600)
    link.symlink_to(target)
    with staged(link) as draft:
        draft.write_text("new")
    assert (link.is_symlink(), target.read_text()) == (True, "new")
    assert target.stat().st_mode & 0o777 == 0o600


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with ThreadPoolExecutor(1) as pool:
        heard = pool.submit(pipe.read_text)
        with staged(pipe) as draft:
            draft.write_text("new")
        assert (heard.result(5), pipe.is_fifo()) == ("new", True)
