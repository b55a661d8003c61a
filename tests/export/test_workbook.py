"""Excel workbooks, read back with openpyxl as an independent reader."""

import io
from datetime import date, datetime

import openpyxl
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl.utils.escape import unescape

from shelfcast.export.workbook import encode_workbook

# These resemble a formula, a number and rich-text XML.
ITEM_NAMES = ["=1+1", " 007 ", "<r>rye & oats</r>"]
ORDERS = pl.DataFrame(
    {
        "item": ITEM_NAMES,
        "date": [date(2024, 2, 29), None, date(2100, 3, 1)],
        "firm": [True, False, None],
        "units": [None, 0.0, 2.5],
        "fill_rate": [0.5, 1.0, None],
    }
)
TABLE_BY_SHEET = {"orders": ORDERS, "pack list": ORDERS.clear()}

cell_texts = st.text(min_size=1) | st.sampled_from(["_x0041_", "a\r\nb"])


@pytest.fixture(scope="module")
def workbook():
    return openpyxl.load_workbook(io.BytesIO(encode_workbook(TABLE_BY_SHEET)))


def test_workbook_has_one_sheet_per_table(workbook):
    assert workbook.sheetnames == ["Orders", "Pack list"]


def test_workbook_preserves_values(workbook):
    assert list(workbook["Orders"].values)[1:] == [
        (ITEM_NAMES[0], datetime(2024, 2, 29), True, None, 0.5),
        (ITEM_NAMES[1], None, False, 0, 1),
        (ITEM_NAMES[2], datetime(2100, 3, 1), None, 2.5, None),
    ]


def test_workbook_writes_only_header_for_empty_table(workbook):
    assert list(workbook["Pack list"].values) == [tuple(ORDERS.columns)]


def test_workbook_never_stores_text_as_formula(workbook):
    assert {cell.data_type for cell in workbook["Orders"]["A"]} == {"s"}


def test_workbook_sets_column_number_formats(workbook):
    sheet = workbook["Orders"]
    number_formats = [sheet[address].number_format for address in ("A2", "B2", "D4", "E2")]
    assert number_formats == ["@", "ddd yyyy-mm-dd", "General", "0%"]


def test_encode_workbook_is_deterministic():
    assert encode_workbook(TABLE_BY_SHEET) == encode_workbook(TABLE_BY_SHEET)


def test_encode_workbook_leaves_no_temp_file(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    encode_workbook(TABLE_BY_SHEET)
    assert not list(tmp_path.iterdir())


@given(st.lists(cell_texts, min_size=1, max_size=5))
def test_workbook_round_trips_any_text_and_finite_number(texts):
    finite_numbers = [1e-7 * 1e6**exponent for exponent in range(len(texts) - 1)]
    table = pl.DataFrame({"text": texts, "number": [*finite_numbers, float("inf")]})
    content = encode_workbook({"values": table})
    rows = list(openpyxl.load_workbook(io.BytesIO(content), read_only=True).active.values)[1:]
    assert [unescape(text) for text, _ in rows] == texts
    assert [number for _, number in rows] == [*finite_numbers, None]
