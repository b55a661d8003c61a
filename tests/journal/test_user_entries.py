"""Recording is idempotent, atomic, and keeps only what a user has changed."""

from datetime import date

import openpyxl
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.factories import get_date
from support.journal_lines import read_journal_lines
from support.planning_harness import make_table

import shelfcast
from shelfcast import InputError
from shelfcast.journal.plan_repository import read_effective_lines
from shelfcast.journal.repository import open_journal

ENTRY_STRATEGY = st.tuples(
    st.sampled_from(["waste", "count", "delivery", "order"]),
    st.sampled_from(["soup", "pie"]),
    st.integers(0, 40),
    st.booleans(),
)


def record_order_file(harness, path):
    shelfcast.record("order", path, journal=harness.journal_path, quiet=True)


def record_edited_workbook(harness):
    """Record the plan's workbook, with the north's soup changed to 44 units."""
    workbook = openpyxl.load_workbook(harness.output_directory / "plan.xlsx")
    headers = [cell.value for cell in workbook["Orders"][1]]
    workbook["Orders"].cell(3, headers.index("units") + 1, 44)
    edited_path = harness.output_directory.parent / "edited.xlsx"
    workbook.save(edited_path)
    record_order_file(harness, edited_path)


def test_record_skips_immediate_retry(harness):
    results = [harness.record_entry("waste", "item units", ("soup", 2)) for _ in range(2)]
    assert [result.added for result in results] == [1, 0]
    assert read_journal_lines(harness, "waste")["units"].to_list() == [2]


def test_record_adds_repeat_after_another_entry(harness):
    harness.record_entry("waste", "item units", ("soup", 2))
    harness.record_entry("waste", "item units", ("pie", 1))
    assert harness.record_entry("waste", "item units", ("soup", 2)).added == 1
    assert read_journal_lines(harness, "waste").filter(item="soup")["units"].to_list() == [2, 2]


def test_record_deduplicates_lines_by_id(harness):
    for line_id in ("a", "a", "b"):
        harness.record_entry("waste", "item units id", ("soup", 5, line_id))
    assert read_journal_lines(harness, "waste")["units"].to_list() == [5, 5]


def test_record_rejects_id_reused_with_other_quantity(harness):
    harness.record_entry("waste", "item units id", ("soup", 5, "a"))
    with pytest.raises(InputError, match="'a' already stands for another number") as raised:
        harness.record_entry("waste", "item units id", ("soup", 6, "a"))
    assert raised.value.code == "conflicting_rows"


@settings(max_examples=8)
@given(entries=st.lists(ENTRY_STRATEGY, min_size=1, max_size=4))
def test_record_is_idempotent(planned_harness, tmp_path_factory, entries):
    def record_entries(attempt_count):
        harness = planned_harness.copy_to(tmp_path_factory.mktemp("retry"))
        for index, (kind, item, units, has_id) in enumerate(entries):
            date_column = "delivery_date" if kind in ("order", "delivery") else "date"
            row = item, units, get_date(0), str(index) if has_id else None
            for _ in range(attempt_count):
                harness.record_entry(kind, f"item units {date_column} id", row)
        with open_journal(harness.journal_path) as journal:
            return read_effective_lines(journal, date.min)

    assert record_entries(attempt_count=1).equals(record_entries(attempt_count=2))


@pytest.mark.parametrize(
    ("kind", "columns", "invalid_row", "expected_pattern"),
    [
        ("waste", "item units date", ("suop", 1, get_date(0)), "row 2, column item.*no item"),
        ("waste", "item units date", ("pie", -1, get_date(0)), "row 2, column units"),
        ("waste", "item units date", ("pie", 1, get_date(3650)), "row 2, column date.*over a year"),
        ("count", "item units when", ("pie", 1, "noon"), "row 2, column when"),
        ("transfer", "item units to_store", ("pie", 1, "nowhere"), "column to_store"),
    ],
)
def test_record_leaves_journal_unchanged_on_invalid_row(
    harness, tmp_path, kind, columns, invalid_row, expected_pattern
):
    original_content = harness.journal_path.read_bytes()
    rows_path = tmp_path / "rows.csv"
    make_table(columns, invalid_row).with_columns(store=pl.lit("north")).write_csv(rows_path)
    with pytest.raises(InputError, match=expected_pattern):
        shelfcast.record(kind, rows_path, journal=harness.journal_path)
    assert harness.journal_path.read_bytes() == original_content


def test_record_normalizes_ids_from_spreadsheet(harness, run_command, tmp_path):
    count_path = tmp_path / "count.csv"
    count_path.write_text("Store;Item;Counted;When\nNORTH ;Soup;4;At closing\n")
    run_command("record", "count", count_path, "--journal", harness.journal_path)
    lines = read_journal_lines(harness, "count").select("store", "item", "units", "moment")
    assert lines.row(-1) == ("north", "soup", 4, "closing")


def test_record_order_adds_only_edited_lines_of_exported_list(harness):
    record_edited_workbook(harness)
    lines = read_journal_lines(harness, "order").select("store", "item", "units")
    assert lines.rows() == [("north", "soup", 44)]


def test_record_order_reverts_override_from_unedited_list(harness):
    record_edited_workbook(harness)
    record_order_file(harness, harness.output_directory / "orders.csv")
    assert read_journal_lines(harness, "order")["units"].to_list() == [44, 10]
