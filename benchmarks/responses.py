"""Measure the coverage of the intervals that `review` gives for the shoppers' response.

    python benchmarks/responses.py [CHAINS] [FIRST SEED] [--planned]

Each generated retailer resembles the demo's, with a rotating menu, promotions, weather and drift.
It orders by a baseline rule with a random safety factor, and marks last-day units down by 30% if
they exceed an average day's sales. Its substitution rate is drawn from 0 to 0.9, and its markdown
lift from 0 to 4. `review` receives neither, and estimates both from eight weeks of deliveries,
sales and recorded markdowns.

With --planned, each retailer has 47 stores and is simulated as the demo is: shelfcast chooses the
orders and markdowns of its last 24 days, with inventory discrepancies, and `review` reads that
journal.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import polars as pl

import shelfcast
from shelfcast.journal.repository import open_journal
from shelfcast.journal.user_entries import record_entry
from shelfcast.pipeline.commands.demo import generate_demo_files
from shelfcast.synthetic.input_files import (
    RETAILER_SETTINGS_FILENAME,
    build_date_range_table,
    build_units_table,
)
from shelfcast.synthetic.retailer import (
    SYNTHETIC_PLANNING_DATE,
    TrueShopperResponse,
    generate_retailer,
)
from shelfcast.synthetic.sales_simulation import simulate_baseline_sales

# The sizes of the generated retailers. Consecutive seeds cycle through them.
STORE_COUNTS = (1, 5, 20, 47)
# The length of each retailer's sales history.
DAY_COUNT = 112
# The baseline rule's markdown, as a fraction of the price.
MARKDOWN_DEPTH = 0.3

# The `shoppers` part of a review's summary: for each option, its estimate and interval.
type ResponseEstimates = dict[str, dict[str, Any]]


class Scenario(NamedTuple):
    """The parameters of one generated retailer."""

    store_count: int
    true_response: TrueShopperResponse
    safety_factor: float


def estimate_baseline_response(
    seed: int, store_count: int, true_response: TrueShopperResponse, safety_factor: float = 0
) -> ResponseEstimates:
    """Review a retailer that orders by the baseline rule, with `safety_factor`."""
    retailer = generate_retailer(seed, store_count, DAY_COUNT, true_response)
    sales = simulate_baseline_sales(
        retailer, markdown_depth=MARKDOWN_DEPTH, safety_factor=safety_factor
    )
    markdowns = build_units_table(retailer, sales.marked_down_units, sales.marked_down_units > 0)
    markdown_lines = markdowns.rename({"date": "day"}).with_columns(
        cut=MARKDOWN_DEPTH, kind=pl.lit("markdown")
    )
    deliveries = build_units_table(retailer, sales.shipped_units, sales.shipped_units > 0)
    closed_dates = retailer.periods.to_dates(np.flatnonzero(retailer.is_closed))
    is_on_sale = retailer.is_on_sale[: retailer.today_index]
    with TemporaryDirectory() as directory:
        journal_path = Path(directory, "journal.db")
        with open_journal(journal_path, writable=True) as journal:
            journal.add_known_ids(
                {"store": retailer.stores["store"], "item": retailer.products["item"]}
            )
            record_entry(journal, "markdown", markdown_lines, SYNTHETIC_PLANNING_DATE, "stores")
        review = shelfcast.review(
            sales=build_units_table(retailer, sales.sold_units, is_on_sale),
            products=retailer.products.with_columns(markdowns=MARKDOWN_DEPTH),
            sent=deliveries.rename({"date": "delivery_date"}),
            locations=retailer.stores.select("store", "market", "deliveries"),
            menu=build_date_range_table(retailer, retailer.is_on_menu),
            calendar=pl.DataFrame({"date": closed_dates}).with_columns(closed=True),
            journal=journal_path,
            threads=1,
            quiet=True,
        )
    return review.summary["shoppers"]


def estimate_planned_response(
    seed: int, store_count: int, true_response: TrueShopperResponse
) -> ResponseEstimates:
    """Review a retailer whose latest orders and markdowns were chosen by shelfcast."""
    retailer = generate_retailer(seed, store_count, DAY_COUNT, true_response)
    with TemporaryDirectory() as directory:
        for name, content in generate_demo_files(retailer, seed, threads=1).items():
            Path(directory, name).write_bytes(content)
        # The two options replace the true values, which the settings file holds.
        review = shelfcast.review(
            settings=Path(directory, RETAILER_SETTINGS_FILENAME),
            substitution=0,
            markdown_lift=1,
            threads=1,
            quiet=True,
        )
    return review.summary["shoppers"]


def sample_scenario(seed: int) -> Scenario:
    """Return the scenario of `seed`, with a uniformly drawn response and safety factor."""
    rng = np.random.default_rng([seed, 1])
    substitution, markdown_lift, safety_factor = rng.uniform((0, 0, -0.5), (0.9, 4, 1.5))
    store_count = STORE_COUNTS[seed % len(STORE_COUNTS)]
    return Scenario(store_count, TrueShopperResponse(substitution, markdown_lift), safety_factor)


def evaluate_scenario(seed: int, *, is_planned: bool) -> list[dict[str, Any]]:
    """Return a row for each option, with its true value, its estimate and its interval."""
    store_count, true_response, safety_factor = sample_scenario(seed)
    if is_planned:
        store_count = max(STORE_COUNTS)
        estimates = estimate_planned_response(seed, store_count, true_response)
    else:
        estimates = estimate_baseline_response(seed, store_count, true_response, safety_factor)
    return [
        {"option": option, "stores": store_count, "true": true_value, **estimates[option]}
        for option, true_value in true_response._asdict().items()
    ]


def print_coverage(rows: list[dict[str, Any]]) -> None:
    """Print the coverage, width and bias of each option, by store count and overall."""
    true_value, estimate = pl.col("true"), pl.col("measured")
    is_covered = true_value.round(2).is_between("low", "high")
    aggregations = {
        "chains": pl.len(),
        "covered": is_covered.mean(),
        "width": (pl.col("high") - pl.col("low")).median(),
        "estimated": estimate.is_not_null().mean(),
        "covered_if_estimated": is_covered.filter(estimate.is_not_null()).mean(),
        "bias": (estimate - true_value).mean(),
    }
    results = pl.DataFrame(rows, infer_schema_length=None)
    by_store_count = results.group_by("option", "stores").agg(**aggregations)
    overall = results.group_by("option").agg(**aggregations)
    summary = pl.concat([by_store_count, overall], how="diagonal")
    with pl.Config(tbl_rows=-1, tbl_cols=-1, tbl_width_chars=120, float_precision=2):
        print(summary.sort("option", "stores", nulls_last=True))


def main() -> None:
    """Evaluate the scenario of each seed, and print the coverage of the intervals."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chain_count", metavar="CHAINS", nargs="?", type=int, default=120)
    parser.add_argument("first_seed", metavar="FIRST_SEED", nargs="?", type=int, default=1000)
    parser.add_argument("--planned", action="store_true")
    arguments = parser.parse_args()
    rows = []
    for seed in range(arguments.first_seed, arguments.first_seed + arguments.chain_count):
        rows.extend(evaluate_scenario(seed, is_planned=arguments.planned))
    print_coverage(rows)


if __name__ == "__main__":
    main()
