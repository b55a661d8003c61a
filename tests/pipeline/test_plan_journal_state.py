"""How `plan` reads and writes the journal: overrides, approvals, recovery and repeated runs."""

import shutil

import polars as pl
import pytest
from support.factories import get_date
from support.journal_lines import create_planned_harness
from support.planning_harness import make_table

import shelfcast
from shelfcast import InputError
from shelfcast.pipeline.ordering import plan_orders


@pytest.fixture(scope="module")
def planned_harness(tmp_path_factory):
    """A harness with one plan. It is shared, so tests modify only copies of it."""
    return create_planned_harness(tmp_path_factory.mktemp("planned"))


@pytest.fixture
def harness(planned_harness, tmp_path):
    return planned_harness.copy_to(tmp_path)


def record_override(harness, item, units, day_offset=1):
    return harness.record_entry(
        "order", "item delivery_date units", (item, get_date(day_offset), units)
    )


def record_large_soup_count(harness):
    """Record enough soup in the north that a new plan suggests ordering none."""
    harness.record_entry("count", "item units expires", ("soup", 90, get_date(2)))


def approve_plan(harness):
    shelfcast.record("approval", journal=harness.journal_path, quiet=True)


def get_sent_path(harness, day_offset):
    return harness.output_directory / "sent" / f"{get_date(day_offset)}.csv"


def test_plan_drops_override_that_is_undone_or_withdrawn_on_a_later_day(harness):
    soup_override = record_override(harness, "soup", 70)
    record_override(harness, "pie", 70)
    assert harness.get_order_value(harness.run_plan(), "units") == 70

    harness.advance_day()
    shelfcast.record("undo", soup_override.entry, journal=harness.journal_path, quiet=True)
    record_override(harness, "pie", None)

    assert harness.run_plan().orders["incoming"].to_list() == [10] * 4


def test_plan_changes_approved_orders_only_by_override(harness):
    approve_plan(harness)
    record_large_soup_count(harness)
    record_override(harness, "pie", 3)
    orders = harness.run_plan().orders.filter(store="north")
    assert orders.select("units", "suggested_units").rows() == [(3, 10), (10, 0)]


def test_plan_keeps_orders_that_are_approved_during_the_run(harness, monkeypatch):
    def approve_and_plan_orders(*args, **kwargs):
        approve_plan(harness)
        return plan_orders(*args, **kwargs)

    orders_path = harness.output_directory / "orders.csv"
    approved_content = orders_path.read_bytes()
    record_large_soup_count(harness)
    monkeypatch.setattr("shelfcast.pipeline.commands.plan.plan_orders", approve_and_plan_orders)

    assert harness.run_plan().warnings
    assert orders_path.read_bytes() == approved_content


def test_plan_restores_sent_file_after_failed_write(harness, monkeypatch):
    def raise_disk_full(*_):
        raise InputError("write_failed", "No space left on device")

    harness.advance_day()
    with monkeypatch.context() as patch, pytest.raises(InputError):
        patch.setattr("shelfcast.pipeline.plan_storage.write_files", raise_disk_full)
        harness.run_plan()
    assert not get_sent_path(harness, 1).exists()

    harness.advance_day()
    plan = harness.run_plan()

    sent_orders = pl.read_csv(get_sent_path(harness, 1))
    assert sent_orders["units"].to_list() == plan.orders["incoming"].to_list() == [10] * 4


def test_plan_rejects_journal_of_another_chain(harness):
    harness.sales = harness.sales.with_columns(pl.col("store") + " quay")
    with pytest.raises(InputError, match="shares no store"):
        harness.run_plan()


def test_plan_imports_sent_files_into_missing_journal(harness):
    """Release 0.2 kept the sent files, but no journal."""
    record_override(harness, "soup", 33)
    harness.run_plan()
    harness.journal_path.unlink()
    sent_path = get_sent_path(harness, 0)
    sent_content = sent_path.read_bytes()
    harness.advance_day()

    assert harness.get_order_value(harness.run_plan(), "incoming") == 33
    assert sent_path.read_bytes() == sent_content

    shutil.rmtree(sent_path.parent)
    assert harness.get_order_value(harness.run_plan(), "incoming") == 33


def test_plan_persists_edited_sent_file(harness):
    harness.advance_day()
    sent_path = get_sent_path(harness, 0)
    edited_units = pl.when(item="soup").then(4).otherwise("units")
    pl.read_csv(sent_path).with_columns(units=edited_units).write_csv(sent_path)

    assert harness.run_plan(sent=sent_path.parent).orders["incoming"].to_list() == [10, 4, 10, 4]
    assert harness.run_plan().orders["incoming"].to_list() == [10, 4, 10, 4]


def test_plan_keeps_corrected_count_when_stock_table_is_repeated(harness):
    harness.advance_day()
    stock = make_table("store item units", ("north", "soup", 50))
    harness.run_plan(stock=stock)
    harness.record_entry("count", "item units", ("soup", 5))
    assert harness.get_order_value(harness.run_plan(stock=stock), "on_hand") == 5


def test_plan_from_run_record_ignores_later_entries(harness, tmp_path):
    harness.advance_day()
    sales_path, products_path = tmp_path / "sales.csv", tmp_path / "products.csv"
    harness.sales.write_csv(sales_path)
    harness.products.write_csv(products_path)
    original_plan = shelfcast.plan(
        sales_path, products_path, out=harness.output_directory, model="seasonal-naive", quiet=True
    )
    record_override(harness, "soup", 99, day_offset=2)
    journal_content = harness.journal_path.read_bytes()

    repeated_plan = shelfcast.plan(
        settings=harness.output_directory / "plan.run.toml", out=tmp_path / "repeated"
    )

    assert repeated_plan.orders.equals(original_plan.orders)
    assert harness.journal_path.read_bytes() == journal_content


def test_plan_without_journal_neither_reads_nor_writes_it(harness):
    journal_content = harness.journal_path.read_bytes()
    harness.advance_day()
    assert "assumed" in harness.get_order_value(harness.run_plan(journal="none"), "stock_source")
    assert harness.journal_path.read_bytes() == journal_content
