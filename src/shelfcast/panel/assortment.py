"""The assortment: which series exist, and when the input tables declare each to be on sale."""

from datetime import date, timedelta
from typing import NamedTuple

import numpy as np
import polars as pl

from shelfcast.arrays import Bools, Floats, Ints
from shelfcast.formatting import format_truncated_list
from shelfcast.panel.alignment import (
    compute_period_ranges,
    match_rows_to_series,
    sum_over_period_ranges,
)
from shelfcast.panel.periods import Periods, get_weekday
from shelfcast.panel.sales_stops import build_stop_mask
from shelfcast.run_log import RunLog
from shelfcast.tables.categorical import encode_as_indices, get_distinct_values
from shelfcast.tables.inputs import Inputs
from shelfcast.tables.keys import SERIES_KEYS

# The name of the only kitchen, if the tables name none.
DEFAULT_KITCHEN_NAME = "kitchen"
# For this many days after opening, a store still takes its assortment from other stores.
NEW_STORE_WINDOW_DAYS = 28


class AvailabilityMasks(NamedTuple):
    """The availability that the menu, the calendar, the locations and the stops declare."""

    is_unavailable: Bools  # [period, series]
    is_on_menu: Bools  # [period, series]
    has_menu_entry: Bools  # [series]: the menu lists the item at some time


def encode_series_keys(rows: pl.DataFrame) -> tuple[pl.DataFrame, Ints]:
    """Return the sorted distinct store and item pairs of `rows`, and each row's index in them."""
    stores, items = (get_distinct_values(rows[key]).sort() for key in SERIES_KEYS)
    store_indices = encode_as_indices(rows["store"], stores).to_numpy()
    item_indices = encode_as_indices(rows["item"], items).to_numpy()
    pair_codes = store_indices.astype(np.int64) * len(items) + item_indices
    if len(stores) * len(items) > 4 * len(rows):
        distinct_codes, series_indices = np.unique(pair_codes, return_inverse=True)
    else:  # A dense table of all pairs avoids the sort.
        is_present = np.zeros(len(stores) * len(items), bool)
        is_present[pair_codes] = True
        distinct_codes = np.flatnonzero(is_present)
        series_indices = (is_present.cumsum() - 1)[pair_codes]
    store_indices, item_indices = np.divmod(distinct_codes, max(len(items), 1))
    return pl.DataFrame([stores.gather(store_indices), items.gather(item_indices)]), series_indices


def build_series_table(inputs: Inputs, sold_series: pl.DataFrame, today: date) -> pl.DataFrame:
    """Return the sorted `store`, `item`, `market` and `is_cold_start` of every series.

    These are the `sold_series` and those with `is_cold_start`, which only the future rows,
    the menu or a store opening introduce.
    """
    series = sold_series
    if inputs.future is not None:
        series = pl.concat([series, _select_requested_series(inputs.future, sold_series)])
    if inputs.menu is not None:
        store_ids = pl.concat([series["store"], inputs.menu["store"].drop_nulls()])
        store_ids = pl.concat([store_ids, find_new_stores(inputs, today)["store"]])
        stores = join_markets(store_ids.unique().to_frame(), inputs)
        launched_series = _select_launched_series(inputs.menu, sold_series, stores, today)
        series = pl.concat([series, launched_series])
    series = pl.concat([series, _select_new_store_series(inputs, series, today)])
    series = join_markets(series.unique(), inputs)
    series = series.join(sold_series.with_columns(is_cold_start=False), on=SERIES_KEYS, how="left")
    return series.with_columns(pl.col("is_cold_start").fill_null(True)).sort(SERIES_KEYS)


def find_new_stores(inputs: Inputs, today: date) -> pl.DataFrame:
    """Return the `store`, `like` and `scale` of stores that opened recently or have yet to open."""
    if inputs.locations is None or "store" not in inputs.sales.key_columns:
        return pl.DataFrame(schema={"store": pl.String, "like": pl.String, "scale": pl.Float64})
    is_recent = pl.col("opens") > today - timedelta(NEW_STORE_WINDOW_DAYS)
    is_undated_with_analog = pl.col("opens").is_null() & pl.col("like").is_not_null()
    stores = inputs.locations.filter(is_recent | is_undated_with_analog)
    if stores["opens"].has_nulls():
        stores = stores.filter(is_recent | ~pl.col("store").is_in(inputs.sales.store_ids))
    return stores.select("store", "like", "scale")


def join_markets(rows: pl.DataFrame, inputs: Inputs) -> pl.DataFrame:
    """Return `rows` with the `market` of each row's store."""
    return rows.join(inputs.markets, on="store", how="left", maintain_order="left")


def _select_new_store_series(inputs: Inputs, series: pl.DataFrame, today: date) -> pl.DataFrame:
    """Pair each new store with the items recently sold by its analog, or else by any store."""
    new_stores = find_new_stores(inputs, today)
    if new_stores.is_empty():
        return series.clear()
    recent_series = inputs.sales.select_distinct_sold(
        today - timedelta(NEW_STORE_WINDOW_DAYS), today, *SERIES_KEYS
    )
    with_analog = new_stores.join(recent_series, left_on="like", right_on="store")
    without_analog = new_stores.join(with_analog, on="store", how="anti")
    without_analog = without_analog.join(recent_series.select("item").unique(), how="cross")
    return pl.concat([with_analog.select(SERIES_KEYS), without_analog.select(SERIES_KEYS)])


def _select_requested_series(future: pl.DataFrame, sold_series: pl.DataFrame) -> pl.DataFrame:
    """Return the series that the `future` rows request.

    Rows without a store add only items that no store has sold, and vice versa.
    """
    pairs = future.select(SERIES_KEYS).unique()
    for wildcard_key, other_key in (SERIES_KEYS, SERIES_KEYS[::-1]):
        if pairs[wildcard_key].has_nulls():
            new_ids = pairs.select(other_key).drop_nulls()
            new_ids = new_ids.join(sold_series, on=other_key, how="anti")
            wildcard_ids = sold_series.select(wildcard_key).unique()
            return new_ids.join(wildcard_ids, how="cross").select(SERIES_KEYS)
    return pairs


def _select_launched_series(
    menu: pl.DataFrame, sold_series: pl.DataFrame, stores: pl.DataFrame, today: date
) -> pl.DataFrame:
    """Return the series that the current rows of `menu` introduce.

    A chain-wide row does not add an existing item to existing stores that never carried it.
    """
    current_menu = menu.filter((pl.col("last_day") >= today).fill_null(True))
    has_location = pl.col("store").is_not_null() | pl.col("market").is_not_null()
    rows = match_rows_to_series(current_menu.with_columns(has_location=has_location), stores)
    rows = rows.with_columns(store=stores["store"].gather(rows["series"]))
    is_new_id = [~pl.col(key).is_in(sold_series[key].unique().implode()) for key in SERIES_KEYS]
    rows = rows.filter(pl.any_horizontal("has_location", *is_new_id))
    return rows.select(SERIES_KEYS).drop_nulls()


def build_availability_masks(
    inputs: Inputs, series: pl.DataFrame, periods: Periods, today_index: int, period_count: int
) -> AvailabilityMasks:
    """Return the declared availability of `series` over the first `period_count` periods."""
    shape = period_count, len(series)
    is_unavailable = build_closure_mask(inputs, series, periods, period_count)
    is_unavailable |= build_stop_mask(inputs.entries, series, periods, period_count)
    if inputs.menu is None:
        return AvailabilityMasks(is_unavailable, np.zeros(shape, bool), np.zeros(len(series), bool))
    menu_rows = match_rows_to_series(inputs.menu, series)
    series_indices = menu_rows["series"].to_numpy()
    starts, stops = compute_period_ranges(menu_rows, periods, period_count)
    is_on_menu = sum_over_period_ranges(starts, stops, series_indices, 1.0, shape) > 0
    has_menu_entry = series["item"].is_in(inputs.menu["item"].unique().implode()).to_numpy()
    if "item" not in inputs.sales.key_columns and len(menu_rows):
        has_menu_entry = np.ones(len(series), bool)
    # A menu often lists only the latest date ranges, so it does not apply to earlier periods.
    menu_starts = np.full(len(series), today_index)
    np.minimum.at(menu_starts, series_indices, starts)
    is_unavailable = is_unavailable | (
        has_menu_entry & ~is_on_menu & (np.arange(period_count)[:, None] >= menu_starts)
    )
    return AvailabilityMasks(is_unavailable, is_on_menu, has_menu_entry)


def build_closure_mask(
    inputs: Inputs, series: pl.DataFrame, periods: Periods, period_count: int
) -> Bools:
    """Return [period, series]: the store is declared closed, or has not opened yet."""
    is_closed = np.zeros((period_count, len(series)), bool)
    locations = inputs.locations
    if periods.unit == "day":
        if locations is not None:
            bitmasks = get_location_column(locations, series, "closed_days").fill_null(0)
            is_closed = expand_weekday_bitmask(bitmasks.to_numpy(), periods, period_count)
        is_closed = apply_calendar_exceptions(is_closed, inputs.calendar, "closed", series, periods)
    if locations is not None and locations["opens"].count():
        opening_dates = get_location_column(locations, series, "opens")
        opening_periods = periods.to_index(opening_dates.fill_null(periods.to_date(0)).to_numpy())
        is_closed |= np.arange(period_count)[:, None] < opening_periods
    return is_closed


def get_location_column(locations: pl.DataFrame, series: pl.DataFrame, column: str) -> pl.Series:
    """Return the `column` of `locations` for the store of each row of `series`."""
    rows = series.select("store").join(locations, on="store", how="left", maintain_order="left")
    return rows[column]


def get_store_kitchens(inputs: Inputs, stores: pl.DataFrame) -> pl.Series:
    """Return the kitchen that supplies each of `stores`."""
    kitchens = [] if inputs.kitchens is None else inputs.kitchens["kitchen"].unique().to_list()
    default_kitchen = kitchens[0] if len(kitchens) == 1 else DEFAULT_KITCHEN_NAME
    if inputs.locations is None:
        return pl.repeat(default_kitchen, len(stores), eager=True).alias("kitchen")
    return get_location_column(inputs.locations, stores, "kitchen").fill_null(default_kitchen)


def expand_weekday_bitmask(bitmasks: Ints, periods: Periods, period_count: int) -> Bools:
    """Return [period, series]: the weekday's bit is set in `bitmasks`. Bit 0 is Monday."""
    is_set_by_weekday = (bitmasks >> np.arange(7)[:, None]) & 1 > 0
    return is_set_by_weekday[get_weekday(periods.to_dates(np.arange(period_count)))]


def apply_calendar_exceptions(
    mask: Bools, calendar: pl.DataFrame | None, column: str, series: pl.DataFrame, periods: Periods
) -> Bools:
    """Overwrite `mask` [period, series] in place with the `column` of `calendar`, and return it."""
    if calendar is not None:
        rows = match_rows_to_series(calendar.drop_nulls(column), series)
        period_indices = periods.to_index(rows["date"].to_numpy())
        is_in_range = (period_indices >= 0) & (period_indices < len(mask))
        rows = rows.with_columns(period=period_indices).filter(is_in_range)
        mask[rows["period"], rows["series"]] = rows[column].to_numpy()
    return mask


def resolve_analog_series(
    inputs: Inputs, series: pl.DataFrame, today: date, log: RunLog
) -> tuple[Ints, Floats]:
    """Return the panel's `analog_series` and `analog_scale`, both [series].

    They come from the `like` and `scale` columns of the menu and the locations.
    """
    rows = series.select(*SERIES_KEYS, like_item="item", scale=pl.lit(1.0)).with_row_index("series")
    has_history = ~series["is_cold_start"]
    sold_series = series.select(SERIES_KEYS).with_row_index("analog").filter(has_history)
    new_stores = find_new_stores(inputs, today)
    _warn_unknown_analogs(new_stores["like"], sold_series["store"], "locations", log)
    if inputs.menu is not None:
        menu_rows = match_rows_to_series(inputs.menu, series).cast({"series": rows["series"].dtype})
        for column, menu_column in (("scale", "scale"), ("like_item", "like")):
            latest_rows = menu_rows.drop_nulls(menu_column).unique("series", keep="last")
            updates = latest_rows.select("series", pl.col(menu_column).alias(column))
            rows = rows.update(updates, on="series")
        _warn_unknown_analogs(menu_rows["like"], sold_series["item"], "menu", log)
    rows = rows.join(new_stores, on="store", how="left", suffix="_of_store", maintain_order="left")
    rows = rows.with_columns(like_store=pl.coalesce("like", "store"))
    for analog_column, item_column in (("same_item", "item"), ("other_item", "like_item")):
        analogs = sold_series.rename(
            {"store": "like_store", "item": item_column, "analog": analog_column}
        )
        rows = rows.join(analogs, on=["like_store", item_column], how="left", maintain_order="left")
    # In a new store, the same item in the analog store is a better predictor than another item.
    same_item = pl.when(pl.col("like").is_not_null()).then("same_item")
    other_item = pl.when(pl.col("like_item") != pl.col("item")).then("other_item")
    item_scale = pl.when(same_item.is_null()).then("scale").otherwise(1)
    analogs = rows.select(
        analog=pl.coalesce(same_item, other_item).cast(pl.Int64).fill_null(-1),
        scale=item_scale * pl.col("scale_of_store").fill_null(1),
    )
    return analogs["analog"].to_numpy(), analogs["scale"].to_numpy().astype(np.float32)


def _warn_unknown_analogs(
    analog_ids: pl.Series, sold_ids: pl.Series, table_name: str, log: RunLog
) -> None:
    if unknown_ids := set(analog_ids.drop_nulls()) - set(sold_ids):
        log.warning(
            f"The `like` in the {table_name} names {sold_ids.name}s without sales, "
            f"so peers stand in: {format_truncated_list(sorted(unknown_ids))}."
        )
