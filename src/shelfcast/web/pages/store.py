"""A store's single page. It has all of the day's forms, so that it remains usable offline."""

from datetime import date

import polars as pl
from flask import Blueprint, abort, request
from flask.typing import ResponseReturnValue

from shelfcast.journal.repository import open_journal
from shelfcast.web import plan_queries
from shelfcast.web.access_control import get_current_user, require_roles
from shelfcast.web.http_errors import ForbiddenError
from shelfcast.web.plan_read_model import STORE_ENTRY_KINDS, PlanReadModel, add_missing_key_columns
from shelfcast.web.request_helpers import render_page, require_entry_service
from shelfcast.web.users import ROLE_PLANNER, ROLE_STORE

blueprint = Blueprint("store", __name__)
BATCH_KEY = ("item", "expires")


@blueprint.get("/store")
@require_roles(ROLE_PLANNER, ROLE_STORE)
def show_store() -> ResponseReturnValue:
    """Serve one store's deliveries, count list and markdowns, with the forms for its entries."""
    entry_service, user = require_entry_service(), get_current_user()
    read_model, business_date = entry_service.read_model, entry_service.business_date
    stores = [store for store in read_model.known_ids["store"] if user.can_access_site(store)]
    store = request.args.get("store", next(iter(stores or user.sites), ""))
    if not user.can_access_site(store):
        raise ForbiddenError("That store is not yours.")
    if store not in stores:
        abort(404, "The plan does not know that store. Ask your planner.")

    delivery_lines = read_model.deliveries.filter(
        (pl.col("units") > 0) | (pl.col("kind") == "delivery"), store=store, day=business_date
    )
    entry_lines = read_model.reported_lines.filter(
        pl.col("kind").is_in(STORE_ENTRY_KINDS), store=store, day=business_date
    )
    counts = entry_lines.filter(kind="count")
    latest_counts = counts.filter(pl.col("entry") == pl.max("entry").over("item"))
    markdowns = _read_store_list(read_model, "markdowns", store, business_date)
    undone_markdown_count = 0
    if not markdowns.is_empty():
        recorded_markdowns = entry_lines.filter(kind="markdown")
        recorded_units = recorded_markdowns.group_by(BATCH_KEY).agg(recorded_units=pl.sum("units"))
        markdowns = markdowns.join(recorded_units, BATCH_KEY, "left", maintain_order="left")
        undone_markdown_count = _count_undone_markdowns(read_model, store, business_date)
    stops = plan_queries.get_active_stops(read_model, business_date)
    return render_page(
        "store",
        store if store[:1].isalpha() else f"Store {store}".strip(),
        read_model=read_model,
        business_date=business_date,
        store=store,
        stores=stores,
        delivery_lines=read_model.add_item_names(delivery_lines).sort("name").to_dicts(),
        count_list=_read_store_list(read_model, "count_list", store, business_date).to_dicts(),
        counted_units=dict(latest_counts.group_by("item").agg(pl.sum("units")).rows()),
        markdowns=markdowns.to_dicts(),
        undone_markdown_count=undone_markdown_count,
        stops=stops.filter(pl.col("store").fill_null(store) == store).to_dicts(),
        items=plan_queries.list_store_items(read_model, [store]),
        recent_entries=plan_queries.group_lines_by_entry(read_model, entry_lines),
    )


def _read_store_list(
    read_model: PlanReadModel, list_name: str, store: str, business_date: date
) -> pl.DataFrame:
    """Return the rows of `list_name` for `store`, or none unless the plan is for that date."""
    if business_date != read_model.planning_date:
        return pl.DataFrame()
    rows = read_model.read_exported_list(list_name)
    return pl.DataFrame() if rows is None else add_missing_key_columns(rows).filter(store=store)


def _count_undone_markdowns(read_model: PlanReadModel, store: str, business_date: date) -> int:
    """Return the number of markdown lines of `store` on `business_date` that were undone.

    It is part of the markdowns' idempotency key, which must change only after such an undo.
    """
    query = """SELECT count(*) FROM lines WHERE kind = 'markdown' AND store = ? AND day = ?
        AND entry IN (SELECT undoes FROM entries WHERE kind = 'undo')"""
    with open_journal(read_model.journal_path) as journal:
        return journal.connection.execute(query, [store, str(business_date)]).fetchone()[0]
