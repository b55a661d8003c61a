"""A kitchen's page: its cook, pack and purchase lists, changes to them, and recorded shipments."""

from datetime import date
from typing import NamedTuple

import polars as pl
from flask import Blueprint, request
from flask.typing import ResponseReturnValue

from shelfcast.reports.rendering import format_long_date
from shelfcast.web import plan_queries
from shelfcast.web.access_control import get_current_user, get_job_service, require_roles
from shelfcast.web.http_errors import ForbiddenError
from shelfcast.web.plan_read_model import PlanReadModel, add_missing_key_columns
from shelfcast.web.request_helpers import (
    Pagination,
    get_download_titles,
    render_page,
    require_entry_service,
)
from shelfcast.web.users import ROLE_KITCHEN, ROLE_MANAGER, ROLE_PLANNER

blueprint = Blueprint("kitchen", __name__)
LIST_NAME_BY_TAB = {"cook": "cook_list", "pack": "pack_list", "buy": "ingredients"}
PACK_LIST_PAGE_SIZE = 250  # The average number of lines. A page holds only complete deliveries.
MAX_DISPLAYED_CHANGES = 200  # The table of changed order lines is truncated to this many rows.


class KitchenList(NamedTuple):
    """The list that one tab of the kitchen page shows."""

    rows: pl.DataFrame | None  # None if the plan has no such list.
    is_due: pl.Series | None = None  # For the cook and purchase lists: the rows due today.
    pagination: Pagination | None = None  # For the pack list: the pages of deliveries.


@blueprint.get("/kitchen")
@require_roles(ROLE_PLANNER, ROLE_MANAGER, ROLE_KITCHEN)
def show_kitchen() -> ResponseReturnValue:
    """Serve one kitchen's cook, pack or purchase list, by the query's `kitchen` and `list`."""
    entry_service, user = require_entry_service(), get_current_user()
    read_model, business_date = entry_service.read_model, entry_service.business_date
    tab = request.args["list"] if request.args.get("list") in LIST_NAME_BY_TAB else "cook"
    kitchens = [name for name in read_model.stores_by_kitchen if user.can_access_site(name)]
    kitchens = kitchens or [user.sites[0] if user.sites else ""]
    kitchen = request.args.get("kitchen", kitchens[0])
    if not user.can_access_site(kitchen):
        raise ForbiddenError("That kitchen is not yours.")

    stores = read_model.stores_by_kitchen.get(kitchen, [])
    is_served = pl.col("store").is_in(stores)
    kitchen_list = _load_kitchen_list(read_model, kitchen, tab, business_date)
    shipments = read_model.deliveries.filter(is_served, kind="delivery")
    shipment_rows = shipments.select("store", "item", "day", "units").rows()
    user_lines = read_model.reported_lines.filter(is_served, kind="delivery", author=user.name)
    stops = plan_queries.get_active_stops(read_model, business_date)
    provisional_orders = None
    if business_date > read_model.planning_date:
        provisional_orders = read_model.get_provisional_orders(business_date).filter(is_served)
    display_name = "Kitchen" if kitchen in ("", "kitchen") else kitchen
    return render_page(
        "kitchen",
        f"{display_name}, {format_long_date(business_date)}",
        read_model=read_model,
        business_date=business_date,
        kitchen=kitchen,
        kitchens=kitchens,
        stores=stores,
        items=plan_queries.list_store_items(read_model, stores),
        tab=tab,
        rows=kitchen_list.rows,
        is_due=kitchen_list.is_due,
        pagination=kitchen_list.pagination,
        download_titles=get_download_titles(read_model),
        has_plan_failed=get_job_service().get_plan_failure(read_model) is not None,
        changes=_get_order_changes(read_model, stores),
        max_displayed_changes=MAX_DISPLAYED_CHANGES,
        shipped_units_by_line={
            (store, item, day): units for store, item, day, units in shipment_rows
        },
        stops=stops.filter(pl.col("store").is_null() | is_served).to_dicts(),
        recent_entries=plan_queries.group_lines_by_entry(read_model, user_lines),
        provisional_orders=provisional_orders,
    )


def _load_kitchen_list(
    read_model: PlanReadModel, kitchen: str, tab: str, business_date: date
) -> KitchenList:
    """Return the rows of the list on `tab` for `kitchen`, from `business_date` on."""
    rows = plan_queries.get_list_for_user(read_model, get_current_user(), LIST_NAME_BY_TAB[tab])
    if rows is None:
        return KitchenList(None)
    rows = rows.filter(pl.col("kitchen").fill_null("") == kitchen)
    if tab == "pack":
        return _select_delivery_page(rows.filter(pl.col("delivery_date") >= business_date))
    rows = rows.filter(pl.col("cook_date") >= business_date)
    due_dates = rows["cook_date" if tab == "cook" else "order_date"]
    return KitchenList(rows, is_due=due_dates <= max(business_date, read_model.planning_date))


def _select_delivery_page(pack_list: pl.DataFrame) -> KitchenList:
    """Return one page of complete deliveries, or all for printing if the query has `all`."""
    delivery_id = pl.struct("delivery_date", "store").rle_id()
    delivery_ids = add_missing_key_columns(pack_list).select(delivery_id).to_series()
    deliveries = delivery_ids.unique().sort().to_frame("delivery_id")
    if "all" in request.args:
        page_size = len(deliveries)
    else:
        page_size = PACK_LIST_PAGE_SIZE * len(deliveries) // max(len(pack_list), 1)
    pagination = Pagination.from_request(deliveries, max(page_size, 1))
    is_on_page = delivery_ids.is_in(pagination.rows["delivery_id"].implode())
    return KitchenList(pack_list.filter(is_on_page), pagination=pagination)


def _get_order_changes(read_model: PlanReadModel, stores: list[str]) -> pl.DataFrame | None:
    """Return the changes for `stores` since the approval, or else those that the lists lack."""
    baseline_entry_id = 0
    if read_model.approval_entry:
        baseline_entry_id = read_model.approval_entry["entry"]
    elif read_model.has_stale_lists:
        baseline_entry_id = read_model.last_applied_entry_id
    if not baseline_entry_id:
        return None
    changes = read_model.get_order_changes_since(baseline_entry_id)
    return _aggregate_stopped_lines(changes.filter(pl.col("store").is_in(stores)))


def _aggregate_stopped_lines(changes: pl.DataFrame) -> pl.DataFrame:
    """Merge stopped lines by day and item, so that a recall does not hide the other changes."""
    is_stopped = pl.col("kind").eq_missing("stop")
    store_label = (
        pl.when(pl.len() > 1).then(pl.format("{} stores", pl.len())).otherwise(pl.first("store"))
    )
    stop_totals = (
        changes.filter(is_stopped)
        .group_by("day", "item", "name", maintain_order=True)
        .agg(pl.sum("old_units", "units"), store=store_label)
    )
    return pl.concat([changes.filter(~is_stopped), stop_totals], how="diagonal")
