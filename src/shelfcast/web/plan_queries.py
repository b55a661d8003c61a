"""Queries on the plan, restricted by role. The pages, the downloads and the API share them."""

import unicodedata
from datetime import date
from typing import Any, NamedTuple

import polars as pl

from shelfcast.errors import InputError
from shelfcast.ingest.entry_tables import MAX_ENTRY_UNITS
from shelfcast.tables.keys import SERIES_KEYS
from shelfcast.web import worker_tasks
from shelfcast.web.http_errors import ForbiddenError
from shelfcast.web.job_service import JobService
from shelfcast.web.plan_read_model import PlanReadModel, add_missing_key_columns
from shelfcast.web.users import ROLE_KITCHEN, ROLE_MANAGER, ROLE_PLANNER, ROLE_STORE, User


class ListSpec(NamedTuple):
    """The title of one of the plan's lists, and the roles that may view it."""

    title: str
    site_roles: tuple[str, ...] = ()  # Besides the head office, these see their own sites' rows.


class LineFilter(NamedTuple):
    """A filter of the order lines: its `label` in the form, and the `predicate` to match."""

    label: str
    predicate: pl.Expr


class LineSort(NamedTuple):
    """A sort order of the order lines, with its `label` in the form."""

    label: str
    columns: list[str]
    is_descending: bool = False


HEAD_OFFICE_ROLES = (ROLE_PLANNER, ROLE_MANAGER)
# The numbers of past and future periods in the chart of one series.
DETAIL_HISTORY_PERIODS = 42
DETAIL_FORECAST_PERIODS = 14
MAX_SEARCH_TEXT_LENGTH = 200
LIST_SPECS = {
    "orders": ListSpec("Orders"),
    "attention": ListSpec("What needs attention"),
    "cook_list": ListSpec("Cook list", (ROLE_KITCHEN,)),
    "pack_list": ListSpec("Pack list", (ROLE_KITCHEN, ROLE_STORE)),
    "ingredients": ListSpec("Buying list", (ROLE_KITCHEN,)),
    "count_list": ListSpec("Shelves to count", (ROLE_STORE,)),
    "markdowns": ListSpec("Cuts in price", (ROLE_STORE,)),
    "forecast": ListSpec("Forecast"),
}
ORDER_LINE_FILTERS = {
    "due": LineFilter(
        "To order today", pl.col("firm") & ((pl.col("units") > 0) | (pl.col("seen") > 0))
    ),
    "changed": LineFilter("Changed by a planner", pl.col("author").is_not_null()),
    "later": LineFilter("To order on a later day", ~pl.col("firm")),
    "all": LineFilter("All lines", pl.lit(True)),
}
ORDER_LINE_SORTS = {
    "store": LineSort("Store", ["store", "name"]),
    "item": LineSort("Item", ["name", "store"]),
    "units": LineSort("Most units", ["units"], is_descending=True),
    "waste": LineSort("Most waste", ["expected_waste"], is_descending=True),
    "risk": LineSort("Most likely to sell out", ["stockout_risk"], is_descending=True),
}


def can_view_list(user: User, list_name: str) -> bool:
    """Return True if the role of `user` may view the list `list_name`."""
    return user.role in (*HEAD_OFFICE_ROLES, *LIST_SPECS[list_name].site_roles)


def get_list_for_user(read_model: PlanReadModel, user: User, list_name: str) -> pl.DataFrame | None:
    """Return the rows of `list_name` that `user` may see, or None if the plan lacks that list."""
    if not can_view_list(user, list_name):
        raise ForbiddenError(f"That list is not open to a {user.role}.")
    if list_name == "orders":
        missing_keys = set(SERIES_KEYS) - set(read_model.key_columns)
        columns = [name for name in read_model.planned_orders.columns if name not in missing_keys]
        return read_model.order_lines.select(columns)
    rows = read_model.read_exported_list(list_name)
    if rows is None or not user.sites:
        return rows
    site_column = "store" if user.role == ROLE_STORE else "kitchen"
    row_sites = add_missing_key_columns(rows)[site_column].fill_null("")
    return rows.filter(row_sites.is_in(user.sites))


def search_order_lines(
    read_model: PlanReadModel, search_text: str, store: str, filter_name: str, sort_name: str
) -> pl.DataFrame:
    """Return the order lines that match `search_text`, in `store` or, if it is empty, in all.

    `filter_name` is a key of `ORDER_LINE_FILTERS`, and `sort_name` of `ORDER_LINE_SORTS`. An
    unknown key selects all lines, or sorts by store.
    """
    line_filter = ORDER_LINE_FILTERS.get(filter_name, ORDER_LINE_FILTERS["all"])
    line_sort = ORDER_LINE_SORTS.get(sort_name, ORDER_LINE_SORTS["store"])
    lines = read_model.order_lines.filter(line_filter.predicate)
    if store:
        lines = lines.filter(store=store)
    lines = filter_by_search_text(lines, ["store", "item", "name"], search_text)
    return lines.sort(
        line_sort.columns, descending=line_sort.is_descending, nulls_last=True, maintain_order=True
    )


def filter_by_search_text(rows: pl.DataFrame, columns: list[str], search_text: str) -> pl.DataFrame:
    """Return the `rows` with each word of `search_text` in `columns`, ignoring case and accents."""
    decomposed_text = unicodedata.normalize("NFKD", search_text[:MAX_SEARCH_TEXT_LENGTH]).lower()
    words = "".join(char for char in decomposed_text if unicodedata.category(char) != "Mn").split()
    if not words:
        return rows
    row_text = pl.concat_str(columns, separator=" ", ignore_nulls=True).str.normalize("NFKD")
    row_text = row_text.str.replace_all(r"\p{Mn}", "").str.to_lowercase()
    return rows.filter(*(row_text.str.contains(word, literal=True) for word in words))


def estimate_override_effect(
    job_service: JobService,
    read_model: PlanReadModel,
    store: str,
    item: str,
    delivery_date: date,
    units: float,
) -> dict[str, float] | None:
    """Return the expected outcome of ordering `units` on one line.

    Its `money` is the gain over the suggested quantity. Return None if the line does not exist or
    cannot be ordered, or while the plan's diagnostics are loading.
    """
    if not 0 <= units <= MAX_ENTRY_UNITS:
        raise InputError("invalid_value", "The units must be a number, 0 or more.")
    line = read_model.order_lines.filter(store=store, item=item, delivery_date=delivery_date)
    if line.is_empty() or (diagnostics := job_service.get_plan_diagnostics(read_model)) is None:
        return None
    try:
        override, suggestion = diagnostics.evaluate_quantities(
            store, item, [units, line["suggested_units"][0]], delivery_date
        )
    except InputError:
        return None
    return {
        "units": units,
        "expected_waste": round(override.expected_waste, 2),
        "lost_sales": round(override.lost_sales, 2),
        "stockout_risk": round(override.stockout_risk, 3),
        "money": round(suggestion.cost - override.cost, 2) + 0.0,  # Adding 0.0 turns -0.0 into 0.0.
    }


def get_series_detail(
    job_service: JobService, read_model: PlanReadModel, store: str, item: str
) -> dict[str, Any] | None:
    """Return the rows of one series' `sales`, `forecast` and `stock`, or None while they load."""
    if (diagnostics := job_service.get_plan_diagnostics(read_model)) is None:
        return None
    sales, forecast, inventory = worker_tasks.get_series_tables(diagnostics, store, item)
    tables = {
        "sales": sales.tail(DETAIL_HISTORY_PERIODS),
        "forecast": forecast.head(DETAIL_FORECAST_PERIODS),
        "stock": inventory.select("units", "arrives", "expires"),
    }
    rounded_floats = pl.col(pl.Float32, pl.Float64).cast(pl.Float64).round(2)
    return {name: table.with_columns(rounded_floats).to_dicts() for name, table in tables.items()}


def get_alert_messages(read_model: PlanReadModel, store: str, item: str) -> list[str]:
    """Return the alerts for `item` in `store`. An empty `item` selects the store-wide alerts."""
    if (alerts := read_model.read_exported_list("attention")) is None:
        return []
    alerts = add_missing_key_columns(alerts).filter(pl.col("code") != "check").fill_null("")
    return alerts.filter(store=store, item=item)["text"].to_list()


def get_active_stops(read_model: PlanReadModel, business_date: date) -> pl.DataFrame:
    """Return the stops that are in force on `business_date` or start later.

    A stop that has started supersedes the earlier stops of its item and store.
    """
    has_started = pl.col("day") <= business_date
    is_latest = pl.col("entry") == pl.col("entry").filter(has_started).max().over(SERIES_KEYS)
    is_unexpired = pl.col("until").fill_null(business_date) >= business_date
    stops = read_model.stop_lines.filter(~has_started | is_latest, is_unexpired)
    return read_model.add_item_names(stops)


def list_store_items(read_model: PlanReadModel, stores: list[str]) -> list[tuple[str, str]]:
    """Return the ID and name of each item that is delivered to `stores`, sorted by name."""
    series_keys = pl.concat(
        [read_model.planned_orders.select(SERIES_KEYS), read_model.deliveries.select(SERIES_KEYS)]
    )
    items = series_keys.filter(pl.col("store").is_in(stores))["item"].unique()
    names_and_items = sorted((read_model.get_item_name(item), item) for item in items)
    return [(item, name) for name, item in names_and_items]


def group_lines_by_entry(
    read_model: PlanReadModel, lines: pl.DataFrame
) -> list[list[dict[str, Any]]]:
    """Return the rows of `lines` with their item names, grouped by entry, the latest first."""
    entries = read_model.add_item_names(lines).partition_by("entry")
    return [entry_lines.to_dicts() for entry_lines in reversed(entries)]
