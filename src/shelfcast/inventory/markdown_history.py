"""Past markdowns, and the estimated split of those days' sales between demand segments."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from shelfcast.arrays import Floats, Ints
from shelfcast.config.ordering import OrderSettings
from shelfcast.inventory.daily_transition import QUANTITY_EPSILON, compute_markdown_lifo_fraction
from shelfcast.inventory.inventory_state import InventoryBatches, InventoryState, MarkdownOffers
from shelfcast.inventory.item_parameters import (
    UNLIMITED_PERIODS,
    compute_shelf_lives,
    resolve_product_rows,
)
from shelfcast.panel.alignment import filter_rows_before_period, match_rows_to_series, sum_by_cell
from shelfcast.panel.panel import Panel
from shelfcast.tables.inputs import Inputs

# The markdown of one series in one past period.
MARKDOWN_HISTORY_DTYPE = np.dtype(
    [
        ("depth", "f4"),  # The discount, as a fraction of the price.
        ("units", "f4"),  # The units that were marked down.
        ("is_recorded", "?"),  # False if it is assumed, because the products table requires it.
        ("lifo_fraction", "f4"),  # The fraction of the sales that took the freshest unit.
        ("sold_at_markdown", "f4"),  # The units sold at the reduced price.
        ("induced_sales", "f4"),  # The part of `sold_at_markdown` that the markdown induced.
    ]
)


class MarkdownResponse(NamedTuple):
    """The assumed response of demand to a markdown. Both effects are linear in its depth."""

    lifo_fraction: float  # The fraction of demand that takes the freshest unit at full price.
    switch_rate: float  # The fraction of LIFO demand that moves to older units, per unit of depth.
    demand_lift: float  # Induced demand as a fraction of regular demand, per unit of depth.

    @classmethod
    def from_settings(cls, settings: OrderSettings) -> MarkdownResponse:
        """Return the response that `settings` assumes."""
        return cls(settings.pick, settings.markdown_switch, settings.markdown_lift)

    def compute_lifo_fraction(self, depth: Floats) -> Floats:
        """Return the fraction of regular demand that stays LIFO at each markdown `depth`."""
        return compute_markdown_lifo_fraction(self.lifo_fraction, self.switch_rate, depth)

    def estimate_induced_sales(
        self, sales: Floats, depth: Floats, markdown_units: Floats
    ) -> Floats:
        """Return the part of `sales` that a markdown of `markdown_units` by `depth` induced.

        Induced demand gets its expected share of `sales`, up to the marked-down units that FIFO
        demand leaves. All arrays have the same shape.
        """
        lifo_fraction, lift = self.compute_lifo_fraction(depth), self.demand_lift * depth
        unclaimed_units = markdown_units - (1 - lifo_fraction) * sales + QUANTITY_EPSILON / 2
        max_induced_sales = unclaimed_units / lifo_fraction.clip(QUANTITY_EPSILON / 1e6)
        return np.minimum(sales * lift / (1 + lift), max_induced_sales).clip(0, markdown_units)

    def estimate_markdown_sales(self, sales: Floats, markdowns: np.ndarray) -> Floats:
        """Return the part of `sales` made at the reduced price, to induced and to FIFO demand.

        `markdowns` has the shape of `sales`, and the dtype `MARKDOWN_HISTORY_DTYPE`.
        """
        return np.minimum(markdowns["units"], sales - self.estimate_lifo_sales(sales, markdowns))

    def estimate_lifo_sales(self, sales: Floats, markdowns: np.ndarray) -> Floats:
        """Return the part of `sales` that took the freshest unit in spite of `markdowns`."""
        return self.compute_lifo_fraction(markdowns["depth"]) * (sales - markdowns["induced_sales"])


def attach_markdown_history(panel: Panel, inputs: Inputs, response: MarkdownResponse) -> Panel:
    """Return `panel` with `markdowns` [past period, series], of `MARKDOWN_HISTORY_DTYPE`.

    The markdowns are those that `inputs` records or requires. `response` splits their sales.
    """
    markdowns = np.zeros(panel.units.shape, MARKDOWN_HISTORY_DTYPE)
    sales = np.nan_to_num(panel.units)
    _fill_recorded_markdowns(markdowns, panel, inputs.entries)
    if inputs.products is not None and panel.delivered_units is not None:
        product_rows = resolve_product_rows(inputs.products, panel)
        _fill_required_markdowns(markdowns, panel, product_rows, response)
    markdowns["induced_sales"] = response.estimate_induced_sales(
        sales, markdowns["depth"], markdowns["units"]
    )
    lifo_sales = response.estimate_lifo_sales(sales, markdowns)
    markdowns["lifo_fraction"] = np.where(
        sales > 0, lifo_sales / sales.clip(QUANTITY_EPSILON), response.lifo_fraction
    )
    markdowns["sold_at_markdown"] = response.estimate_markdown_sales(sales, markdowns)
    return replace(panel, markdowns=markdowns)


def _fill_recorded_markdowns(markdowns: Any, panel: Panel, entries: pl.DataFrame) -> None:
    """Fill `markdowns` from the journal's `entries`. The last entry for a batch and day applies."""
    rows = entries.filter(kind="markdown")
    rows = rows.select("store", "item", "day", "expires", "units", "cut", "entry")
    rows = match_rows_to_series(rows, panel.series)
    rows = rows.filter(pl.col("entry") == pl.max("entry").over("series", "day", "expires"))
    rows = rows.with_columns(period=panel.periods.to_index(rows["day"].to_numpy()))
    rows = filter_rows_before_period(rows, panel.today_index)
    cells = (rows["period"] * panel.series_count + rows["series"]).to_numpy()
    markdowns["is_recorded"] = sum_by_cell(cells, None, markdowns.shape) > 0
    markdowns["units"] = sum_by_cell(cells, rows["units"].to_numpy(), markdowns.shape)
    depth_sums = sum_by_cell(cells, (rows["units"] * rows["cut"]).to_numpy(), markdowns.shape)
    markdowns["depth"] = depth_sums / markdowns["units"].clip(QUANTITY_EPSILON)


def _fill_required_markdowns(
    markdowns: Any, panel: Panel, product_rows: pl.DataFrame, response: MarkdownResponse
) -> None:
    """Add to `markdowns` those that `full_price_days` requires, on days without a recorded one.

    The inventory is rebuilt from the deliveries and sales of `panel`. Units that are past their
    full-price days get the smallest allowed depth.
    """
    assert panel.delivered_units is not None
    shelf_life, life_after_cook = compute_shelf_lives(product_rows, panel)
    life = np.minimum(shelf_life, life_after_cook - 1).clip(1)
    full_price_column = product_rows["full_price_days"].fill_null(UNLIMITED_PERIODS)
    full_price_days = full_price_column.to_numpy().astype(int)
    min_depth = product_rows["markdowns"].list.min().fill_null(0).to_numpy()

    series_indices: Ints = np.flatnonzero((full_price_days < life) & (min_depth > 0))
    series_count = len(series_indices)
    life, min_depth = life[series_indices], min_depth[series_indices]
    full_price_days = full_price_days[series_indices]
    delivered = np.nan_to_num(panel.delivered_units[:, series_indices])
    sales = np.nan_to_num(panel.units[:, series_indices])
    inventory = InventoryState(series_count)
    first_delivery_day = np.flatnonzero(delivered.any(1)).min(initial=panel.today_index)
    for day in range(first_delivery_day, panel.today_index):
        inventory.add_batches(
            InventoryBatches(
                np.arange(series_count), delivered[day], np.full(series_count, day), day + life - 1
            )
        )
        max_expiry_period = day - full_price_days + life - 1
        aged_units = _sum_units_expiring_by(inventory, max_expiry_period)
        day_markdowns = markdowns[day, series_indices]
        is_assumed = ~day_markdowns["is_recorded"] & (aged_units > QUANTITY_EPSILON)
        day_markdowns["units"][is_assumed] = aged_units[is_assumed]
        day_markdowns["depth"][is_assumed] = min_depth[is_assumed]
        markdowns[day, series_indices] = day_markdowns

        depth = day_markdowns["depth"].astype(float)
        induced_sales = response.estimate_induced_sales(sales[day], depth, day_markdowns["units"])
        lifo_fraction = response.compute_lifo_fraction(depth)
        offers = MarkdownOffers(lifo_fraction, induced_sales, max_expiry_period)
        median_variate = np.full(series_count, 0.5)
        inventory.simulate_day_with_markdowns(
            day, sales[day] - induced_sales, offers, median_variate
        )


def _sum_units_expiring_by(inventory: InventoryState, max_expiry_period: Ints) -> Floats:
    batches = inventory.get_batches()
    is_expiring = batches.expiry_period <= max_expiry_period[batches.series_index]
    expiring_units = np.where(is_expiring, batches.units, 0.0)
    return np.bincount(batches.series_index, expiring_units, inventory.series_count).astype(float)
