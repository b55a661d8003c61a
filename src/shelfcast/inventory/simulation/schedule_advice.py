"""The recommended delivery schedule of each store, and the reason for the recommendation."""

import polars as pl

from shelfcast.config.parsers import DAILY_WEEKDAY_MASK
from shelfcast.inventory.simulation.schedule_ranking import format_weekday_mask

# The values of the `advice` column.
ADVICE_KEEP = "keep"
ADVICE_LOWER_COST = "pays"
ADVICE_CURRENT_DISALLOWED = "barred"
ADVICE_ALIGN_ROUTE = "shared"  # The stores of one route do not all have the same schedule.
ADVICE_NONE_ALLOWED = "none allowed"
# Groups the stores by route. A store without a route is a group of one.
ROUTE_GROUP_KEYS = "route", pl.when(pl.col("route").is_null()).then("store").alias("unrouted_store")


def add_schedule_advice(ranking: pl.DataFrame, stores: pl.DataFrame) -> pl.DataFrame:
    """Return `ranking` with `allowed`, and with `advice` on each store's recommended row.

    `stores` has each store's `route`, `allowed_days` and `closed_days`. The stores of a route get
    the same advice. They keep their current schedule if they share it and it ties with the best.
    """
    store_days = pl.col("allowed_days") & ~pl.col("closed_days")
    route_days = stores.select("store", route_days=store_days.bitwise_and().over(ROUTE_GROUP_KEYS))
    mask_by_text = {format_weekday_mask(mask): mask for mask in range(1, DAILY_WEEKDAY_MASK + 1)}
    disallowed_days = pl.col("days").replace_strict(mask_by_text) & ~pl.col("route_days")
    ranking = (
        ranking.join(route_days, "store", maintain_order="left")
        .with_columns(allowed=disallowed_days == 0)
        .drop("route_days")
    )

    is_current, is_allowed = pl.col("current"), pl.col("allowed")
    has_one_schedule = pl.col("days").filter(is_current).n_unique() == 1
    has_unscheduled_store = is_current.sum() < pl.col("store").n_unique()
    advice = (
        pl.when(~is_allowed.any())
        .then(pl.lit(ADVICE_NONE_ALLOWED))
        .when((is_current & ~is_allowed).any())
        .then(pl.lit(ADVICE_CURRENT_DISALLOWED))
        .when(~has_one_schedule | has_unscheduled_store)
        .then(pl.lit(ADVICE_ALIGN_ROUTE))
        .when((is_current & pl.col("tie")).any())
        .then(pl.lit(ADVICE_KEEP))
        .otherwise(pl.lit(ADVICE_LOWER_COST))
    )
    ranking = ranking.with_columns(advice=advice.over(ROUTE_GROUP_KEYS))
    is_unchanged = pl.col("advice").is_in([ADVICE_KEEP, ADVICE_NONE_ALLOWED])
    keeps_current = is_unchanged & is_current.any().over("store")
    is_recommended = pl.when(keeps_current).then(is_current).otherwise(pl.col("rank") == 1)
    return ranking.with_columns(advice=pl.when(is_recommended).then("advice"))
