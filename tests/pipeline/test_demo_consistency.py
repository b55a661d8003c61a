"""The demo's sales, deliveries, journal and true demand are consistent with each other."""

from datetime import timedelta
from functools import partial
from importlib import import_module

import polars as pl
import pytest
from pytest import approx

import shelfcast
from shelfcast.journal.plan_repository import list_effective_plans
from shelfcast.journal.repository import open_journal
from shelfcast.pipeline.commands.plan import run_plan
from shelfcast.synthetic.input_files import RETAILER_SETTINGS_FILENAME
from shelfcast.synthetic.planning_simulation import SIMULATED_PLAN_DAYS, UNRECORDED_LOSS_DAY_INDEX
from shelfcast.synthetic.retailer import SYNTHETIC_PLANNING_DATE, generate_retailer

ROW_KEYS = ["store", "item", "date"]


def read_units_table(path):
    id_types = {"store": pl.String, "item": pl.String}
    table = pl.read_csv(path, schema_overrides=id_types, try_parse_dates=True)
    return table.rename({"delivery_date": "date"}, strict=False)


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    """A directory in which an earlier demo left a journal and the orders of a later date."""
    directory = tmp_path_factory.mktemp("demo")
    (directory / RETAILER_SETTINGS_FILENAME).write_text("# A generated chain")
    (directory / "journal.db").write_text("an earlier journal")
    (directory / "sent").mkdir()
    (directory / "sent/2026-10-20.csv").write_text("store,item,delivery_date,units\n")
    return directory


@pytest.fixture(scope="module")
def plan(output_directory):
    """The result of the demo, reduced to four stores and a small training sample."""
    demo_module = import_module("shelfcast.pipeline.commands.demo")
    generate_small_retailer = partial(generate_retailer, store_count=4, day_count=70)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(demo_module, "generate_retailer", generate_small_retailer)
        patch.setattr(demo_module, "TRAINING_ROW_COUNT", 3000)
        patch.setattr(
            demo_module, "run_plan", lambda context: run_plan(context.with_settings(sample=3000))
        )
        return shelfcast.demo(out=output_directory, threads=1, quiet=True)


@pytest.fixture(scope="module")
def review(plan, output_directory):
    settings_path = output_directory / RETAILER_SETTINGS_FILENAME
    return shelfcast.review(settings=settings_path, threads=1, quiet=True)


def test_demo_journal_has_plan_per_simulated_day(plan, output_directory):
    with open_journal(output_directory / "journal.db") as journal:
        planning_dates = list_effective_plans(journal)["morning"]
    assert len(planning_dates) == SIMULATED_PLAN_DAYS + 1
    assert planning_dates[-1] == SYNTHETIC_PLANNING_DATE


def test_demo_journal_has_all_entry_kinds(plan, output_directory):
    with open_journal(output_directory / "journal.db") as journal:
        kinds = set(journal.list_entries()["kind"])
    assert kinds >= {"order", "count", "waste", "delivery", "transfer", "stop", "markdown"}


def test_demo_plan_has_orders_purchases_and_markdowns(plan, output_directory):
    assert plan.orders["store"].n_unique() == 4
    assert plan.ingredients["packs"].sum() > 0
    assert (output_directory / "markdowns.csv").exists()


def test_demo_plan_has_no_journal_warnings(plan):
    assert not [text for text in plan.warnings if "morning" in text or "contradict" in text]


def test_demo_ledger_matches_deliveries_file(review, output_directory):
    deliveries = read_units_table(output_directory / "deliveries.csv")
    rows = review.ledger.join(deliveries, on=ROW_KEYS, how="left")
    assert rows["delivered"].to_list() == rows["units"].fill_null(0).to_list()


def test_demo_ledger_delivers_undisrupted_orders_in_full(review):
    rows = review.ledger.filter(delivery="as sent")
    assert rows["ordered"].to_list() == rows["delivered"].to_list()


def test_demo_review_reports_simulated_disruptions(review):
    assert len(review.overrides) >= 3
    assert review.summary["cancelled"] > 0
    assert sum(not delivery["estimated"] for delivery in review.summary["short_vans"]) == 2


def test_demo_ledger_balances_before_unrecorded_loss(review):
    loss_date = SYNTHETIC_PLANNING_DATE - timedelta(SIMULATED_PLAN_DAYS - UNRECORDED_LOSS_DAY_INDEX)
    missing_units = review.ledger.filter(pl.col("date") < loss_date)["missing"].abs().sum()
    assert missing_units < 0.01 * review.summary["delivered"]


def test_demo_review_has_no_unexpected_warnings(review):
    assert not [text for text in review.warnings if "names markets" not in text]


def test_demo_review_estimates_true_demand(review, output_directory):
    rows = review.ledger.join(read_units_table(output_directory / "true_demand.csv"), on=ROW_KEYS)
    assert rows["demand"].sum() == approx(rows["units"].sum(), rel=0.05)


def test_demo_review_measures_shopper_response(review):
    assert set(review.summary["shoppers"]) == {"substitution", "markdown_lift"}


def test_demo_forecast_is_more_accurate_than_naive(review):
    accuracy = review.summary["forecasts"][1]
    assert accuracy["wape"] < accuracy["naive_wape"]
