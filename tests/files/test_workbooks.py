"""A workbook gives the sheet and the values that its author sees."""

import datetime
import re
import zipfile

import openpyxl
import pytest

from kerasgx.files.sheet import Sheet


def saved(path, sheets, change=lambda book: None):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    change(book)
    book.save(path / "a.xlsx")
    return path / "a.xlsx"


def rewritten(path, change):
    with zipfile.ZipFile(path) as book:
        parts = {name: change(name, book.read(name)) for name in book.namelist()}
    with zipfile.ZipFile(path, "w") as book:
        for name, content in parts.items():
            book.writestr(name, content)
    return path


def read(path, **options):
    sheet = Sheet(path, ["x"], **options)
    return sheet.read().to_numpy().tolist(), sheet.notes()


def test_the_first_visible_sheet_with_the_columns_is_read(tmp_path):
    def hide(book):
        book["old"].sheet_state, book.active = "hidden", 1

    sheets = {"old": [["x"], [1]], "about": [["A note"]], "new": [["x"], [2]], "more": [["x"], [3]]}
    path = saved(tmp_path, sheets, hide)
    assert read(path) == ([["2"]], ["a.xlsx: read sheet 'new', not --sheet 'about' or 'more'"])
    assert read(path, worksheet="OLD") == ([["1"]], [])
    with pytest.raises(ValueError, match="Its sheets are 'old', 'about'"):
        read(path, worksheet="z")
    with pytest.raises(ValueError, match="--sheet 'about' or 'new' or 'more'"):
        Sheet(path, ["y"])


def test_cells_are_as_they_show(tmp_path):
    def style(book):
        sheet = book["a"]
        sheet["B3"].number_format, sheet["C3"].number_format = "0.0%", "00000"
        sheet["B4"].number_format = '0"%"'
        sheet.merge_cells("A1:D1")
        sheet.merge_cells("A3:A4")

    rows = [
        ["Title"],
        ["x", "b", "c", "d"],
        ["east", 0.07, 1234, "one_x000D_\ntwo"],
        [None, 7, datetime.datetime(2025, 1, 2, 3, 4), "#DIV/0!"],
        [1.234, datetime.time(9, 30), "=1+1", True],
    ]
    sheet = Sheet(saved(tmp_path, {"a": rows}, style), ["x"])
    assert sheet.read().to_numpy().tolist() == [
        ["east", "7%", "01234", "one\ntwo"],
        ["east", "7", "2025-01-02 03:04:00", "#DIV/0!"],
        ["1.2340", "09:30:00", "", "True"],
    ]
    sheet.require_values(["x", "b", "d"])
    with pytest.raises(ValueError, match=r"'c' of .* formulas with no stored value, from line 5"):
        sheet.require_values(["c"])


def test_a_formula_whose_value_is_empty_text_has_a_value(tmp_path):
    def computed(name, content):
        return re.sub(
            rb'<c r="B2"><f>(.*?)</f><v ?/>',
            rb'<c r="B2" t="str"><f>\1</f><v></v>',
            content.replace(b"<v></v>", b"<v/>"),
        )

    path = rewritten(saved(tmp_path, {"a": [["x", "y"], [1, '=IF(A2>1,"a","")']]}), computed)
    sheet = Sheet(path, ["x", "y"])
    assert sheet.read().to_numpy().tolist() == [["1", ""]]
    sheet.require_values(["y"])


def test_a_strict_workbook_is_read(tmp_path):
    def strict(name, content):
        for usual, other in (
            ("spreadsheetml/2006/", "spreadsheetml/"),
            ("officeDocument/2006/rel", "officeDocument/rel"),
        ):
            old, new = f"schemas.openxmlformats.org/{usual}", f"purl.oclc.org/ooxml/{other}"
            content = content.replace(old.encode(), new.encode())
        return content

    path = rewritten(saved(tmp_path, {"a": [["x", "y"], [1, "b"]]}), strict)
    assert read(path) == ([["1", "b"]], [])


@pytest.mark.parametrize("part", ["sheet1.xml", "workbook.xml"])
def test_a_damaged_workbook_gives_a_message(tmp_path, part):
    path = saved(tmp_path, {"a": [["x"], *([i] for i in range(99))]})
    rewritten(path, lambda name, text: text[: len(text) // 2] if name.endswith(part) else text)
    with pytest.raises(ValueError, match="not a whole"):
        read(path)


def test_a_stray_cell_far_away_is_refused_quickly(tmp_path):
    path = saved(tmp_path, {"a": [["x"], [1]]}, lambda book: book["a"].cell(10**6, 16_000, "oops"))
    with pytest.raises(ValueError, match="spans more than"):
        read(path)
