"""Format detection, decompression and text decoding of sales files."""

import gzip
from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.file_formats import (
    SERIALIZERS_BY_FORMAT,
    format_sales_csv,
    read_sales_inputs,
    read_unit_totals,
    write_input_file,
)
from support.ingest_harness import (
    SALE_DATE,
    SALES_ROWS,
    VALID_SALES_CSV,
    assert_input_error,
    index_units_by_key,
)

import shelfcast

ID_STRATEGY = st.sampled_from(
    ["007", "7", "north", "Crème €", "soup, large", '12" pizza', "a;b", "NA", "x|y", "1e3"]
)
KEY_STRATEGY = st.tuples(ID_STRATEGY, ID_STRATEGY, st.dates(date(2023, 1, 1), date(2025, 1, 1)))
UNITS_STRATEGY = st.integers(-2000, 2_000_000).map(lambda quarter_units: quarter_units / 4)
REPLACEMENT_STRATEGY = st.sampled_from(
    [b"", b'"', b",", b"\n", b"\r", b"\0", b"9", b"-", b"e99", b"\xff"]
)
POLISH_ROWS = [("Łódź", "żurek", SALE_DATE, 2.0)]
MAC_ROMAN_CSV = format_sales_csv([("north", "Café", SALE_DATE, 2.0)]).encode("mac_roman")


@pytest.fixture(scope="module")
def sales_path(tmp_path_factory):
    """A path with no extension, so that the format must be detected from the content."""
    return tmp_path_factory.mktemp("formats") / "sales"


@pytest.mark.parametrize("format_name", SERIALIZERS_BY_FORMAT)
@settings(max_examples=4)
@given(units_by_key=st.dictionaries(KEY_STRATEGY, UNITS_STRATEGY, min_size=1, max_size=12))
def test_reader_round_trips_random_table(sales_path, format_name, units_by_key):
    # SALE_DATE determines the order of day and month for the whole column.
    expected = units_by_key | {("north", "soup", SALE_DATE): 1.5}
    rows = [(*key, units) for key, units in expected.items()]
    write_input_file(sales_path, SERIALIZERS_BY_FORMAT[format_name](rows))
    assert read_unit_totals(sales_path) == expected


@pytest.mark.parametrize(
    "format_name", ["csv", "german_locale", "utf16", "gzip", "parquet", "excel", "wide_csv"]
)
@settings(max_examples=14)
@given(data=st.data())
def test_check_returns_result_or_input_error_for_corrupted_file(sales_path, format_name, data):
    write_input_file(sales_path, SERIALIZERS_BY_FORMAT[format_name](SALES_ROWS))
    content = bytearray(sales_path.read_bytes())
    for _ in range(data.draw(st.integers(1, 3))):
        # The offset is drawn as a fraction: a workbook contains a timestamp, so its length varies.
        offset = data.draw(st.integers(0, 10_000)) * len(content) // 10_000
        replaced_length = data.draw(st.sampled_from([0, 1, 20, 10**6]))
        content[offset : offset + replaced_length] = data.draw(REPLACEMENT_STRATEGY)
    sales_path.write_bytes(content)
    try:
        message = shelfcast.check(sales_path, quiet=True).facts[0]
    except shelfcast.InputError as error:
        message = str(error)
    assert str(sales_path) in message


@pytest.mark.parametrize(
    ("content", "code", "fragment"),
    [
        ("", "insufficient_data", "is empty"),
        (b"\x89PNG\r\n\x1a\n\0\0\0", "invalid_format", "not CSV, Excel or Parquet"),
        (
            gzip.compress(VALID_SALES_CSV.encode())[:-12],
            "unreadable_source",
            "Check the sales file",
        ),
    ],
    ids=["empty", "png", "truncated_gzip"],
)
def test_reader_rejects_file_without_table(write_sales, content, code, fragment):
    with assert_input_error(code, fragment, filename="sales.csv"):
        read_sales_inputs(write_sales(content))


def test_check_warns_about_assumed_code_page(write_sales):
    (warning,) = shelfcast.check(write_sales(MAC_ROMAN_CSV), quiet=True).warnings
    assert "'CafŽ'" in warning
    assert "--encoding mac_roman" in warning


def test_encoding_option_prevents_code_page_warning(write_sales):
    result = shelfcast.check(write_sales(MAC_ROMAN_CSV), encoding="mac_roman", quiet=True)
    assert result.items["item"].to_list() == ["Café"]
    assert not result.warnings


@pytest.mark.parametrize("encoding", ["cp1250", "utf-16-le"])
def test_encoding_option_decodes_file(write_sales, encoding):
    path = write_sales(format_sales_csv(POLISH_ROWS).encode(encoding))
    assert read_unit_totals(path, encoding=encoding) == index_units_by_key(POLISH_ROWS)


def test_encoding_option_does_not_override_valid_utf8(write_sales):
    path = write_sales(format_sales_csv(POLISH_ROWS))
    assert read_unit_totals(path, encoding="cp1250") == index_units_by_key(POLISH_ROWS)


@pytest.mark.parametrize("encoding", ["utf-8", "ascii", "utf-16"])
def test_encoding_option_rejects_file_in_other_encoding(write_sales, encoding):
    path = write_sales(format_sales_csv(SALES_ROWS).encode("cp1252"))
    with assert_input_error("invalid_format", "`encoding`", option="encoding"):
        read_sales_inputs(path, encoding=encoding)
