"""Entries are attributed and immutable, and a journal of the first format stays readable."""

import shutil
import sqlite3
from contextlib import closing
from datetime import date
from pathlib import Path

import polars as pl
import pytest
from support.factories import get_date

import shelfcast
from shelfcast.journal.plan_repository import list_effective_plans, read_effective_lines
from shelfcast.journal.repository import open_journal

STORED_JOURNAL_DIRECTORY = Path(__file__).parents[1] / "stored" / "journal-1"


@pytest.fixture
def stored_directory(tmp_path):
    return shutil.copytree(STORED_JOURNAL_DIRECTORY, tmp_path / "stored")


def test_entry_header_has_author_and_planning_date(harness):
    harness.record_entry("count", "item units", ("soup", 3), author="Store 7")
    with open_journal(harness.journal_path) as journal:
        header = journal.list_entries("count").row(named=True)
    assert (header["author"], header["morning"]) == ("Store 7", get_date(0))


@pytest.mark.parametrize("statement", ["DELETE FROM lines", "UPDATE entries SET author = 'x'"])
def test_journal_rejects_modification_of_entries(harness, statement):
    harness.record_entry("count", "item units", ("soup", 3))
    with (
        closing(sqlite3.connect(harness.journal_path)) as connection,
        pytest.raises(sqlite3.IntegrityError),
    ):
        connection.execute(statement)


def test_stored_journal_has_expected_lines(stored_directory):
    with open_journal(stored_directory / "journal.db", verify_integrity=True) as journal:
        lines = read_effective_lines(journal, date.min)
    expected = pl.read_csv(stored_directory / "entries.csv", infer_schema=False)
    assert lines.select(expected.columns).cast(pl.String).equals(expected)


def test_stored_journal_has_forecasts_of_all_plans(stored_directory):
    plan_count, series_count, horizon = 3, 4, 7
    with open_journal(stored_directory / "journal.db", verify_integrity=True) as journal:
        forecasts = journal.read_table("forecast", list_effective_plans(journal)["entry"])
    assert len(forecasts) == plan_count * series_count * horizon


def test_stored_journal_supports_next_plan(stored_directory):
    plan = shelfcast.plan(
        stored_directory / "sales.csv",
        stored_directory / "products.csv",
        out=stored_directory,
        model="seasonal-naive",
        quiet=True,
    )
    assert plan.orders["incoming"].to_list() == [10, 25, 10, 0]
    assert plan.orders["on_hand"][0] == pytest.approx(20, abs=1)
