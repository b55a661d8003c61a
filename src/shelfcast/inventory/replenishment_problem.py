"""Assembly of the input tables into an ordering policy for every series."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from shelfcast.arrays import Bools, Ints
from shelfcast.config.ordering import OrderSettings
from shelfcast.config.parsers import DAILY_WEEKDAY_MASK
from shelfcast.errors import InputError, OptionName
from shelfcast.formatting import format_truncated_list
from shelfcast.inventory.delivery_schedule import MAX_DELIVERY_GAP_PERIODS, DeliverySchedule
from shelfcast.inventory.item_parameters import (
    build_item_parameters,
    resolve_product_rows,
)
from shelfcast.inventory.markdown_history import MarkdownResponse
from shelfcast.inventory.ordering.kitchen_capacity import KitchenConstraints
from shelfcast.inventory.ordering.markdown_policy import MarkdownPolicy
from shelfcast.inventory.ordering.overrides import PlannerOverrides
from shelfcast.inventory.ordering.policy import (
    FIFO_LEFTOVER_COST_DISCOUNT,
    MIXED_LEFTOVER_COST_DISCOUNT,
    OrderingPolicy,
)
from shelfcast.inventory.substitution import SubstitutionGroups
from shelfcast.panel.assortment import (
    apply_calendar_exceptions,
    build_closure_mask,
    expand_weekday_bitmask,
    get_store_kitchens,
)
from shelfcast.panel.panel import PanelIndex
from shelfcast.panel.periods import Periods
from shelfcast.run_log import RunLog
from shelfcast.tables.inputs import Inputs

SERIES_TABLE_COLUMNS = (
    "store",
    "item",
    "market",
    "name",
    "recipe",
    "kitchen",
    "unorderable_reason",
)


@dataclass(frozen=True)
class ReplenishmentProblem:
    """An ordering policy, with the tables that label its series and delivery calendars."""

    policy: OrderingPolicy
    series_table: pl.DataFrame  # One row for each series, with `SERIES_TABLE_COLUMNS`.
    calendar_table: pl.DataFrame  # One row for each calendar, with its store and delivery terms.

    def select_series(self, series_indices: Ints) -> ReplenishmentProblem:
        """Return the problem of `series_indices`, which are the sorted series of some stores."""
        calendar_indices = np.unique(self.policy.delivery_schedule.calendar_index[series_indices])
        return ReplenishmentProblem(
            self.policy.select_series(series_indices),
            self.series_table[series_indices],
            self.calendar_table[calendar_indices],
        )


def build_replenishment_problem(
    inputs: Inputs, panel_index: PanelIndex, is_integer: Bools, settings: OrderSettings, log: RunLog
) -> ReplenishmentProblem:
    """Return the problem that `inputs` and `settings` define for the series of `panel_index`.

    `is_integer` [series] is false for items sold by weight. Inputs that have no effect are
    reported to `log`. Raise `InputError` if the kitchens table or an override applies to nothing.
    """
    assert inputs.products is not None
    product_rows = resolve_product_rows(inputs.products, panel_index)
    series_rows = _build_series_rows(inputs, panel_index, product_rows, settings, log)
    calendar_table, delivery_schedule = _build_calendars(inputs, panel_index, series_rows)
    kitchen_constraints = overrides = None
    if inputs.kitchens is not None:
        _validate_kitchens(inputs, series_rows, log)
        kitchen_constraints = KitchenConstraints.from_table(
            inputs.kitchens, series_rows.select("kitchen", "recipe"), panel_index.periods
        )
    if inputs.overrides is not None:
        _validate_overrides(inputs, panel_index, product_rows)
        overrides = PlannerOverrides.from_table(inputs.overrides, panel_index)
    item_parameters = build_item_parameters(product_rows, panel_index, is_integer)
    markdown_policy = None
    if _has_usable_markdowns(product_rows, panel_index.periods, log):
        markdown_policy = MarkdownPolicy.from_products(
            product_rows, item_parameters, is_integer, *MarkdownResponse.from_settings(settings)
        )
    discount = MIXED_LEFTOVER_COST_DISCOUNT if settings.pick else FIFO_LEFTOVER_COST_DISCOUNT
    policy = OrderingPolicy(
        item_parameters,
        delivery_schedule,
        lifo_fraction=settings.pick,
        leftover_cost_discount=np.full(panel_index.series_count, discount),
        kitchen_constraints=kitchen_constraints,
        overrides=overrides,
        markdown_policy=markdown_policy,
        substitution_groups=_build_substitution_groups(product_rows, panel_index, settings, log),
    )
    return ReplenishmentProblem(policy, series_rows.select(SERIES_TABLE_COLUMNS), calendar_table)


def build_weekly_delivery_mask(
    calendar_table: pl.DataFrame, periods: Periods, period_count: int
) -> Bools:
    """Return [`period_count`, calendar]: the weekly pattern of `calendar_table` has a delivery.

    If `periods` are longer than a day, a calendar with any delivery day has one in every period.
    """
    weekdays = calendar_table["deliveries"].to_numpy() & ~calendar_table["closed_days"].to_numpy()
    if periods.days_per_period > 1:
        weekdays = np.where(weekdays, DAILY_WEEKDAY_MASK, 0)
    return expand_weekday_bitmask(weekdays, periods, period_count)


def build_delivery_schedule(
    has_delivery: Bools, calendar_table: pl.DataFrame, periods: Periods
) -> DeliverySchedule:
    """Return the schedule of `has_delivery` [period, calendar], on the terms of `calendar_table`.

    Food is cooked by the day before it arrives, unless the lead time is 0. If `periods` are longer
    than a day, the lead time is rounded up, and order days and cook days do not apply.
    """
    lead_time = -(-calendar_table["lead_time"].to_numpy() // periods.days_per_period)
    if periods.days_per_period > 1:
        is_allowed = np.ones_like(has_delivery)
        return DeliverySchedule.from_masks(
            has_delivery, is_allowed, is_allowed, lead_time, np.zeros_like(lead_time)
        )
    is_order_day, is_cook_day = (
        expand_weekday_bitmask(calendar_table[column].to_numpy(), periods, len(has_delivery))
        for column in ("order_days", "cook_days")
    )
    return DeliverySchedule.from_masks(
        has_delivery, is_order_day, is_cook_day, lead_time, lead_time.clip(max=1)
    )


def _build_series_rows(
    inputs: Inputs,
    panel_index: PanelIndex,
    product_rows: pl.DataFrame,
    settings: OrderSettings,
    log: RunLog,
) -> pl.DataFrame:
    """Return the labels and delivery terms of each series. An item's lead time has precedence."""
    rows = panel_index.series.hstack(product_rows.select("name", "recipe", "unorderable_reason"))
    store_terms = _resolve_store_terms(inputs, panel_index, settings, log)
    rows = rows.join(store_terms, on="store", maintain_order="left")
    return rows.with_columns(
        cook_days=_resolve_cook_days(inputs.kitchens, rows),
        lead_time=product_rows["lead_time"].cast(pl.Int64).fill_null(rows["lead_time"]),
    )


def _build_calendars(
    inputs: Inputs, panel_index: PanelIndex, series_rows: pl.DataFrame
) -> tuple[pl.DataFrame, DeliverySchedule]:
    """Return the distinct delivery terms in `series_rows`, and the schedule of every series."""
    terms = series_rows.drop("item", "name", "recipe", "unorderable_reason")
    calendar_table = terms.unique(maintain_order=True).with_row_index("calendar")
    calendar_keys = ["store", "cook_days", "lead_time"]
    matches = series_rows.join(calendar_table, on=calendar_keys, maintain_order="left")

    periods = panel_index.periods
    period_count = panel_index.period_count + 2 * MAX_DELIVERY_GAP_PERIODS
    has_delivery = build_weekly_delivery_mask(calendar_table, periods, period_count)
    has_delivery = apply_calendar_exceptions(
        has_delivery, inputs.calendar, "delivery", calendar_table, periods
    )
    has_delivery &= ~build_closure_mask(inputs, calendar_table, periods, period_count)
    schedule = build_delivery_schedule(has_delivery, calendar_table, periods)
    return calendar_table, schedule.select_series(matches["calendar"].to_numpy().astype(int))


def _has_usable_markdowns(product_rows: pl.DataFrame, periods: Periods, log: RunLog) -> bool:
    """Return True if a product allows markdowns and `periods` are days. Warn if they are not."""
    if not product_rows["markdowns"].count():
        return False
    if periods.days_per_period > 1:
        log.warning(f"Cuts in price are made by the day, so sales by {periods.unit} get none.")
        return False
    return True


def _build_substitution_groups(
    product_rows: pl.DataFrame, panel_index: PanelIndex, settings: OrderSettings, log: RunLog
) -> SubstitutionGroups | None:
    groups = SubstitutionGroups.from_group_names(
        settings.substitution, panel_index.series["store"], product_rows["group"]
    )
    if settings.substitution and groups is None:
        log.warning("--substitution changes nothing, since no two items of a store share a group.")
    return groups


def _resolve_store_terms(
    inputs: Inputs, panel_index: PanelIndex, settings: OrderSettings, log: RunLog
) -> pl.DataFrame:
    """Return each store's delivery terms, from the locations table or else from `settings`."""
    stores = panel_index.series.select("store").unique(maintain_order=True)
    stores = stores.with_columns(
        get_store_kitchens(inputs, stores),
        deliveries=pl.lit(settings.deliveries, pl.Int64),
        lead_time=pl.lit(settings.lead_time, pl.Int64),
        order_days=pl.lit(DAILY_WEEKDAY_MASK, pl.Int64),
        closed_days=pl.lit(0, pl.Int64),
        allowed_days=pl.lit(DAILY_WEEKDAY_MASK, pl.Int64),
        route=pl.lit(None, pl.String),
        delivery_cost=pl.lit(settings.delivery_cost, pl.Float64),
    )
    if inputs.locations is None:
        return stores
    if missing_stores := sorted(set(stores["store"]) - set(inputs.locations["store"])):
        store_list = format_truncated_list(missing_stores)
        log.warning(f"Not in the locations, so on the default deliveries: {store_list}.")
    locations = inputs.locations.select(stores.columns).cast(stores.schema)
    return stores.update(locations, on="store")


def _resolve_cook_days(kitchens: pl.DataFrame | None, series_rows: pl.DataFrame) -> pl.Series:
    """Return each series' bitmask of cook days: its recipe's, its kitchen's, or else daily."""
    rows = series_rows.select("kitchen", "recipe", cook_days=pl.lit(DAILY_WEEKDAY_MASK, pl.Int64))
    if kitchens is not None:
        undated_rows = kitchens.filter(pl.col("date").is_null()).select(rows.columns)
        kitchen_rows = undated_rows.filter(pl.col("recipe").is_null()).drop("recipe")
        rows = rows.update(kitchen_rows, on="kitchen")
        rows = rows.update(undated_rows.drop_nulls("recipe"), on=["kitchen", "recipe"])
    return rows["cook_days"]


def _validate_kitchens(inputs: Inputs, series_rows: pl.DataFrame, log: RunLog) -> None:
    """Raise `InputError` if no listed kitchen serves a store, and warn of other unused limits."""
    assert inputs.kitchens is not None
    source = inputs.source_labels["kitchens"]
    kitchen_names = set(inputs.kitchens["kitchen"])
    if not kitchen_names & set(series_rows["kitchen"]):
        raise InputError(
            "unknown_id",
            f"no store is served by {format_truncated_list(sorted(kitchen_names))}.",
            source=source,
            column="kitchen",
            hint=t"Give each store's kitchen in {OptionName('locations')}, with the same spelling.",
        )
    for column in ("kitchen", "recipe"):
        if unused := sorted(set(inputs.kitchens[column].drop_nulls()) - set(series_rows[column])):
            name_list = format_truncated_list(unused)
            log.warning(f"{source} has limits for a {column} that nothing uses: {name_list}.")


def _validate_overrides(
    inputs: Inputs, panel_index: PanelIndex, product_rows: pl.DataFrame
) -> None:
    """Raise `InputError` if an unexpired override matches no orderable series.

    Otherwise a misspelled store or item would discard the override without notice.
    """
    assert inputs.overrides is not None
    series = panel_index.series.with_columns(product_rows["unorderable_reason"])
    planning_date = panel_index.periods.to_date(panel_index.today_index)
    is_unexpired = (pl.col("last_day") >= planning_date).fill_null(True)
    for override in inputs.overrides.filter(is_unexpired).iter_rows(named=True):
        keys = {key: override[key] for key in ("store", "item") if override[key] is not None}
        reasons = (series.filter(**keys) if keys else series)["unorderable_reason"]
        if not reasons.has_nulls():
            cause = reasons[0] if len(reasons) else "it has no sales and is not on the menu"
            raise InputError(
                "invalid_value" if len(reasons) else "unknown_id",
                f"{' '.join(keys.values())} cannot be ordered, since {cause}.",
                source=inputs.source_labels["overrides"],
                hint="Correct that, or remove the override.",
            )
