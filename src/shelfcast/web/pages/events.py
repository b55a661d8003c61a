"""The page for events, which scale the forecast, and for recalls, which stop an item."""

import polars as pl
from flask import Blueprint, request
from flask.typing import ResponseReturnValue

from shelfcast.errors import InputError
from shelfcast.reports.rendering import format_short_date
from shelfcast.web import actions, plan_queries
from shelfcast.web.access_control import (
    get_app_context,
    get_current_user,
    get_job_service,
    require_roles,
)
from shelfcast.web.editable_tables import EditableTable
from shelfcast.web.request_helpers import (
    parse_iso_date,
    parse_nonnegative_int,
    redirect_with_message,
    render_page,
    require_entry_service,
    require_read_model,
)
from shelfcast.web.request_rows import parse_request_rows
from shelfcast.web.users import ROLE_PLANNER

blueprint = Blueprint("events", __name__)
MAX_DISPLAYED_EVENTS = 50  # The page lists only this many of the table's last events.
MAX_NOTE_LENGTH = 200  # An event's note is truncated to this many characters.


@blueprint.get("/events")
@require_roles(ROLE_PLANNER)
def show_events() -> ResponseReturnValue:
    """Serve the current and future events and the recalls, with the forms that add them."""
    entry_service = require_entry_service()
    read_model, business_date = entry_service.read_model, entry_service.business_date
    table = EditableTable.from_workspace(get_app_context().workspace, "events")
    events = table.cells.rename(table.column_by_header).with_row_index("#")
    iso_date = str(business_date)  # The cells are ISO dates, which compare correctly as text.
    events = events.filter(pl.col("last_day").fill_null(iso_date) >= iso_date)
    return render_page(
        "events",
        "Events and recalls",
        read_model=read_model,
        business_date=business_date,
        table_version=table.version,
        events=events.tail(MAX_DISPLAYED_EVENTS).to_dicts(),
        stops=plan_queries.get_active_stops(read_model, business_date).to_dicts(),
    )


@blueprint.post("/events")
@require_roles(ROLE_PLANNER)
def add_event() -> ResponseReturnValue:
    """Append a row to the events table that scales the forecast by the form's `percent`."""
    form, read_model = request.form, require_read_model()
    first_date = parse_iso_date(form.get("from"))
    last_date = parse_iso_date(form.get("to") or form.get("from"))
    percent = form.get("percent", type=float)
    if percent is None or not -100 <= percent <= 1000 or percent == 0:
        raise InputError(
            "invalid_value", "The change in demand must be a nonzero percentage from −100 to 1,000."
        )
    item, store = form.get("item") or None, form.get("store") or None
    for key, value in (("item", item), ("store", store)):
        if value and value not in read_model.known_ids[key]:
            raise InputError("unknown_id", "The plan knows no such store or item.")
    event = {
        "item": item,
        "store": store,
        "first_day": str(first_date),
        "last_day": str(last_date),
        "note": form.get("note", "")[:MAX_NOTE_LENGTH],
    }
    rows = parse_request_rows([event]).with_columns(scale=1 + percent / 100)

    item_name = read_model.get_item_name(item) if item else "all items"
    date_range = format_short_date(first_date)
    if last_date != first_date:
        date_range += f" to {format_short_date(last_date)}"
    description = f"Scaled {item_name} in {store or 'all stores'} by {percent:+g}%, {date_range}"
    saved_table = actions.update_table(
        get_job_service(),
        get_current_user(),
        "events",
        lambda table: table.with_appended_rows(rows),
        description=description,
    )
    message = f"{description}."
    if read_model.approval_entry:
        message += " Today's approved lines stay as they are."
    undo_fields = {"row": len(saved_table.cells) - 1, "version": saved_table.version}
    return redirect_with_message(message, undo_fields=undo_fields, undo_endpoint=".remove_event")


@blueprint.post("/events/remove")
@require_roles(ROLE_PLANNER)
def remove_event() -> ResponseReturnValue:
    """Delete the form's `row` from the events table, if `version` is still the table's."""
    row_index = parse_nonnegative_int(request.form.get("row"), -1)
    actions.update_table(
        get_job_service(),
        get_current_user(),
        "events",
        lambda table: table.drop_rows([row_index]),
        expected_version=request.form.get("version", ""),
        description="Removed an event",
    )
    return redirect_with_message("Removed the event.")
