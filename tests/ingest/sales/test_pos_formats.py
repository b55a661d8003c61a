"""Detection of the export formats of POS systems and web shops."""

import pytest
from support.ingest_harness import START_DATE
from support.pos_exports import EXPORT_LINES_BY_POS, format_pos_export

import shelfcast


@pytest.mark.parametrize("pos_name", EXPORT_LINES_BY_POS)
def test_check_reads_pos_export_without_options(write_sales, pos_name):
    result = shelfcast.check(write_sales(format_pos_export(pos_name)), quiet=True)
    assert f"as {pos_name} writes them" in result.facts[0]
    assert not result.warnings
    assert result.days["date", "units", "takings"].rows() == [(START_DATE, 3, 12)]
    assert result.products.rows() == [("Pie", None, 4, None)]
