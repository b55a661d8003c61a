"""The writes that the pages and the API share. Each applies a change and enqueues its follow-up."""

from collections.abc import Callable, Mapping
from datetime import date
from typing import Any

from werkzeug.datastructures import FileStorage

from shelfcast.errors import InputError
from shelfcast.formatting import format_truncated_list
from shelfcast.journal.user_entries import RecordResult
from shelfcast.web import editable_settings, sales_uploads
from shelfcast.web.editable_tables import EditableTable
from shelfcast.web.entry_service import EntryService
from shelfcast.web.http_errors import ConflictError
from shelfcast.web.job_service import JobService
from shelfcast.web.plan_read_model import PLANNER_ENTRY_KINDS
from shelfcast.web.users import User


def submit_entry(
    job_service: JobService, entry_service: EntryService, kind: str, rows: Any
) -> RecordResult:
    """Record `rows` as an entry of `kind`. An order or a stop also refreshes the lists."""
    result = entry_service.record_entry(kind, rows)
    if result.entry and kind in PLANNER_ENTRY_KINDS:
        job_service.enqueue_list_refresh()
    return result


def submit_approval(
    job_service: JobService, entry_service: EntryService, planning_date: date, plan_entry_id: int
) -> RecordResult:
    """Approve the plan `plan_entry_id` of `planning_date`, unless it is being recomputed.

    An approval freezes the lines, so an event that was just entered would miss today's orders.
    """
    read_model = entry_service.read_model
    if job_service.is_replanning(read_model) and not read_model.approval_entry:
        raise ConflictError(
            "The plan is being made again with the latest changes.",
            hint="Approve it when that has finished.",
        )
    return entry_service.approve_plan(planning_date, plan_entry_id)


def submit_undo(
    job_service: JobService, entry_service: EntryService, entry_id: int
) -> RecordResult:
    """Undo `entry_id`. Undoing an order or a stop also refreshes the lists."""
    result = entry_service.undo_entry(entry_id)
    if result.entry and entry_service.read_model.is_planner_entry(entry_id):
        job_service.enqueue_list_refresh()
    return result


def update_table(
    job_service: JobService,
    user: User,
    table_name: str,
    apply_edit: Callable[[EditableTable], EditableTable],
    *,
    expected_version: str | None = None,
    description: str = "",
) -> EditableTable:
    """Save the result of `apply_edit` on the table `table_name`, and return the saved table.

    Raise `ConflictError` unless the file has `expected_version`. Omit that for an edit that does
    not depend on what the user has seen. `description` replaces the audit log's default text.
    """
    app_context = job_service.app_context
    read_model = app_context.load_read_model()
    with app_context.workspace_lock:
        table = EditableTable.from_workspace(app_context.workspace, table_name)
        if expected_version not in (None, table.version):
            raise ConflictError(
                "Another user has changed this table since you opened it, and that is in effect.",
                hint="Open it again in another tab, and enter your changes there.",
            )
        apply_edit(table).save(read_model.known_ids if read_model else {})
    app_context.app_database.log_change(user.name, description or f"Edited the {table_name}")
    job_service.enqueue_list_refresh()
    return EditableTable.from_workspace(app_context.workspace, table_name)


def update_settings(job_service: JobService, user: User, values: Mapping[str, Any]) -> None:
    """Write `values` to the settings file, then import the sales or refresh the lists as needed."""
    app_context, workspace = job_service.app_context, job_service.workspace
    affects_import = any(name in editable_settings.IMPORT_SETTING_LABELS for name in values)
    affects_lists = any(name not in editable_settings.SCHEDULE_SETTING_LABELS for name in values)
    with app_context.workspace_lock:
        changes = editable_settings.write_editable_settings(workspace, values)
        if affects_import:
            sales_uploads.clear_rejections(sales_uploads.list_staged_uploads(workspace))
    if changes:
        app_context.app_database.log_change(user.name, f"Set {', '.join(changes)}")
    if affects_import:
        job_service.enqueue_sales_import()
    if changes and affects_lists:
        job_service.enqueue_list_refresh()


def add_sales_files(job_service: JobService, user: User, uploads: list[FileStorage]) -> list[str]:
    """Stage `uploads` for import, and return the names of those that the sales lack."""
    app_context = job_service.app_context
    uploads = [upload for upload in uploads if upload.filename]
    if not uploads:
        raise make_missing_upload_error()
    staged_names = []
    try:
        with app_context.workspace_lock:
            for upload in uploads:
                if staged_path := sales_uploads.stage_upload(app_context.workspace, upload):
                    staged_names.append(staged_path.name)
    finally:  # Files that were staged before an invalid one are still imported.
        if staged_names:
            description = f"Uploaded the sales {format_truncated_list(staged_names)}"
            app_context.app_database.log_change(user.name, description)
            job_service.enqueue_sales_import()
    return staged_names


def remove_sales_file(job_service: JobService, user: User, file_name: str) -> None:
    """Remove `file_name` from the sales, and discard the result of the last import."""
    app_context = job_service.app_context
    with app_context.workspace_lock:
        sales_uploads.remove_file(app_context.workspace, file_name)
    app_context.app_database.log_change(user.name, f"Removed the sales {file_name}")
    job_service.sales_check_result = None
    job_service.plan_queue.discard_finished_job("sales")


def make_missing_upload_error() -> InputError:
    """Return the error for an upload form that was submitted without a file."""
    return InputError("invalid_argument", "No file was uploaded.", hint="Choose a file first.")
