"""Workbooks, as two independent readers see them: openpyxl and fastexcel."""

import io
import math
import time
from datetime import date, datetime
from zipfile import ZipFile

import fastexcel
import openpyxl
import polars as pl
import pytest
from hypothesis import example, given, seed, settings
from hypothesis import strategies as st
from openpyxl.utils.escape import unescape

from shelfcast.errors import InputError
from shelfcast.export import workbook, worksheet_xml
from shelfcast.export.workbook import MAX_WORKSHEET_ROWS, encode_workbook

ZIP64_VERSION = 45  # The "version needed to extract" of a member that uses ZIP64.
ORDERS = pl.DataFrame(
    {
        "item": ["sourdough loaf", "rye", None],
        "date": [date(2024, 2, 29), None, date(2100, 3, 1)],
        "firm": [True, False, None],
        "units": [None, 0, -3],
        "fill_rate": [0.5, 1.0, None],
    }
)
# Fragments that are special in XML or in ST_Xstring, alone or when they are concatenated.
SPECIAL_FRAGMENTS = [
    *"_&<>\"' \t\n\r\x00\x1f\ufffe\uffff",
    *["_x0041_", "_x0041", "x005F_", "_x000d_", "&amp;", "]]>", "{}", "$1"],
]
text_fragments = st.text(min_size=1) | st.sampled_from(SPECIAL_FRAGMENTS)
arbitrary_texts = st.lists(text_fragments, min_size=1, max_size=5).map("".join)


def load_worksheet(table):
    return openpyxl.load_workbook(io.BytesIO(encode_workbook({"orders": table}))).active


def read_openpyxl_column(column):
    """Return the header and the cells. openpyxl leaves `_xHHHH_` sequences to its caller."""
    values = [cell.value for cell in load_worksheet(column.to_frame())["A"]]
    return [unescape(value) if isinstance(value, str) else value for value in values]


def read_fastexcel_column(column):
    """Return the header and the cells, as text."""
    reader = fastexcel.read_excel(encode_workbook({"orders": column.to_frame()}))
    return reader.load_sheet(0, header_row=None, dtypes="string").to_polars().to_series().to_list()


def list_zip64_members(content):
    with ZipFile(io.BytesIO(content)) as archive:
        members = archive.infolist()
    return [member.filename for member in members if member.extract_version >= ZIP64_VERSION]


@pytest.fixture(scope="module")
def orders_worksheet():
    return load_worksheet(ORDERS)


@pytest.mark.parametrize("read_column", [read_openpyxl_column, read_fastexcel_column])
@seed(1)
@settings(max_examples=100)
@given(header=arbitrary_texts, texts=st.lists(arbitrary_texts, min_size=1, max_size=8))
@example(header="*", texts=["_x0041_x0042_", "_x0041\x01", "a\r\nb", " 007 ", " "])
@example(header="^a.*$", texts=["<r>rye & oats</r>"])
def test_encode_workbook_round_trips_arbitrary_text(read_column, header, texts):
    assert read_column(pl.Series(header, texts)) == [header, *texts]


@pytest.mark.parametrize(
    "text", ["007", "1e5", "=1+1", "{=A1}", "2025-01-01", "TRUE", "#N/A", "https://example.com"]
)
def test_encode_workbook_never_interprets_text(text):
    cell = load_worksheet(pl.DataFrame({"item": [text]}))["A2"]
    assert (cell.value, cell.data_type, cell.hyperlink) == (text, "s", None)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("é" * 32_767, "é" * 32_767),
        ("&" * 32_768, "&" * 32_767),
        ("🥖" * 16_384, "🥖" * 16_383),  # Each takes two UTF-16 code units.
    ],
    ids=["at_limit", "escaped", "surrogate_pairs"],
)
def test_encode_workbook_truncates_text_to_cell_limit(text, expected):
    column = pl.Series("note", [text, None, "rye"])
    assert read_fastexcel_column(column) == ["note", expected, None, "rye"]


@pytest.mark.parametrize("dtype", [pl.Categorical, pl.Enum(["007", "a<b"])])
def test_encode_workbook_writes_categories_as_text(dtype):
    assert read_openpyxl_column(pl.Series("item", ["007", "a<b"], dtype)) == ["item", "007", "a<b"]


@seed(1)
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1))
def test_encode_workbook_round_trips_finite_floats(numbers):
    assert read_openpyxl_column(pl.Series("units", numbers)) == ["units", *numbers]


def test_encode_workbook_writes_shortest_decimal_of_float32():
    assert read_openpyxl_column(pl.Series("units", [0.1], pl.Float32)) == ["units", 0.1]


@pytest.mark.parametrize("value", [None, math.nan, math.inf, -math.inf])
def test_encode_workbook_leaves_null_and_non_finite_cells_empty(value):
    worksheet = load_worksheet(pl.DataFrame({"units": [value], "item": ["rye"]}))
    assert list(worksheet.values) == [("units", "item"), (None, "rye")]


def test_encode_workbook_values_are_read_by_openpyxl(orders_worksheet):
    assert list(orders_worksheet.values) == [
        tuple(ORDERS.columns),
        ("sourdough loaf", datetime(2024, 2, 29), True, None, 0.5),
        ("rye", None, False, 0, 1),
        (None, datetime(2100, 3, 1), None, -3, None),
    ]


def test_encode_workbook_values_are_read_by_fastexcel():
    assert pl.read_excel(encode_workbook({"orders": ORDERS})).equals(ORDERS)


def test_encode_workbook_sets_number_formats(orders_worksheet):
    number_formats = [orders_worksheet[cell].number_format for cell in ("A2", "B2", "D3", "E2")]
    assert number_formats == ["@", "ddd yyyy-mm-dd", "General", "0%"]


def test_encode_workbook_styles_header(orders_worksheet):
    styles = {
        (cell.font.b, cell.font.color.rgb, cell.fill.fgColor.rgb) for cell in orders_worksheet[1]
    }
    assert styles == {(True, "FFFFFFFF", "FF1F5F4A")}


def test_encode_workbook_fits_column_widths_to_content():
    worksheet = load_worksheet(ORDERS.with_columns(reason=pl.lit("a" * 500)))
    widths = [int(worksheet.column_dimensions[letter].width) for letter in "ABCDEF"]
    assert widths == [16, 16, 10, 10, 13, 110]


def test_encode_workbook_freezes_header(orders_worksheet):
    assert orders_worksheet.freeze_panes == "A2"


def test_encode_workbook_filters_all_rows(orders_worksheet):
    assert orders_worksheet.auto_filter.ref == "A1:E4"


def test_encode_workbook_prints_one_landscape_page_wide(orders_worksheet):
    page_setup = orders_worksheet.page_setup
    assert orders_worksheet.sheet_properties.pageSetUpPr.fitToPage
    assert (page_setup.orientation, page_setup.fitToHeight) == ("landscape", 0)


def test_encode_workbook_repeats_header_on_printed_pages(orders_worksheet):
    assert orders_worksheet.print_title_rows == "$1:$1"


def test_encode_workbook_keeps_order_of_worksheets():
    content = encode_workbook({"pack list": ORDERS.head(1), "fruit & veg": ORDERS})
    worksheets = openpyxl.load_workbook(io.BytesIO(content))
    row_counts = [(worksheet.title, worksheet.max_row) for worksheet in worksheets]
    assert row_counts == [("Pack list", 2), ("Fruit & veg", 4)]


def test_encode_workbook_writes_header_of_table_without_rows():
    assert list(load_worksheet(ORDERS.clear()).values) == [tuple(ORDERS.columns)]


@pytest.mark.parametrize("sheets", [{}, {"orders": pl.DataFrame()}])
def test_encode_workbook_writes_blank_worksheet_without_columns(sheets):
    (worksheet,) = openpyxl.load_workbook(io.BytesIO(encode_workbook(sheets)))
    assert list(worksheet.values) == []


def test_encode_workbook_addresses_columns_after_z():
    table = pl.DataFrame({f"day_{index}": [index] for index in range(60)})
    assert list(load_worksheet(table).values) == [tuple(table.columns), tuple(range(60))]


def test_encode_workbook_numbers_rows_across_chunks(monkeypatch):
    monkeypatch.setattr(worksheet_xml, "CHUNK_ROWS", 2)
    assert read_openpyxl_column(pl.Series("units", range(5))) == ["units", 0, 1, 2, 3, 4]


def test_encode_workbook_does_not_depend_on_current_time(monkeypatch):
    expected = encode_workbook({"orders": ORDERS})
    monkeypatch.setattr(time, "time", lambda: 1e9)
    assert encode_workbook({"orders": ORDERS}) == expected


def test_encode_workbook_rejects_too_many_rows():
    table = pl.select(units=pl.int_range(MAX_WORKSHEET_ROWS + 1))
    with pytest.raises(InputError, match="1,048,576 rows") as exception_info:
        encode_workbook({"forecast": table})
    assert exception_info.value.code == "limit_exceeded"


def test_encode_workbook_uses_zip64_only_above_threshold(monkeypatch):
    monkeypatch.setattr(workbook, "ZIP64_THRESHOLD_BYTES", 5_000)
    content = encode_workbook({"small": ORDERS, "large": pl.concat([ORDERS] * 100)})
    assert list_zip64_members(content) == ["xl/worksheets/sheet2.xml"]
    assert pl.read_excel(content, sheet_name="Large").height == 300


@pytest.mark.parametrize(
    "table",
    [
        pl.DataFrame(),
        ORDERS,
        ORDERS.clear(),
        pl.DataFrame({"\x00" * 1_000: ["\x00" * 1_000]}),
        pl.DataFrame({"units": [-1.2345678901234567e-300] * 1_000, "item": ""}),
    ],
)
def test_is_worksheet_larger_than_is_exact(table):
    byte_count = len(b"".join(worksheet_xml.iter_worksheet_xml(table)))
    assert worksheet_xml.is_worksheet_larger_than(table, byte_count - 1)
    assert not worksheet_xml.is_worksheet_larger_than(table, byte_count)
