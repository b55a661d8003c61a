"""Fixtures for the web app's tests."""

import shutil
from functools import partial

import pytest
from flask import Flask
from jinja2 import FileSystemBytecodeCache
from support.factories import get_date
from support.planning_harness import STORE_ITEM_PAIRS, make_table
from support.web_harness import (
    PIE_DISPLAY_NAME,
    SETTINGS_TOML,
    SOUP_DISPLAY_NAME,
    WebHarness,
    make_constant_sales,
)
from werkzeug.security import generate_password_hash

import shelfcast
from shelfcast.web import users, worker_tasks
from shelfcast.web.job_queue import JobQueue, ServerShutdownError


@pytest.fixture(scope="session")
def planned_directory(tmp_path_factory):
    """A workspace with the plan of day 0. The north store has surplus pies to mark down."""
    directory = tmp_path_factory.mktemp("served")
    (directory / "sales").mkdir()
    (directory / "chain.toml").write_text(SETTINGS_TOML)
    tables = {
        "sales/past.csv": make_constant_sales(56, 0),
        "stores.csv": make_table("store kitchen", ("north", "upper"), ("south", "lower")),
        "recipes.csv": make_table("recipe ingredient quantity unit", ("soup", "leek", 0.5, "kg")),
        "products.csv": make_table(
            "item name shelf_life price cost shelf_capacity markdowns full_price_days",
            ("pie", PIE_DISPLAY_NAME, 3, 10, 4, 10, "30%", 2),
            ("soup", SOUP_DISPLAY_NAME, 3, 10, 4, 10, None, None),
        ),
    }
    for name, rows in tables.items():
        rows.write_csv(directory / name)
    stock_rows = [(*series_key, 10, get_date(0), None) for series_key in STORE_ITEM_PAIRS] + [
        ("north", "pie", 4, None, get_date(0))
    ]
    with pytest.MonkeyPatch.context() as monkeypatch:
        WebHarness(directory).patch_timestamps(monkeypatch)
        stock_table = make_table("store item units arrives expires", *stock_rows)
        shelfcast.plan(settings=directory / "chain.toml", stock=stock_table)
    return directory


@pytest.fixture
def empty_harness(tmp_path, tmp_path_factory, monkeypatch):
    """A harness for a missing directory, which has not been started.

    For speed, passwords use a weak hash, templates are compiled once, and the plan's report, which
    other tests cover, is empty.
    """
    cache_directory = tmp_path_factory.getbasetemp() / "templates"
    cache_directory.mkdir(exist_ok=True)
    bytecode_cache = FileSystemBytecodeCache(str(cache_directory))
    monkeypatch.setattr(Flask, "jinja_options", {"bytecode_cache": bytecode_cache})
    generate_weak_hash = partial(generate_password_hash, method="pbkdf2:sha256:1")
    monkeypatch.setattr(users, "generate_password_hash", generate_weak_hash)
    monkeypatch.setattr("shelfcast.reports.plan.PlanReport.render_html", lambda *_: b"")
    harness = WebHarness(tmp_path / "chain").patch_timestamps(monkeypatch)
    yield harness
    harness.stop()


@pytest.fixture
def harness(empty_harness, planned_directory):
    """A started harness with the plan of day 0 and no users."""
    shutil.copytree(planned_directory, empty_harness.directory)
    return empty_harness.start()


@pytest.fixture
def multi_user_harness(harness):
    """`harness`, with one user for each role."""
    harness.create_users()
    return harness


@pytest.fixture
def invalid_sales_path(harness):
    """The path of a sales file in `harness`'s workspace that makes every plan fail."""
    path = harness.directory / "sales/broken.csv"
    path.write_text("store,item,date,units\nnorth,pie,x,1\n")
    return path


@pytest.fixture
def disabled_worker(monkeypatch):
    """Every task is interrupted before it starts, so no job changes a file."""

    def raise_shutdown(*_):
        raise ServerShutdownError

    monkeypatch.setattr(JobQueue, "run_in_worker", raise_shutdown)


@pytest.fixture
def disabled_reports(monkeypatch):
    """Reviews and replays do nothing. The browser tests cover them."""
    monkeypatch.setattr(worker_tasks, "run_report_task", lambda *_, progress: None)


@pytest.fixture(autouse=True)
def disabled_proxy(monkeypatch):
    """Requests to the tests' own local servers must not go through a proxy."""
    monkeypatch.setenv("no_proxy", "*")
