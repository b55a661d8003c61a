"""Helpers for views: preconditions, argument parsing, pagination, rendering and redirects."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from typing import Any

import polars as pl
from flask import abort, flash, jsonify, make_response, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from shelfcast.errors import InputError
from shelfcast.web import plan_queries
from shelfcast.web.access_control import (
    get_app_context,
    get_current_user,
    get_job_service,
    should_return_json,
)
from shelfcast.web.entry_service import EntryService
from shelfcast.web.plan_read_model import OPTIONAL_LIST_DATE_COLUMNS, PlanReadModel

MAX_REQUEST_BYTES = 16 * 2**20  # The limit for every request except a sales upload.
MAX_INTEGER_DIGITS = 15  # Keeps a parsed integer within the range of SQLite and Polars.
UNITS_FIELD_PREFIX = "units:"


def render_page(template_name: str, title: str, **context: Any) -> str:
    """Return the HTML of `app/<template_name>.html`, rendered with `title` and `context`."""
    return render_template(f"app/{template_name}.html", title=title, **context)


def require_read_model() -> PlanReadModel:
    """Return the read model. If there is no plan yet, abort with a page or a 409 that says so."""
    read_model = get_app_context().load_read_model()
    if read_model is None:
        if should_return_json() or request.method != "GET":
            abort(409, "There is no plan yet.")
        abort(make_response(render_page("no_plan", "No plan yet")))
    return read_model


def require_entry_service() -> EntryService:
    """Return the current user's entry service, or abort as `require_read_model` does."""
    return get_app_context().create_entry_service(require_read_model(), get_current_user())


def require_up_to_date_lists(read_model: PlanReadModel) -> None:
    """Abort with a 503 during a refresh, since a downloaded file cannot show that it is stale."""
    if get_job_service().is_list_refresh_pending(read_model):
        abort(503, "The lists are being updated with a change. It takes a few seconds.")


def get_download_titles(read_model: PlanReadModel) -> dict[str, str]:
    """Return the titles of the lists that the current user can download, by list name."""
    return {
        name: spec.title
        for name, spec in plan_queries.LIST_SPECS.items()
        if plan_queries.can_view_list(get_current_user(), name)
        and (
            name not in OPTIONAL_LIST_DATE_COLUMNS
            or read_model.read_exported_list(name) is not None
        )
    }


def get_page_revision(read_model: PlanReadModel | None) -> str:
    """Return a token that an open page polls to detect that it is outdated."""
    failure = get_job_service().get_plan_failure(read_model)
    plan_revision = read_model and read_model.revision
    return f"{get_app_context().today} {plan_revision} {failure and failure['ns']}"


def redirect_to_page(url: str | None = None) -> ResponseReturnValue:
    """Return a redirect to `url`, or to the form's own page. A script gets the URL as JSON."""
    url = url or sanitize_redirect_url(request.form.get("back"))
    return jsonify(next=url) if should_return_json() else redirect(url, 303)


def redirect_with_message(
    text: str,
    url: str | None = None,
    *,
    undo_fields: Mapping[str, Any] | None = None,
    undo_endpoint: str = "entries.undo_entry",
) -> ResponseReturnValue:
    """Return `redirect_to_page(url)`, and show `text` on that page.

    If one of `undo_fields` is set, the message has a button that posts them to `undo_endpoint`.
    """
    fields = dict(undo_fields or {})
    undo_url = url_for(undo_endpoint) if any(fields.values()) else None
    message: Any = {"text": text, "fields": fields, "undo": undo_url}
    flash(message)
    return redirect_to_page(url)


def sanitize_redirect_url(url: str | None) -> str:
    """Return `url` if it is a path within the app, or else `/`, to prevent an open redirect."""
    url = url or ""
    is_local_path = url.startswith("/") and url[1:2] not in ("/", "\\") and url.isprintable()
    return url if is_local_path else "/"


def encode_units_field_name(**line_fields: Any) -> str:
    """Return the name of the form field for the units of the line with `line_fields`."""
    return UNITS_FIELD_PREFIX + json.dumps(line_fields, default=str)


def parse_form_rows() -> list[dict[str, Any]]:
    """Return a row for each nonempty field that `encode_units_field_name` named.

    Each row also gets the form's other fields. A form without units fields is a single row.
    """
    shared_fields = {
        name: text
        for name, text in request.form.items()
        if not name.startswith(UNITS_FIELD_PREFIX) and name != "back"
    }
    units_fields = [
        (name.removeprefix(UNITS_FIELD_PREFIX), text)
        for name, text in request.form.items(multi=True)
        if name.startswith(UNITS_FIELD_PREFIX)
    ]
    if not units_fields:
        return [shared_fields]
    try:
        rows = [
            shared_fields | json.loads(line_json) | {"units": text}
            for line_json, text in units_fields
            if text.strip()
        ]
    except ValueError, TypeError, RecursionError:
        raise InputError(
            "invalid_format", "The form is malformed.", hint="Open the page again."
        ) from None
    # The journal takes one line per ID and series, but a form may cover several delivery dates.
    for row in rows:
        if row.get("id") and row.get("delivery_date"):
            row["id"] = f"{row['id']} {row['delivery_date']}"
    return rows


def parse_iso_date(text: Any) -> date:
    """Return the date in `text`. Raise `InputError` if it is missing or not in ISO 8601 format."""
    try:
        return date.fromisoformat(text)
    except TypeError, ValueError:
        raise InputError(
            "invalid_value",
            "The date is missing or invalid.",
            hint="Give the date year first, such as 2026-10-15.",
        ) from None


def parse_nonnegative_int(value: Any, default: int = 0) -> int:
    """Return `value` as an integer, or `default` unless it is a short string of digits."""
    text = str(value)
    return int(text) if text.isdecimal() and len(text) <= MAX_INTEGER_DIGITS else default


@dataclass(frozen=True)
class Pagination:
    """The `rows` of one page of a table. `page_number` starts at 1."""

    rows: pl.DataFrame
    page_number: int
    page_count: int
    total_row_count: int

    @classmethod
    def from_request(cls, rows: pl.DataFrame, page_size: int) -> Pagination:
        """Return the page of `rows` that the query's `page` selects, clipped to the valid range."""
        page_count = max(math.ceil(len(rows) / page_size), 1)
        requested_page = parse_nonnegative_int(request.args.get("page"), 1)
        page_number = min(max(requested_page, 1), page_count)
        page_rows = rows.slice((page_number - 1) * page_size, page_size)
        return cls(page_rows, page_number, page_count, len(rows))
