"""The planner's overview of the day, from which plans are started and approved."""

import polars as pl
from flask import Blueprint, redirect, request, url_for
from flask.typing import ResponseReturnValue

from shelfcast.config.server import ROLES
from shelfcast.formatting import format_count
from shelfcast.reports.rendering import format_long_date
from shelfcast.web import actions, sales_uploads
from shelfcast.web.access_control import (
    get_app_context,
    get_current_user,
    get_job_service,
    require_roles,
)
from shelfcast.web.order_cut_off import is_before_cut_off
from shelfcast.web.pages.navigation import build_menu_links
from shelfcast.web.pages.setup import render_welcome_page
from shelfcast.web.plan_read_model import STORE_ENTRY_KINDS
from shelfcast.web.request_helpers import (
    Pagination,
    get_download_titles,
    parse_iso_date,
    parse_nonnegative_int,
    redirect_to_page,
    redirect_with_message,
    render_page,
    require_entry_service,
)
from shelfcast.web.users import ROLE_MANAGER, ROLE_PLANNER

blueprint = Blueprint("planner", __name__)
ALERTS_PAGE_SIZE = 12  # The alerts that the Today page shows at a time.


@blueprint.get("/")
@require_roles(*ROLES)
def redirect_to_home_page() -> ResponseReturnValue:
    """Redirect to the first page in the menu of the user's role."""
    return redirect(build_menu_links(get_current_user().role)[0].url)


@blueprint.get("/today")
@require_roles(ROLE_PLANNER, ROLE_MANAGER)
def show_today() -> ResponseReturnValue:
    """Serve the plan's totals, alerts and approval state, or the welcome page before any plan."""
    app_context, job_service = get_app_context(), get_job_service()
    if app_context.load_read_model() is None and get_current_user().role == ROLE_PLANNER:
        return render_welcome_page()
    entry_service = require_entry_service()
    read_model, business_date = entry_service.read_model, entry_service.business_date

    alerts, pagination, input_warnings = read_model.read_exported_list("attention"), None, []
    if alerts is not None:
        is_input_warning = pl.col("code") == "check"
        input_warnings = alerts.filter(is_input_warning)["text"].to_list()
        alerts = alerts.filter(~is_input_warning)
        pagination = Pagination.from_request(alerts, ALERTS_PAGE_SIZE)
    provisional_orders = None
    if business_date > read_model.planning_date:
        provisional_orders = read_model.get_provisional_orders(business_date)
    due_lines = read_model.order_lines.filter("firm")
    return render_page(
        "today",
        f"Plan for {format_long_date(read_model.planning_date)}",
        read_model=read_model,
        business_date=business_date,
        due_lines=due_lines,
        ordered_lines=due_lines.filter(pl.col("units") > 0),
        changed_line_count=read_model.order_lines["author"].count(),
        alerts=alerts,
        pagination=pagination,
        input_warnings=input_warnings,
        conflicts=entry_service.list_edit_conflicts(),
        failure=job_service.get_plan_failure(read_model),
        provisional_orders=provisional_orders,
        unapplied_entry_count=len(read_model.get_unapplied_entries(STORE_ENTRY_KINDS)),
        has_modified_inputs=job_service.has_modified_inputs(read_model),
        rejection_reasons=sales_uploads.read_rejection_reasons(app_context.workspace),
        is_before_cut_off=is_before_cut_off(app_context, read_model),
        download_titles=get_download_titles(read_model),
    )


@blueprint.post("/plan")
@require_roles(ROLE_PLANNER)
def start_plan() -> ResponseReturnValue:
    """Enqueue a planning run, and redirect to the Today page."""
    get_job_service().enqueue_plan()
    return redirect_to_page(url_for(".show_today"))


@blueprint.post("/approve")
@require_roles(ROLE_PLANNER)
def approve_plan() -> ResponseReturnValue:
    """Approve the plan that the form's `morning` and `plan` identify, and redirect back."""
    planning_date = parse_iso_date(request.form.get("morning"))
    plan_entry_id = parse_nonnegative_int(request.form.get("plan"))
    result = actions.submit_approval(
        get_job_service(), require_entry_service(), planning_date, plan_entry_id
    )
    message = "Approved. Any later change is an amendment."
    return redirect_with_message(message, undo_fields={"entry": result.entry})


@blueprint.post("/provisional")
@require_roles(ROLE_PLANNER)
def order_provisional_lines() -> ResponseReturnValue:
    """Order the provisional lines of the form's `day`, and redirect back."""
    entry_service = require_entry_service()
    result = entry_service.order_provisional_lines(parse_iso_date(request.form.get("day")))
    if result.entry is None:
        return redirect_with_message("Those lines are ordered already.")
    message = f"Ordered {format_count(result.added, 'provisional line')}."
    return redirect_with_message(message, undo_fields={"entry": result.entry})
