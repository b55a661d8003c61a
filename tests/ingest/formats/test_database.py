"""Reading sales from SQLite, and from a PostgreSQL server that the tests start."""

import os
import shutil
import socket
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from datetime import date
from pathlib import Path, PureWindowsPath
from urllib.parse import quote

import psycopg
import pytest
from support.factories import get_date
from support.file_formats import read_sales_inputs, read_unit_totals
from support.ingest_harness import assert_input_error, index_units_by_key

from shelfcast.ingest.formats.database import build_read_only_uri

PASSWORD = "s3cret@/#word"
ESCAPED_PASSWORD = quote(PASSWORD, safe="")
SALES_ROWS = [
    ("007", item, get_date(-days_ago), days_ago % 7 + 0.125)
    for item in ("crème", "soup")
    for days_ago in range(1, 40)
]
EXPECTED_TOTALS = index_units_by_key(SALES_ROWS)
QUERY = "SELECT * FROM sales WHERE item NOT LIKE '%:x%';"

LEGACY_QUERY_TEMPLATE = """SELECT '007' AS store, E'{item}' AS item,
    '03.02.2025 23:30'::timestamptz AS date, 2 AS qty, interval '1 hour' AS waited"""
UTF8_QUERY = LEGACY_QUERY_TEMPLATE.format(item=r"cr\303\250me")
CP1252_QUERY = LEGACY_QUERY_TEMPLATE.format(item=r"cr\350me")
EXPECTED_LEGACY_TOTALS = {("007", "crème", date(2025, 2, 3)): 2}


@pytest.fixture
def sqlite_path(tmp_path):
    path = tmp_path / "shop #1.db"
    rows = [(store, item, str(day), units) for store, item, day, units in SALES_ROWS]
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("CREATE TABLE sales (store, item, date, qty)")
        connection.executemany("INSERT INTO sales VALUES (?, ?, ?, ?)", rows)
    return path


def find_postgresql_bin_directory():
    """Return the directory of `initdb`. Without PostgreSQL, fail in CI and skip elsewhere."""
    initdb_path = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    if initdb_path is None:
        if os.environ.get("CI"):
            pytest.fail("PostgreSQL is not installed")
        pytest.skip("PostgreSQL is not installed")
    return Path(initdb_path).resolve().parent


def find_free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def create_postgresql_sales_table(address):
    rows = [(store, item, f"{day} 23:30", units) for store, item, day, units in SALES_ROWS]
    with psycopg.connect(f"postgresql://ann@{address}", password=PASSWORD) as connection:
        connection.execute(
            "CREATE TABLE sales (store text, item text, date timestamptz, qty numeric(9, 3))"
        )
        connection.cursor().executemany("INSERT INTO sales VALUES (%s, %s, %s, %s)", rows)


@pytest.fixture(scope="module")
def postgresql_address():
    """Start a server that requires a password, and yield `host:port/database`."""
    bin_directory = find_postgresql_bin_directory()
    # PostgreSQL does not run as root.
    os_user = "nobody" if hasattr(os, "geteuid") and os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as directory:
        if os_user:
            shutil.chown(directory, os_user)

        def run_program(program, *arguments):
            subprocess.run(
                [bin_directory / program, "-D", "data", *arguments],
                cwd=directory,
                user=os_user,
                check=True,
                stdout=subprocess.DEVNULL,
            )

        password_path = Path(directory, "password")
        password_path.write_text(PASSWORD)
        password_path.chmod(0o644)
        run_program(
            "initdb",
            "--username=ann",
            "--pwfile=password",
            "--auth=scram-sha-256",
            "--no-sync",
            "--encoding=UTF8",
            "--no-locale",
        )
        port = find_free_port()
        server_options = f"-h 127.0.0.1 -p {port} -k '' -F -c timezone=America/Chicago"
        run_program("pg_ctl", "-w", "-l", "log", "-o", server_options, "start")
        try:
            address = f"127.0.0.1:{port}/postgres"
            create_postgresql_sales_table(address)
            yield address
        finally:
            run_program("pg_ctl", "-w", "-m", "immediate", "stop")


@pytest.fixture(scope="module")
def postgresql_url(postgresql_address):
    return f"postgresql://ann:{PASSWORD}@{postgresql_address}"


@pytest.fixture(scope="module")
def legacy_database_url(postgresql_address):
    """The URL of a database with no declared encoding, and non-default date and interval styles."""
    admin_url = f"postgresql://ann@{postgresql_address}"
    with psycopg.connect(admin_url, password=PASSWORD, autocommit=True) as connection:
        connection.execute("CREATE DATABASE legacy ENCODING 'SQL_ASCII' TEMPLATE template0")
        connection.execute("ALTER DATABASE legacy SET DateStyle = 'German, DMY'")
        connection.execute("ALTER DATABASE legacy SET IntervalStyle = 'iso_8601'")
    return f"postgresql://ann:{PASSWORD}@{postgresql_address.replace('/postgres', '/legacy')}"


def test_sqlite_source_accepts_path(sqlite_path):
    assert read_unit_totals(sqlite_path, query=QUERY) == EXPECTED_TOTALS


def test_sqlite_source_accepts_url(sqlite_path):
    assert read_unit_totals(f"sqlite:///{sqlite_path}", query=QUERY) == EXPECTED_TOTALS


@pytest.mark.parametrize(
    ("query", "code", "fields", "fragment"),
    [
        (None, "missing_option", {"option": "query"}, "Add `query`"),
        ("SELECT * FROM sails", "unreadable_source", {}, "no such table: sails"),
        ("SELECT * FROM sales WHERE 0", "insufficient_data", {"option": "query"}, "no rows"),
        ("DELETE FROM sales", "unreadable_source", {}, "readonly"),
        (
            "SELECT store, 'soon' AS date, qty FROM sales",
            "invalid_value",
            {"row": 1, "column": "date"},
            "'soon'",
        ),
    ],
)
def test_sqlite_source_rejects_invalid_query_without_writing(
    sqlite_path, query, code, fields, fragment
):
    original_content = sqlite_path.read_bytes()
    with assert_input_error(code, fragment, filename=sqlite_path.name, **fields):
        read_sales_inputs(sqlite_path, query=query)
    assert sqlite_path.read_bytes() == original_content


@pytest.mark.skipif(os.name != "posix", reason="only POSIX resolves //tmp to /tmp")
def test_read_only_uri_supports_unc_path(sqlite_path):
    unc_path = PureWindowsPath(f"/{sqlite_path}")
    assert unc_path.drive.startswith("\\\\")
    with closing(sqlite3.connect(build_read_only_uri(unc_path), uri=True)) as connection:
        assert connection.execute("SELECT count(*) FROM sales").fetchone() == (len(SALES_ROWS),)


def test_database_source_names_missing_sql_extra(sqlite_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "sqlalchemy", None)
    with assert_input_error("missing_dependency", 'pip install ".[sql]"'):
        read_sales_inputs(sqlite_path, query=QUERY)


@pytest.mark.parametrize(
    "url_template",
    [
        "postgresql://ann:{password}@{address}",
        "postgres://ann:{escaped_password}@{address}",
        "postgresql://ann@{address}?password={escaped_password}&sslmode=disable",
    ],
    ids=["unescaped", "percent_encoded", "query_parameter"],
)
def test_postgresql_source_reads_password_from_url(postgresql_address, url_template):
    url = url_template.format(
        password=PASSWORD, escaped_password=ESCAPED_PASSWORD, address=postgresql_address
    )
    assert read_unit_totals(url, query=QUERY) == EXPECTED_TOTALS


def test_postgresql_source_reads_password_from_environment(postgresql_address, monkeypatch):
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    url = f"postgresql://ann@{postgresql_address}"
    assert read_unit_totals(url, query=QUERY) == EXPECTED_TOTALS


def test_postgresql_source_reads_utf8_and_german_dates_from_legacy_database(legacy_database_url):
    assert read_unit_totals(legacy_database_url, query=UTF8_QUERY) == EXPECTED_LEGACY_TOTALS


def test_postgresql_source_suggests_client_encoding_for_invalid_utf8(legacy_database_url):
    with assert_input_error("unreadable_source", "client_encoding=WIN1252"):
        read_sales_inputs(legacy_database_url, query=CP1252_QUERY)


def test_postgresql_source_applies_client_encoding(legacy_database_url):
    url = f"{legacy_database_url}?client_encoding=WIN1252"
    assert read_unit_totals(url, query=CP1252_QUERY) == EXPECTED_LEGACY_TOTALS


@pytest.mark.parametrize(
    "query", ["DELETE FROM sales RETURNING *", "SELECT * FROM sales FOR UPDATE"]
)
def test_postgresql_source_rejects_write_query(postgresql_url, query):
    with assert_input_error("unreadable_source", "Check the address and `query`"):
        read_sales_inputs(postgresql_url, query=query)
    assert read_unit_totals(postgresql_url, query=QUERY) == EXPECTED_TOTALS


def assert_password_is_redacted(text):
    assert "s3cret" not in text
    assert "#word" not in text


def test_check_redacts_password_on_success(postgresql_url, run_command):
    assert_password_is_redacted(run_command("check", postgresql_url, "--query", QUERY).err)


def test_check_redacts_password_on_authentication_failure(postgresql_url, run_command):
    url = postgresql_url.replace("word", "words")
    stderr = run_command("check", url, "--query", QUERY, expected_exit_code=2).err
    assert "password authentication failed" in stderr
    assert_password_is_redacted(stderr)


def test_check_redacts_password_of_url_with_unknown_scheme(postgresql_url, run_command):
    url = postgresql_url.replace("postgresql", "postgers")
    assert_password_is_redacted(
        run_command("check", url, "--query", QUERY, expected_exit_code=2).err
    )


@pytest.mark.parametrize(
    "argument_templates",
    [
        pytest.param(["check", "{url}"], id="missing_query"),
        pytest.param(["check", "{url}", "--query", "SELEC"], id="invalid_query"),
        pytest.param(["check", "{url}", "--query", QUERY, "--stock", "{url}"], id="url_as_stock"),
        pytest.param(["check", "--query", QUERY, "--settings", "{url}"], id="url_as_settings"),
        pytest.param(["check", "--database", "--sql={url}"], id="unknown_option"),
        pytest.param(["{url}"], id="url_as_command"),
    ],
)
def test_cli_redacts_password_on_usage_error(postgresql_url, run_command, argument_templates):
    arguments = [template.format(url=postgresql_url) for template in argument_templates]
    assert_password_is_redacted(run_command(*arguments, expected_exit_code=2).err)


def test_explore_records_reproducible_run_without_password(
    postgresql_url, run_command, tmp_path, monkeypatch
):
    settings_path, output_directory = tmp_path / "chain.toml", tmp_path / "out"
    settings_path.write_text(f'sales = "{postgresql_url}"\nquery = "{QUERY}"\n')
    first_run = run_command("explore", "--settings", settings_path, "--out", output_directory)
    assert_password_is_redacted(first_run.err)
    for path in output_directory.iterdir():
        assert_password_is_redacted(path.read_text())

    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    second_run = run_command("explore", "--settings", output_directory / "explore.run.toml")
    assert "Not as they were" not in second_run.err
