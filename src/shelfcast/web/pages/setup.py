"""The set-up pages: the welcome checklist, the sales uploads and the settings."""

from zoneinfo import available_timezones

from flask import Blueprint, request, url_for
from flask.typing import ResponseReturnValue

from shelfcast.config.parsers import WEEKDAY_NAMES
from shelfcast.errors import InputError
from shelfcast.web import actions, editable_settings, notifications, sales_uploads
from shelfcast.web.access_control import (
    get_app_context,
    get_current_user,
    get_job_service,
    require_roles,
)
from shelfcast.web.request_helpers import redirect_to_page, redirect_with_message, render_page
from shelfcast.web.users import ROLE_PLANNER
from shelfcast.web.workspace import APP_DATA_DIRECTORY

blueprint = Blueprint("setup", __name__, url_prefix="/setup")


def render_welcome_page() -> str:
    """Return the checklist that a planner sees until there is a plan."""
    workspace = get_app_context().workspace
    settings = workspace.load_settings()
    return render_page(
        "welcome",
        "Welcome to shelfcast",
        has_sales=bool(workspace.sales_sources),
        has_products=settings.products is not None,
        has_delivery_days=bool(workspace.read_raw_setting("deliveries") or settings.locations),
        failure=get_job_service().get_plan_failure(None),
    )


def ensure_sales_checked() -> None:
    """Enqueue a check of the sales, if there are any and no such job is on record."""
    job_service = get_job_service()
    if "sales" in job_service.jobs:
        return
    workspace = job_service.workspace
    if workspace.sales_sources or sales_uploads.list_pending_uploads(workspace):
        job_service.enqueue_sales_import()


@blueprint.get("/sales")
@require_roles(ROLE_PLANNER)
def show_sales() -> ResponseReturnValue:
    """Serve the sales page: the files, the result of their check, and the import settings."""
    ensure_sales_checked()
    job_service, workspace = get_job_service(), get_app_context().workspace
    sales_paths = sales_uploads.list_sales_files(workspace)
    return render_page(
        "sales",
        "Sales",
        job=job_service.jobs.get("sales"),
        check_result=job_service.sales_check_result,
        pending_files=[path.name for path in sales_uploads.list_pending_uploads(workspace)],
        rejection_reasons=sales_uploads.read_rejection_reasons(workspace),
        sales_files=[workspace.format_relative_path(path) for path in sales_paths],
        removable_files=sales_uploads.list_removable_files(workspace),
        has_query=bool(workspace.load_settings().query),
        setting_labels=editable_settings.IMPORT_SETTING_LABELS,
        setting_values=editable_settings.read_editable_settings(workspace),
    )


@blueprint.post("/sales")
@require_roles(ROLE_PLANNER, accepts_uploads=True)
def upload_sales() -> ResponseReturnValue:
    """Stage the uploaded sales files for import, and redirect to the sales page."""
    uploads = request.files.getlist("file")
    if actions.add_sales_files(get_job_service(), get_current_user(), uploads):
        return redirect_to_page(url_for(".show_sales"))
    return redirect_with_message("The sales already hold that file.", url_for(".show_sales"))


@blueprint.post("/sales/remove")
@require_roles(ROLE_PLANNER)
def remove_sales_file() -> ResponseReturnValue:
    """Remove the sales file in the form's `name`, and redirect to the sales page."""
    file_name = request.form.get("name", "")
    actions.remove_sales_file(get_job_service(), get_current_user(), file_name)
    message = f"Removed {file_name}. A copy is kept in {APP_DATA_DIRECTORY}/replaced."
    return redirect_with_message(message, url_for(".show_sales"))


@blueprint.get("/settings")
@require_roles(ROLE_PLANNER)
def show_settings() -> ResponseReturnValue:
    """Serve the form for the delivery days, the order settings and the daily schedule."""
    app_context = get_app_context()
    delivery_bitmask = app_context.workspace.load_settings().deliveries
    return render_page(
        "settings",
        "Deliveries and times",
        setting_values=editable_settings.read_editable_settings(app_context.workspace),
        weekdays=[
            (name, bool(delivery_bitmask >> index & 1)) for index, name in enumerate(WEEKDAY_NAMES)
        ],
        channels=notifications.list_channels(app_context.settings),
        time_zones=sorted(available_timezones() - {"localtime"}),
    )


@blueprint.post("/settings")
@require_roles(ROLE_PLANNER)
def save_settings() -> ResponseReturnValue:
    """Write the form's values to the settings file, and redirect back."""
    values = {name: text for name, text in request.form.items() if name not in ("back", "day")}
    if "deliveries" in values:  # This hidden field stands for the `day` checkboxes.
        values["deliveries"] = ",".join(request.form.getlist("day"))
        if not values["deliveries"]:
            raise InputError(
                "missing_option",
                "No delivery day is selected.",
                option="deliveries",
                hint="Tick at least one delivery day.",
            )
    if values.get("plan_at") == "":  # An empty value would otherwise restore the default time.
        values["plan_at"] = "none"
    actions.update_settings(get_job_service(), get_current_user(), values)
    return redirect_with_message("Saved.")
