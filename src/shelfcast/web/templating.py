"""The filters and globals of the app's templates, in addition to those of the reports."""

from datetime import datetime
from functools import partial
from typing import Any
from uuid import uuid4

from flask import request, url_for
from jinja2 import ChoiceLoader, Environment, StrictUndefined

from shelfcast.reports.rendering import format_short_date, get_jinja_environment
from shelfcast.version import __version__
from shelfcast.web.app_context import AppContext
from shelfcast.web.job_service import JobService
from shelfcast.web.pages.navigation import build_menu_links, build_submenu_links
from shelfcast.web.request_helpers import (
    MAX_REQUEST_BYTES,
    encode_units_field_name,
    get_page_revision,
)


def configure_jinja(environment: Environment, job_service: JobService) -> None:
    """Give `environment` the reports' templates and filters, and the app's filters and globals."""
    report_environment, app_context = get_jinja_environment(), job_service.app_context
    assert environment.loader and report_environment.loader
    environment.loader = ChoiceLoader([environment.loader, report_environment.loader])
    environment.undefined = StrictUndefined
    environment.trim_blocks = environment.lstrip_blocks = True
    for name, report_filter in report_environment.filters.items():
        environment.filters.setdefault(name, report_filter)
    environment.filters |= {
        "format_decimal": format_decimal,
        "format_timestamp": partial(format_timestamp, app_context=app_context),
        "strip_workspace_path": app_context.workspace.strip_workspace_path,
    }
    environment.globals |= {
        "app_context": app_context,
        "job_service": job_service,
        "version": __version__,
        "max_request_mb": MAX_REQUEST_BYTES // 2**20,
        "build_current_url": build_current_url,
        "build_menu_links": build_menu_links,
        "build_submenu_links": build_submenu_links,
        "encode_units_field_name": encode_units_field_name,
        "generate_id": lambda: uuid4().hex,
        "get_page_revision": get_page_revision,
    }


def format_decimal(value: float | None) -> str:
    """Return `value` with thousands separators and up to two decimals, or a dash for None.

    >>> format_decimal(1234.5), format_decimal(30), format_decimal(None)
    ('1,234.5', '30', '–')
    """
    return "–" if value is None else f"{value:,.2f}".rstrip("0").rstrip(".")


def format_timestamp(iso_timestamp: str, app_context: AppContext) -> str:
    """Return `iso_timestamp` as the chain's local time, with its date unless that is today."""
    local_time = datetime.fromisoformat(iso_timestamp).astimezone(app_context.time_zone)
    if local_time.date() == app_context.today:
        return f"{local_time:%H:%M}"
    return f"{format_short_date(local_time)}, {local_time:%H:%M}"


def build_current_url(**overrides: Any) -> str:
    """Return the request's URL with `overrides` in its query. None removes a parameter."""
    # `url_for` reserves `endpoint`, and the names that start with an underscore.
    query = {
        name: value
        for name, value in request.args.items()
        if not name.startswith("_") and name != "endpoint"
    }
    arguments: dict[str, Any] = query | overrides | (request.view_args or {})
    return url_for(request.endpoint or "", **arguments)
