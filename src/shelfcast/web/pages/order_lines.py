"""The pages for searching the order lines, and for inspecting and overriding one of them."""

import polars as pl
from flask import Blueprint, abort, request
from flask.typing import ResponseReturnValue

from shelfcast.web import plan_queries
from shelfcast.web.access_control import get_job_service, require_roles
from shelfcast.web.chart_layout import compute_chart_layout
from shelfcast.web.plan_queries import ORDER_LINE_FILTERS, ORDER_LINE_SORTS
from shelfcast.web.request_helpers import (
    Pagination,
    parse_iso_date,
    render_page,
    require_entry_service,
    require_read_model,
)
from shelfcast.web.users import ROLE_MANAGER, ROLE_PLANNER

blueprint = Blueprint("order_lines", __name__)
ORDER_LINES_PAGE_SIZE = 50  # The order lines on one page.


@blueprint.get("/orders")
@require_roles(ROLE_PLANNER, ROLE_MANAGER)
def show_order_lines() -> ResponseReturnValue:
    """Show today's lines. A search covers all lines, unless `show` selects a filter."""
    read_model, query = require_read_model(), request.args
    search_text, store = query.get("q", ""), query.get("store", "")
    is_search = bool(search_text.strip() or store)
    default_filter = "due" if read_model.planned_orders["firm"].any() and not is_search else "all"
    lines = plan_queries.search_order_lines(
        read_model, search_text, store, query.get("show") or default_filter, query.get("sort", "")
    )
    return render_page(
        "order_lines",
        "Orders",
        read_model=read_model,
        alert_messages=plan_queries.get_alert_messages(read_model, store, "") if store else [],
        pagination=Pagination.from_request(lines, ORDER_LINES_PAGE_SIZE),
        total_units=lines["units"].sum(),
        filter_options=[(name, spec.label) for name, spec in ORDER_LINE_FILTERS.items()],
        sort_options=[(name, spec.label) for name, spec in ORDER_LINE_SORTS.items()],
    )


@blueprint.get("/line")
@require_roles(ROLE_PLANNER, ROLE_MANAGER)
def show_order_line() -> ResponseReturnValue:
    """Show the line of `store` and `item` that arrives on `day`, or else their first line."""
    entry_service, job_service, query = require_entry_service(), get_job_service(), request.args
    read_model, store, item = (
        entry_service.read_model,
        query.get("store", ""),
        query.get("item", ""),
    )
    series_lines = read_model.order_lines.filter(store=store, item=item)
    matching_lines = series_lines
    if query.get("day"):
        matching_lines = series_lines.filter(delivery_date=parse_iso_date(query["day"]))
    if series_lines.is_empty():
        abort(404, "Today's plan has no line for that store and item. It may not be on sale.")
    line = (series_lines if matching_lines.is_empty() else matching_lines).row(0, named=True)
    delivery_date = line["delivery_date"]

    series_detail = plan_queries.get_series_detail(job_service, read_model, store, item)
    # The page offers to undo only an entry that has no other lines.
    entry_lines = read_model.reported_lines.with_columns(is_only_line=pl.col("entry").is_unique())
    entry_lines = entry_lines.filter(pl.col("kind") != "stop", store=store, item=item)
    line_key = store, item, str(delivery_date)
    conflicts = [
        conflict
        for conflict in entry_service.list_edit_conflicts()
        if (conflict["store"], conflict["item"], conflict["day"]) == line_key
    ]
    item_name = read_model.get_item_name(item)
    return render_page(
        "order_line",
        f"{item_name} in {store}" if store else item_name,
        read_model=read_model,
        line=line,
        delivery_dates=series_lines["delivery_date"].to_list(),
        alert_messages=plan_queries.get_alert_messages(read_model, store, item),
        series_detail=series_detail,
        chart=compute_chart_layout(series_detail) if series_detail else None,
        effect=plan_queries.estimate_override_effect(
            job_service, read_model, store, item, delivery_date, line["units"]
        ),
        entry_lines=entry_lines.reverse().to_dicts(),
        conflicts=conflicts,
    )
