"""The limits on the row count and byte size of an input table."""

import gzip

import pytest
from support.file_formats import SERIALIZERS_BY_FORMAT, read_sales_inputs
from support.ingest_harness import SALES_ROWS, assert_input_error

from shelfcast.ingest.formats import limits


@pytest.mark.parametrize("format_name", ["csv", "parquet", "excel", "wide_csv"])
def test_row_limit_rejects_larger_table(write_sales, monkeypatch, format_name):
    monkeypatch.setattr(limits, "MAX_INPUT_ROWS", len(SALES_ROWS) - 1)
    path = write_sales(SERIALIZERS_BY_FORMAT[format_name](SALES_ROWS))
    with assert_input_error("limit_exceeded", "limit of 47 rows", filename="sales.csv"):
        read_sales_inputs(path)


def test_byte_limit_applies_to_decompressed_size(write_sales, monkeypatch):
    monkeypatch.setattr(limits, "MAX_INPUT_BYTES", 2**20)
    path = write_sales(gzip.compress(b"0" * 2**22))
    with assert_input_error("limit_exceeded", "exceeds the limit", filename="sales.csv"):
        read_sales_inputs(path)
