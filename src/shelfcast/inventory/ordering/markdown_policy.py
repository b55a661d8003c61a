"""The markdowns that each series allows, and the markdown list of one planning date."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from shelfcast.arrays import Bools, Floats, Ints
from shelfcast.inventory.inventory_state import InventoryBatches, InventoryState, MarkdownOffers
from shelfcast.inventory.item_parameters import UNLIMITED_PERIODS, ItemParameters
from shelfcast.inventory.markdown_history import MarkdownResponse
from shelfcast.inventory.ordering.markdown_optimizer import (
    MARKDOWN_DECISION_DTYPE,
    MARKDOWN_RULE_DTYPE,
    MAX_MARKDOWN_LEVELS,
    optimize_orders_or_markdowns,
)
from shelfcast.inventory.ordering.perishable_newsvendor import (
    MAX_SHELF_LIFE_PERIODS,
    ORDER_DECISION_DTYPE,
    DemandPaths,
)
from shelfcast.inventory.ordering.sample_paths import SamplePaths
from shelfcast.panel.panel import PanelIndex

MARKDOWN_LIST_SCHEMA = pl.Schema(
    {
        "store": pl.String,
        "item": pl.String,
        "name": pl.String,
        "date": pl.Date,
        "expires": pl.Date,
        "units": pl.Float64,
        "cut": pl.Float64,
        "price": pl.Float64,
        "expected_gain": pl.Float64,
        "required": pl.Boolean,
        "response": pl.String,
    }
)
# Replaces the calibrated discount where markdowns are required, because leftovers that must be
# marked down hardly reduce the next order.
MARKDOWN_LEFTOVER_COST_DISCOUNT = 0.9
# The run time of a line with markdowns, relative to one without.
MARKDOWN_LINE_RELATIVE_COST = 20


class MarkdownDecisions(NamedTuple):
    """One day's markdowns. Each field is [series]."""

    depth: Floats  # The discount as a fraction of the price, or 0.
    max_expiry_period: Ints  # All batches that expire by this period get the same discount.
    expected_gain: Floats
    is_required: Bools
    full_price: Floats
    mean_demand: Floats  # The day's mean regular demand.


class MarkdownLineTerms(NamedTuple):
    """The fields of a markdown rule that depend on the planning period. Each is [line]."""

    price: Floats
    delivery_gap: Ints
    last_menu_day: Ints  # Counted from the planning period.


@dataclass(frozen=True)
class MarkdownPolicy:
    """The markdown rule of each series."""

    rules: np.ndarray  # [series], of `MARKDOWN_RULE_DTYPE`.

    @classmethod
    def from_products(
        cls,
        product_rows: pl.DataFrame,
        item_parameters: ItemParameters,
        is_integer: Bools,
        lifo_fraction: float,
        switch_rate: float,
        demand_lift: float,
    ) -> Self | None:
        """Return the policy that `product_rows` defines, or None if it allows no markdown.

        `product_rows`, `item_parameters` and `is_integer` have one entry for each series. The
        other parameters are the fields of `MarkdownResponse`.
        """
        depths = product_rows["markdowns"].fill_null([])
        rules = np.zeros(len(product_rows), MARKDOWN_RULE_DTYPE)
        rules["shelf_life"] = np.minimum(
            item_parameters.shelf_life, item_parameters.life_after_cook - 1
        ).clip(1)
        is_eligible = item_parameters.is_orderable & (rules["shelf_life"] < MAX_SHELF_LIFE_PERIODS)
        rules["level_count"] = 1 + np.where(is_eligible, depths.list.len().to_numpy(), 0)
        for index in range(MAX_MARKDOWN_LEVELS):
            rules["depths"][:, index + 1] = depths.list.get(index, null_on_oob=True).fill_null(0)
        markdown_days = product_rows["markdown_days"].fill_null(1)
        rules["markdown_days"] = markdown_days.clip(0, MAX_SHELF_LIFE_PERIODS)
        full_price_days = product_rows["full_price_days"].fill_null(UNLIMITED_PERIODS)
        rules["full_price_days"] = full_price_days.clip(0, UNLIMITED_PERIODS)
        rules["cost"] = item_parameters.cost
        rules["is_integer"] = is_integer
        rules["lifo_fraction"] = lifo_fraction
        rules["switch_rate"] = switch_rate
        rules["demand_lift"] = demand_lift
        policy = cls(rules)
        return policy if policy.is_allowed.any() else None

    def select_series(self, series_indices: Ints) -> Self:
        """Return the policy of `series_indices`."""
        return replace(self, rules=self.rules[series_indices])

    @property
    def response(self) -> MarkdownResponse:
        """The assumed response, which is the same for all series."""
        rule = self.rules[0]
        return MarkdownResponse(
            float(rule["lifo_fraction"]), float(rule["switch_rate"]), float(rule["demand_lift"])
        )

    @property
    def is_allowed(self) -> Bools:
        """[series]: the series allows a markdown."""
        return self.rules["level_count"] > 1

    @property
    def required_only_policy(self) -> Self:
        """A benchmark: only units past their full-price days are marked down, by the minimum."""
        rules = self.rules.copy()
        is_required = rules["full_price_days"] < UNLIMITED_PERIODS
        rules["level_count"] = np.where(is_required, rules["level_count"].clip(max=2), 1)
        rules["markdown_days"] = 0
        return replace(self, rules=rules)

    @property
    def deepest_last_day_policy(self) -> Self:
        """A benchmark that many stores follow: the deepest markdown on every unit's last day."""
        rules = self.rules.copy()
        rules["depths"][:, 1] = rules["depths"].max(1)
        rules["level_count"] = rules["level_count"].clip(max=2)
        rules["markdown_days"] = 1
        rules["is_required_on_last_day"] = True
        return replace(self, rules=rules)

    def find_eligible_series(
        self, batches: InventoryBatches, day: int, last_menu_period: Ints
    ) -> Ints:
        """Return the sorted indices of the series with `batches` that may be marked down on `day`.

        A batch expires no later than `last_menu_period` [series].
        """
        rules = self.rules[batches.series_index]
        last_day = np.minimum(batches.expiry_period, last_menu_period[batches.series_index])
        remaining_days = last_day - day
        first_day = np.minimum(
            batches.arrival_period, batches.expiry_period - rules["shelf_life"] + 1
        )
        is_near_expiry = remaining_days < rules["markdown_days"]
        is_past_full_price = day - first_day >= rules["full_price_days"]
        is_eligible = (is_near_expiry | is_past_full_price) & (rules["level_count"] > 1)
        is_on_hand = (batches.arrival_period <= day) & (remaining_days >= 0)
        return np.unique(batches.series_index[is_eligible & is_on_hand])

    def optimize_lines(
        self,
        lines: np.ndarray,
        terms: MarkdownLineTerms,
        inventory: InventoryState,
        sample_paths: SamplePaths,
        *,
        is_ordering: bool,
    ) -> np.ndarray:
        """Return the order of each of `lines` if `is_ordering`, or else its series' markdown.

        The result has the dtype `ORDER_DECISION_DTYPE` or `MARKDOWN_DECISION_DTYPE`. `terms`
        completes the rules of `lines`, which are simulated from `inventory` over `sample_paths`.
        """
        rules = self.rules[lines["series_index"]]
        rules["price"] = terms.price
        rules["delivery_gap"] = terms.delivery_gap
        rules["last_menu_day"] = terms.last_menu_day
        is_required = rules["full_price_days"] < rules["shelf_life"]
        is_required |= rules["is_required_on_last_day"]
        lines = lines.copy()
        lines["leftover_cost_discount"][is_required] = MARKDOWN_LEFTOVER_COST_DISCOUNT

        def fill_decisions(
            paths: DemandPaths, lines: np.ndarray, decisions: np.ndarray, rules: np.ndarray
        ) -> None:
            orders = decisions if is_ordering else np.zeros(0, ORDER_DECISION_DTYPE)
            markdowns = np.zeros(0, MARKDOWN_DECISION_DTYPE) if is_ordering else decisions
            optimize_orders_or_markdowns(
                lines, rules, inventory.kernel_arrays, paths, orders, markdowns
            )

        dtype = ORDER_DECISION_DTYPE if is_ordering else MARKDOWN_DECISION_DTYPE
        return sample_paths.run_kernel(
            fill_decisions, lines, dtype, rules, cost_per_line=MARKDOWN_LINE_RELATIVE_COST
        )

    def sample_offers(
        self, markdowns: MarkdownDecisions, rng: np.random.Generator | None
    ) -> MarkdownOffers:
        """Return the demand response to `markdowns`.

        Induced demand is Poisson. It equals its mean if `rng` is None or the item is weighed.
        """
        induced_demand = self.rules["demand_lift"] * markdowns.depth * markdowns.mean_demand
        if rng is not None:
            induced_demand = np.where(
                self.rules["is_integer"], rng.poisson(induced_demand), induced_demand
            )
        return MarkdownOffers(
            self.response.compute_lifo_fraction(markdowns.depth),
            induced_demand,
            np.where(markdowns.depth > 0, markdowns.max_expiry_period, -UNLIMITED_PERIODS),
        )


def build_markdown_list(
    markdowns: MarkdownDecisions,
    batches: InventoryBatches,
    series_table: pl.DataFrame,
    panel_index: PanelIndex,
) -> pl.DataFrame:
    """Return a row of `MARKDOWN_LIST_SCHEMA` for each series and expiry date in `markdowns`.

    The units are those of `batches` on the planning date of `panel_index`, and the labels come
    from `series_table`. A series' expected gain is divided between its rows by their units.
    """
    planning_period, periods = panel_index.today_index, panel_index.periods
    batches = batches.filter_batches(
        (batches.arrival_period <= planning_period)
        & (batches.expiry_period >= planning_period)
        & (markdowns.depth[batches.series_index] > 0)
        & (batches.expiry_period <= markdowns.max_expiry_period[batches.series_index])
    )
    keys = "series_index", "expiry_period"
    rows = pl.DataFrame(batches._asdict()).group_by(keys).agg(pl.sum("units").round(2)).sort(keys)
    series_indices = rows["series_index"].to_numpy()
    unit_share = pl.col("units") / pl.sum("units").over("series_index")
    rows = rows.hstack(series_table[series_indices].select("store", "item", "name")).with_columns(
        date=periods.to_date(planning_period),
        expires=periods.to_dates(rows["expiry_period"].to_numpy()),
        cut=markdowns.depth[series_indices],
        price=(markdowns.full_price * (1 - markdowns.depth))[series_indices].round(2),
        expected_gain=(unit_share * markdowns.expected_gain[series_indices]).round(2),
        required=markdowns.is_required[series_indices],
        response=pl.lit("assumed"),
    )
    rows = rows.filter(pl.col("units") > 0)
    return rows.select(MARKDOWN_LIST_SCHEMA.names()).cast(MARKDOWN_LIST_SCHEMA)
