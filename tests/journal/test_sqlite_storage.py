"""The journal's file survives crashes, full disks, concurrent writers and failed migrations."""

import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import polars as pl
import pytest
from support.journal_lines import read_journal_lines

from shelfcast import InputError
from shelfcast.journal import sqlite_storage
from shelfcast.journal.plan_repository import list_effective_plans
from shelfcast.journal.repository import open_journal

# The small cache makes SQLite write the uncommitted rows to the file before the process exits.
CRASHING_WRITER_SCRIPT = """
import os, sqlite3, sys
connection = sqlite3.connect(sys.argv[1], isolation_level=None)
connection.executescript("PRAGMA cache_size = 1; BEGIN IMMEDIATE")
rows = [["waste", "9999"]] * 9999
connection.executemany("INSERT INTO lines (entry, kind, day) VALUES (1, ?, ?)", rows)
os._exit(9)
"""
CREATE_TABLE_STATEMENT = "CREATE TABLE later (x)"


def truncate_file(path):
    path.write_bytes(path.read_bytes()[:9000])


def replace_with_csv(path):
    path.write_bytes(b"store,item\n" * 99)


def replace_parquet_signatures(path):
    path.write_bytes(path.read_bytes().replace(b"PAR1", b"PAR2"))


def execute_script(script, path):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


def read_output_files(harness):
    return {path: path.read_bytes() for path in harness.output_directory.rglob("*.*")}


def append_migration(monkeypatch, *statements):
    monkeypatch.setattr(sqlite_storage, "MIGRATIONS", [*sqlite_storage.MIGRATIONS, statements])


def test_crash_during_write_loses_only_uncommitted_lines(harness):
    harness.record_entry("waste", "item units", ("soup", 2))
    process = subprocess.run([sys.executable, "-c", CRASHING_WRITER_SCRIPT, harness.journal_path])
    assert process.returncode == 9
    assert harness.journal_path.with_name("journal.db-journal").exists()
    assert read_journal_lines(harness, "waste")["units"].to_list() == [2]


def test_full_disk_raises_and_leaves_journal_unchanged(harness, monkeypatch):
    original_connect = sqlite3.connect

    def connect_without_free_space(*args, **kwargs):
        connection = original_connect(*args, **kwargs)
        connection.execute("PRAGMA max_page_count = 1")  # SQLite raises it to the current size.
        return connection

    original_content = harness.journal_path.read_bytes()
    monkeypatch.setattr(sqlite3, "connect", connect_without_free_space)
    with pytest.raises(InputError, match=r"full.*Nothing was recorded") as raised:
        harness.record_entry("waste", "item units", *[("soup", 1)] * 500)
    assert raised.value.code == "write_failed"
    assert harness.journal_path.read_bytes() == original_content


def test_concurrent_plans_and_entries_lose_no_write(harness):
    harness.advance_day()
    with ThreadPoolExecutor(4) as pool:
        futures = [pool.submit(harness.run_plan) for _ in range(2)]
        futures += [
            pool.submit(harness.record_entry, "waste", "item units", ("pie", units))
            for units in range(12)
        ]
        for future in futures:
            future.result()

    assert sorted(read_journal_lines(harness, "waste")["units"]) == list(range(12))
    with open_journal(harness.journal_path) as journal:
        stored_orders = journal.read_table("orders", list_effective_plans(journal)["entry"][-1:])
    exported_orders = pl.read_csv(harness.output_directory / "orders.csv")
    assert stored_orders["units"].to_list() == exported_orders["units"].to_list()


@pytest.mark.parametrize(
    ("modify_file", "expected_code", "expected_pattern"),
    [
        (truncate_file, "corrupt_file", "damaged"),
        (replace_with_csv, "corrupt_file", "damaged"),
        (replace_parquet_signatures, "corrupt_file", "damaged"),
        (partial(execute_script, "PRAGMA user_version = 99"), "incompatible_version", "newer"),
        (partial(execute_script, "PRAGMA application_id = 7"), "corrupt_file", "no journal"),
    ],
)
def test_unreadable_journal_is_rejected_and_not_modified(
    harness, modify_file, expected_code, expected_pattern
):
    modify_file(harness.journal_path)
    original_files = read_output_files(harness)
    with pytest.raises(InputError, match=expected_pattern) as raised:
        harness.run_plan()
    assert (raised.value.code, raised.value.source) == (expected_code, str(harness.journal_path))
    assert read_output_files(harness) == original_files


def test_failed_migration_is_rolled_back(harness, monkeypatch):
    original_content = harness.journal_path.read_bytes()
    append_migration(monkeypatch, CREATE_TABLE_STATEMENT, "no SQL")
    with pytest.raises(InputError):
        read_journal_lines(harness, "count")
    assert harness.journal_path.read_bytes() == original_content


def test_migration_keeps_lines_and_updates_format_version(harness, monkeypatch):
    append_migration(monkeypatch, CREATE_TABLE_STATEMENT)
    assert len(read_journal_lines(harness, "count")) == 4
    with closing(sqlite3.connect(harness.journal_path)) as connection:
        (version,) = connection.execute("PRAGMA user_version").fetchone()
    assert version == len(sqlite_storage.MIGRATIONS)
