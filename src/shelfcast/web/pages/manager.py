"""The manager's pages: the review and replay reports, their files, and the audit log."""

import re

import polars as pl
from flask import Blueprint, Response, abort, render_template, request, send_file, url_for
from flask.typing import ResponseReturnValue

from shelfcast.journal.user_entries import UNDOABLE_ENTRY_KINDS
from shelfcast.web import audit_log
from shelfcast.web.access_control import get_app_context, get_job_service, require_roles
from shelfcast.web.request_helpers import (
    Pagination,
    parse_iso_date,
    redirect_to_page,
    render_page,
    require_read_model,
    require_up_to_date_lists,
)
from shelfcast.web.users import ROLE_MANAGER, ROLE_PLANNER

blueprint = Blueprint("manager", __name__)
DOWNLOAD_FILES_BY_COMMAND = {
    "review": ("ledger.csv", "overrides.csv", "summary.json"),
    "replay": ("ledger.csv", "savings.csv", "summary.json"),
    "plan": ("plan.xlsx", "report.html"),
}
HISTORY_KIND_LABELS = {
    "order": "Orders",
    "approval": "Approvals",
    "stop": "Stops",
    "delivery": "Deliveries",
    "count": "Counts",
    "waste": "Waste",
    "transfer": "Transfers",
    "markdown": "Cuts in price",
    "change": "Tables and settings",
    "plan": "Plans",
    "undo": "Undos",
}
HISTORY_PAGE_SIZE = 50  # The rows of the audit log on one page.
MAX_DISPLAYED_ENTRY_LINES = 4  # The lines of each entry that the history page shows.
# A report declares the rest of its content security policy in its own HTML.
REPORT_SECURITY_HEADERS = {
    "Content-Security-Policy": "frame-ancestors 'none'; form-action 'self'; base-uri 'none'"
}


@blueprint.get("/review")
@require_roles(ROLE_PLANNER, ROLE_MANAGER)
def show_review() -> ResponseReturnValue:
    """Show the review, and start a new one if none has been started for this planning date."""
    read_model, job_service = require_read_model(), get_job_service()
    job = job_service.jobs.get("review")
    is_outdated = job_service.last_review_date != read_model.planning_date
    if is_outdated and not read_model.is_first_plan and not (job and job.is_active):
        job_service.enqueue_report("review")
    return _render_report("review", "Review")


@blueprint.get("/replay")
@require_roles(ROLE_PLANNER, ROLE_MANAGER)
def show_replay() -> ResponseReturnValue:
    """Serve the latest replay report, or its status if it is not available."""
    return _render_report("replay", "What it would have saved")


@blueprint.post("/<any(review, replay):name>")
@require_roles(ROLE_PLANNER, ROLE_MANAGER)
def start_report(name: str) -> ResponseReturnValue:
    """Enqueue the report `name`, starting at the form's optional `from`, and redirect to it."""
    start_text = request.form.get("from")
    get_job_service().enqueue_report(name, parse_iso_date(start_text) if start_text else None)
    return redirect_to_page(url_for(".show_review" if name == "review" else ".show_replay"))


@blueprint.get("/files/<command>/<name>")
@require_roles(ROLE_PLANNER, ROLE_MANAGER)
def download_file(command: str, name: str) -> ResponseReturnValue:
    """Serve the output file `name` of `command`, if it is in `DOWNLOAD_FILES_BY_COMMAND`."""
    path = None
    if name in DOWNLOAD_FILES_BY_COMMAND.get(command, ()):
        path = get_app_context().workspace.get_output_directory(command) / name
    if path is None or not path.is_file():
        abort(404, "There is no such file.")
    if command == "plan":
        require_up_to_date_lists(require_read_model())
    response = send_file(path, as_attachment=name != "report.html")
    response.headers.update(REPORT_SECURITY_HEADERS)
    return response


@blueprint.get("/history")
@require_roles(ROLE_PLANNER, ROLE_MANAGER)
def show_history() -> ResponseReturnValue:
    """Show the audit log. Plans are listed only if the query selects their `kind`."""
    app_context = get_app_context()
    read_model = app_context.load_read_model()
    all_changes = audit_log.read_audit_log(app_context.app_database, read_model)
    changes = user_changes = all_changes.filter(pl.col("kind") != "plan")
    if kind := request.args.get("kind"):
        changes = all_changes.filter(kind=kind)
    if author := request.args.get("who"):
        changes = changes.filter(author=author)
    pagination = Pagination.from_request(changes, HISTORY_PAGE_SIZE)
    lines_by_entry = {}
    if read_model:
        lines_by_entry = {
            entry_id: audit_log.read_entry_lines(read_model, entry_id, MAX_DISPLAYED_ENTRY_LINES)
            for entry_id in pagination.rows["entry"].drop_nulls()
        }
    return render_page(
        "history",
        "Who changed what",
        read_model=read_model,
        pagination=pagination,
        kind_labels=HISTORY_KIND_LABELS,
        undoable_kinds=UNDOABLE_ENTRY_KINDS,
        authors=user_changes["author"].unique().sort().to_list(),
        lines_by_entry=lines_by_entry,
    )


def _render_report(command: str, title: str) -> ResponseReturnValue:
    """Return the report of `command` with the app's menu inserted, or a page about its job."""
    job = get_job_service().jobs.get(command)
    path = get_app_context().workspace.get_output_directory(command) / "report.html"
    if (job and job.state != "done") or not path.is_file():
        return render_page("report_status", title, command=command, job=job)
    toolbar = render_template(
        "app/report_toolbar.html", command=command, file_names=DOWNLOAD_FILES_BY_COMMAND[command]
    ).encode()
    content = re.sub(rb"<body[^>]*>", lambda tag: tag[0] + toolbar, path.read_bytes(), count=1)
    return Response(content, mimetype="text/html", headers=REPORT_SECURITY_HEADERS)
