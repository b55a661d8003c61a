"""The JSON API, for POS and ERP systems. It has the same operations and roles as the pages."""

import json
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

import polars as pl
from flask import Blueprint, Response, abort, request
from flask.typing import ResponseReturnValue

from shelfcast.config.server import ROLES
from shelfcast.errors import InputError
from shelfcast.export.table_encoding import encode_csv, get_excel_bom
from shelfcast.web import actions, audit_log, editable_settings, plan_queries, sales_uploads
from shelfcast.web.access_control import (
    get_app_context,
    get_current_user,
    get_job_service,
    require_roles,
)
from shelfcast.web.editable_tables import EditableTable
from shelfcast.web.http_errors import ForbiddenError
from shelfcast.web.job_queue import Job
from shelfcast.web.plan_queries import HEAD_OFFICE_ROLES
from shelfcast.web.request_helpers import (
    Pagination,
    get_page_revision,
    parse_iso_date,
    parse_nonnegative_int,
    require_entry_service,
    require_read_model,
    require_up_to_date_lists,
)
from shelfcast.web.request_rows import parse_request_rows
from shelfcast.web.table_specs import EDITABLE_TABLE_SPECS
from shelfcast.web.users import ROLE_KITCHEN, ROLE_PLANNER, ROLE_STORE

blueprint = Blueprint("api", __name__, url_prefix="/api/v1")
API_PAGE_SIZE = 1000  # The rows in one page of a JSON response.


@blueprint.get("/status")
@require_roles(*ROLES)
def get_status() -> ResponseReturnValue:
    """Return the state of the plan and the jobs. Only the head office sees error messages."""
    app_context, job_service, user = get_app_context(), get_job_service(), get_current_user()
    read_model = app_context.load_read_model()
    failure = job_service.get_plan_failure(read_model)
    is_head_office = user.role in HEAD_OFFICE_ROLES
    approval = read_model.approval_entry if read_model else None
    return {
        "user": user.name,
        "role": user.role,
        "morning": read_model and read_model.planning_date,
        "today": read_model and read_model.get_business_date(app_context.today),
        "plan": read_model and read_model.plan_entry["entry"],
        "approved_by": approval and approval["author"],
        "current": bool(read_model and not read_model.has_stale_lists),
        "revision": get_page_revision(read_model),
        "failure": failure and (failure["text"] if is_head_office else "The last run failed."),
        "jobs": [
            _serialize_job(job, with_error=is_head_office) for job in job_service.jobs.values()
        ],
    }


@blueprint.get("/lists/<name>")
@require_roles(*ROLES)
def get_list(name: str) -> ResponseReturnValue:
    """Return the user's rows of a list. The orders come from the journal, and are never stale."""
    list_name, read_model = name.removesuffix(".csv"), require_read_model()
    rows = None
    if list_name in plan_queries.LIST_SPECS:
        rows = plan_queries.get_list_for_user(read_model, get_current_user(), list_name)
    if rows is None:
        abort(404, "The plan has no such list.")
    for column in ("store", "item", "kitchen"):
        if column in rows.columns and column in request.args:
            rows = rows.filter(pl.col(column).fill_null("") == request.args[column])
    if list_name != "orders":
        require_up_to_date_lists(read_model)
    if _is_csv_request():
        return _build_csv_response(rows, f"{list_name}-{read_model.planning_date}")
    return {
        "morning": read_model.planning_date,
        "current": list_name == "orders" or not read_model.has_stale_lists,
        "rows": _serialize_rows(rows),
    }


@blueprint.get("/provisional")
@blueprint.get("/provisional.csv")
@require_roles(*HEAD_OFFICE_ROLES)
def get_provisional_orders() -> ResponseReturnValue:
    """Serve the provisional order lines of the business date, as JSON or CSV."""
    entry_service = require_entry_service()
    business_date = entry_service.business_date
    rows = entry_service.read_model.get_provisional_orders(business_date)
    rows = rows.with_columns(provisional=True)
    if _is_csv_request():
        return _build_csv_response(rows, f"provisional-{business_date}")
    return {"rows": _serialize_rows(rows)}


@blueprint.post("/provisional")
@require_roles(ROLE_PLANNER)
def order_provisional_lines() -> ResponseReturnValue:
    """Order the provisional lines of the body's `day`, and serve the entry's result."""
    entry_service = require_entry_service()
    order_date = parse_iso_date(_parse_json_body().get("day"))
    return asdict(entry_service.order_provisional_lines(order_date))


@blueprint.get("/lines")
@require_roles(*HEAD_OFFICE_ROLES)
def search_order_lines() -> ResponseReturnValue:
    """Serve a page of the order lines that match `q`, `store` and `show`, ordered by `sort`."""
    lines = plan_queries.search_order_lines(
        require_read_model(),
        search_text=request.args.get("q", ""),
        store=request.args.get("store", ""),
        filter_name=request.args.get("show", ""),
        sort_name=request.args.get("sort", ""),
    )
    return _serialize_page(lines)


@blueprint.get("/line")
@require_roles(*HEAD_OFFICE_ROLES)
def get_order_line() -> ResponseReturnValue:
    """Return the order lines and edit conflicts of one series, and its detail once it is loaded."""
    read_model = require_read_model()
    store, item = request.args.get("store", ""), request.args.get("item", "")
    lines = read_model.order_lines.filter(store=store, item=item)
    if lines.is_empty():
        abort(404, "The plan has no line for that store and item.")
    conflicts = [
        conflict
        for conflict in require_entry_service().list_edit_conflicts()
        if (conflict["store"], conflict["item"]) == (store, item)
    ]
    series_detail = plan_queries.get_series_detail(get_job_service(), read_model, store, item)
    return {"lines": _serialize_rows(lines), "clashes": conflicts, **(series_detail or {})}


@blueprint.get("/effect")
@require_roles(*HEAD_OFFICE_ROLES)
def get_override_effect() -> ResponseReturnValue:
    """Serve the estimated effect of ordering `units` for a `store`, `item` and `delivery_date`."""
    delivery_date = parse_iso_date(request.args.get("delivery_date"))
    effect = plan_queries.estimate_override_effect(
        get_job_service(),
        require_read_model(),
        store=request.args.get("store", ""),
        item=request.args.get("item", ""),
        delivery_date=delivery_date,
        units=request.args.get("units", -1.0, type=float),  # The default is rejected as invalid.
    )
    if effect is None:
        abort(404, "That line cannot be priced, or its forecast is still loading.")
    return effect


@blueprint.get("/van")
@require_roles(*HEAD_OFFICE_ROLES, ROLE_STORE)
def get_deliveries() -> ResponseReturnValue:
    """Return the lines of a store's deliveries, from today on."""
    entry_service, store = require_entry_service(), request.args.get("store", "")
    if not get_current_user().can_access_site(store):
        raise ForbiddenError("That store is not yours.")
    read_model = entry_service.read_model
    lines = read_model.deliveries.filter(pl.col("day") >= entry_service.business_date, store=store)
    lines = read_model.add_item_names(lines.sort("day", "item"))
    lines = lines.select("store", "item", "name", "units", "kind", delivery_date="day")
    return {"rows": _serialize_rows(lines)}


@blueprint.post("/entries/<kind>")
@require_roles(ROLE_PLANNER, ROLE_KITCHEN, ROLE_STORE)
def record_entry(kind: str) -> ResponseReturnValue:
    """Record the body's `rows` as a journal entry of `kind`, and serve the entry's result."""
    entry_service, rows = require_entry_service(), _parse_json_body().get("rows")
    return asdict(actions.submit_entry(get_job_service(), entry_service, kind, rows))


@blueprint.get("/entries")
@blueprint.get("/entries.csv")
@require_roles(*HEAD_OFFICE_ROLES)
def list_entries() -> ResponseReturnValue:
    """Serve the audit log, optionally of one `kind`: a page as JSON, or all rows as CSV."""
    app_context = get_app_context()
    rows = audit_log.read_audit_log(app_context.app_database, app_context.load_read_model())
    if "kind" in request.args:
        rows = rows.filter(kind=request.args["kind"])
    return _build_csv_response(rows, "history") if _is_csv_request() else _serialize_page(rows)


@blueprint.get("/entries/<int(max=1000000000000):entry_id>")
@blueprint.get("/entries/<int(max=1000000000000):entry_id>.csv")
@require_roles(*HEAD_OFFICE_ROLES)
def get_entry_lines(entry_id: int) -> ResponseReturnValue:
    """Serve the lines of the journal entry `entry_id`, as JSON or CSV."""
    lines = audit_log.read_entry_lines(require_read_model(), entry_id).lines
    if _is_csv_request():
        return _build_csv_response(lines, f"entry-{entry_id}")
    return {"rows": _serialize_rows(lines)}


@blueprint.post("/undo")
@require_roles(ROLE_PLANNER, ROLE_KITCHEN, ROLE_STORE)
def undo_entry() -> ResponseReturnValue:
    """Undo the journal entry whose ID is the body's `entry`, and serve the result."""
    entry_service = require_entry_service()
    entry_id = parse_nonnegative_int(_parse_json_body().get("entry"))
    return asdict(actions.submit_undo(get_job_service(), entry_service, entry_id))


@blueprint.post("/approval")
@require_roles(ROLE_PLANNER)
def approve_plan() -> ResponseReturnValue:
    """Approve the plan that the body's `morning` and `plan` identify, and serve the result."""
    body = _parse_json_body()
    planning_date = parse_iso_date(body.get("morning"))
    plan_entry_id = parse_nonnegative_int(body.get("plan"))
    result = actions.submit_approval(
        get_job_service(), require_entry_service(), planning_date, plan_entry_id
    )
    return asdict(result)


@blueprint.post("/plan")
@require_roles(ROLE_PLANNER)
def start_plan() -> ResponseReturnValue:
    """Enqueue a planning run, and serve the job's name with status 202."""
    return {"job": get_job_service().enqueue_plan().name}, 202


@blueprint.get("/sales")
@require_roles(ROLE_PLANNER)
def get_sales_status() -> ResponseReturnValue:
    """Return the sales files, the uploads, and the messages of the last check."""
    workspace, check_result = get_app_context().workspace, get_job_service().sales_check_result
    facts = warnings = None
    if check_result:
        facts = list(map(workspace.strip_workspace_path, check_result.facts))
        warnings = list(map(workspace.strip_workspace_path, check_result.warnings))
    sales_paths = sales_uploads.list_sales_files(workspace)
    return {
        "understood": facts,
        "warnings": warnings,
        "files": [workspace.format_relative_path(path) for path in sales_paths],
        "waiting": [path.name for path in sales_uploads.list_pending_uploads(workspace)],
        "refused": sales_uploads.read_rejection_reasons(workspace),
    }


@blueprint.delete("/sales")
@require_roles(ROLE_PLANNER)
def remove_sales_file() -> ResponseReturnValue:
    """Remove the sales file that the query's `name` gives, and serve the sales status."""
    actions.remove_sales_file(get_job_service(), get_current_user(), request.args.get("name", ""))
    return get_sales_status()


@blueprint.post("/sales")
@require_roles(ROLE_PLANNER, accepts_uploads=True)
def upload_sales() -> ResponseReturnValue:
    """Stage the uploaded sales files for import, and serve the new ones' names with status 202."""
    uploads = request.files.getlist("file")
    staged_names = actions.add_sales_files(get_job_service(), get_current_user(), uploads)
    return {"job": "sales", "new": staged_names}, 202


@blueprint.post("/<any(review, replay):name>")
@require_roles(*HEAD_OFFICE_ROLES)
def start_report(name: str) -> ResponseReturnValue:
    """Enqueue the report `name`, starting at the body's optional `from`, and serve the job name."""
    start_text = _parse_json_body().get("from")
    job = get_job_service().enqueue_report(name, parse_iso_date(start_text) if start_text else None)
    return {"job": job.name}, 202


@blueprint.get("/<any(review, replay):name>")
@require_roles(*HEAD_OFFICE_ROLES)
def get_report_summary(name: str) -> ResponseReturnValue:
    """Serve the summary.json of the latest report `name`, or 404 if there is none."""
    path = get_app_context().workspace.get_output_directory(name) / "summary.json"
    if not path.is_file():
        abort(404, f"No {name} has been made.")
    return json.loads(path.read_bytes())


@blueprint.get("/tables/<name>")
@require_roles(ROLE_PLANNER)
def get_table(name: str) -> ResponseReturnValue:
    """Serve the editable table `name` as JSON with its version, or as CSV."""
    table_name = name.removesuffix(".csv")
    _require_editable_table(table_name)
    table = EditableTable.from_workspace(get_app_context().workspace, table_name)
    if _is_csv_request():
        return _build_csv_response(table.cells, table_name)
    return {"version": table.version, "rows": table.cells.to_dicts()}


@blueprint.route("/tables/<name>", methods=["PUT", "POST"])
@require_roles(ROLE_PLANNER)
def save_table(name: str) -> ResponseReturnValue:
    """PUT replaces the table's rows, and needs its `version`. POST appends to them."""
    _require_editable_table(name)
    body, is_replacement = _parse_json_body(), request.method == "PUT"
    rows = parse_request_rows(body.get("rows"))

    def apply_edit(table: EditableTable) -> EditableTable:
        if is_replacement:
            table = replace(table, cells=table.cells.clear())
        return table.with_appended_rows(rows)

    expected_version = str(body.get("version")) if is_replacement else None
    saved_table = actions.update_table(
        get_job_service(), get_current_user(), name, apply_edit, expected_version=expected_version
    )
    return {"version": saved_table.version}


@blueprint.get("/settings")
@require_roles(ROLE_PLANNER)
def get_settings() -> ResponseReturnValue:
    """Serve the values of the settings that the app can edit."""
    return editable_settings.read_editable_settings(get_app_context().workspace)


@blueprint.patch("/settings")
@require_roles(ROLE_PLANNER)
def update_settings() -> ResponseReturnValue:
    """Save the settings in the body, and serve the values of all editable settings."""
    actions.update_settings(get_job_service(), get_current_user(), _parse_json_body())
    return get_settings()


def _parse_json_body() -> dict[str, Any]:
    body = None
    with suppress(RecursionError):  # The JSON may be nested too deeply.
        body = request.get_json(force=True, silent=True) if request.get_data() else {}
    if not isinstance(body, dict):
        raise InputError("invalid_format", "The body must be a JSON object.")
    return body


def _require_editable_table(table_name: str) -> None:
    if table_name not in EDITABLE_TABLE_SPECS:
        abort(404, "There is no such table.")


def _is_csv_request() -> bool:
    return request.path.endswith(".csv")


def _build_csv_response(rows: pl.DataFrame, file_stem: str) -> Response:
    bom = b"" if get_app_context().settings.no_bom else get_excel_bom(rows)
    headers = {"Content-Disposition": f'attachment; filename="{file_stem}.csv"'}
    return Response(bom + encode_csv(rows), mimetype="text/csv", headers=headers)


def _serialize_rows(rows: pl.DataFrame) -> list[dict[str, Any]]:
    """Return `rows` as dicts, with None for NaN, which JSON lacks."""
    return rows.with_columns(pl.col(pl.Float32, pl.Float64).fill_nan(None)).to_dicts()


def _serialize_page(rows: pl.DataFrame) -> dict[str, Any]:
    pagination = Pagination.from_request(rows, API_PAGE_SIZE)
    return {
        "total": pagination.total_row_count,
        "pages": pagination.page_count,
        "rows": _serialize_rows(pagination.rows),
    }


def _serialize_job(job: Job, *, with_error: bool) -> dict[str, Any]:
    return {
        "name": job.name,
        "title": job.title,
        "state": job.state,
        "step": job.current_step,
        "error": job.error_message if with_error and job.error_message else None,
    }
