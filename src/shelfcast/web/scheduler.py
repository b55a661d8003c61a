"""Unattended work: the daily plan, the cut-off, list refreshes, imports and notifications.

Each tick decides from the clock, the journal and the files, so a restart misses nothing.
"""

import logging
import time
from datetime import datetime, timedelta
from threading import Event

from shelfcast.errors import InputError
from shelfcast.web import notifications, sales_uploads
from shelfcast.web.job_service import JobService
from shelfcast.web.order_cut_off import approve_if_past_cut_off, is_before_cut_off
from shelfcast.web.plan_read_model import STORE_ENTRY_KINDS, PlanReadModel
from shelfcast.web.workspace import Workspace

TICK_INTERVAL_SECONDS = 1  # The delay between checks for due tasks.
# How long the input files must be unmodified, and the minimum gap between automatic refreshes.
DEBOUNCE_INTERVAL = timedelta(seconds=30)
PLAN_RETRY_INTERVAL = timedelta(minutes=15)
# For this long after `plan_at`, a plan that was made before that time is made again.
SCHEDULED_REPLAN_WINDOW = timedelta(hours=1)
# For this long after `plan_at`, a failed plan is retried even if no input has changed.
PLAN_RETRY_WINDOW = timedelta(hours=6)

logger = logging.getLogger("shelfcast")


def run_scheduler(job_service: JobService, stop_event: Event) -> None:
    """Call `run_due_tasks` on every tick until `stop_event` is set. Log a repeated error once."""
    last_error_text = ""
    while not stop_event.wait(TICK_INTERVAL_SECONDS):
        try:
            run_due_tasks(job_service)
        except Exception as error:
            if str(error) != last_error_text:
                last_error_text = str(error)
                logger.error("%s", error, exc_info=not isinstance(error, InputError))


def run_due_tasks(job_service: JobService) -> None:
    """Send notifications, apply the cut-off, and enqueue the most urgent job if none is active."""
    app_context = job_service.app_context
    notifications.send_due_notifications(app_context)
    try:
        approve_if_past_cut_off(app_context)
        read_model = app_context.load_read_model()
    except InputError:
        # A corrupt journal must fail the daily plan, since that failure notifies the planner.
        if not job_service.plan_queue.is_busy and _is_plan_due(job_service, None):
            job_service.enqueue_plan()
        raise
    if job_service.plan_queue.is_busy:
        return
    pending_uploads = sales_uploads.list_pending_uploads(app_context.workspace)
    if pending_uploads and "sales" not in job_service.jobs:
        job_service.enqueue_sales_import()
    elif _is_plan_due(job_service, read_model):
        job_service.enqueue_plan()
    elif read_model and _is_refresh_due(job_service, read_model):
        job_service.enqueue_list_refresh()
    elif read_model:
        job_service.enqueue_diagnostics_load(read_model)


def _is_plan_due(job_service: JobService, read_model: PlanReadModel | None) -> bool:
    app_context, workspace = job_service.app_context, job_service.workspace
    if (plan_at := app_context.settings.plan_at) is None:
        return False
    now, scheduled_time = app_context.clock(), app_context.to_utc_datetime(plan_at)
    last_attempt_time = job_service.last_plan_attempt.started_at
    if now < scheduled_time:
        return False
    if now < scheduled_time + PLAN_RETRY_INTERVAL and not _are_input_files_stable(workspace):
        return False
    if read_model is None or not read_model.is_live(app_context.today):
        # A trial on an old export is planned at most once a day, and not when the server starts.
        is_first_attempt = max(app_context.started_at, last_attempt_time) < scheduled_time
        return is_first_attempt and _has_new_inputs(job_service, read_model)
    if read_model.planning_date >= app_context.today:
        plan_time = datetime.fromisoformat(read_model.plan_entry["made"])
        return (
            read_model.planning_date == app_context.today
            and max(plan_time, last_attempt_time) < scheduled_time
            and now < scheduled_time + SCHEDULED_REPLAN_WINDOW
        )
    if last_attempt_time < scheduled_time:
        return True
    if last_attempt_time + PLAN_RETRY_INTERVAL <= now < scheduled_time + PLAN_RETRY_WINDOW:
        return True
    return job_service.has_modified_inputs(read_model) and _are_input_files_stable(workspace)


def _has_new_inputs(job_service: JobService, read_model: PlanReadModel | None) -> bool:
    """Return True if the sales and products are set up, and may have changed since the plan."""
    try:
        settings = job_service.workspace.load_settings()
        if not (job_service.workspace.sales_sources and settings.products):
            return False
        return bool(not read_model or settings.query or job_service.has_modified_inputs(read_model))
    except InputError:
        return True  # The run will fail, and report what is wrong with the settings.


def _are_input_files_stable(workspace: Workspace) -> bool:
    """Return False if an input changed within `DEBOUNCE_INTERVAL`, and so may be half copied."""
    age_seconds = abs(time.time() - workspace.get_latest_input_mtime())
    return age_seconds >= DEBOUNCE_INTERVAL.total_seconds()


def _is_refresh_due(job_service: JobService, read_model: PlanReadModel) -> bool:
    """Return True if the lists lack a change that should be applied automatically.

    A planner's entries always are. Stores' entries and modified files change the suggestions, so
    they are applied only before the cut-off.
    """
    app_context, attempt = job_service.app_context, job_service.last_plan_attempt
    if not read_model.is_current(app_context.today):
        return False
    time_since_attempt = app_context.clock() - attempt.started_at
    has_new_entries = read_model.last_entry_id > attempt.last_entry_id
    if read_model.has_stale_lists and (
        has_new_entries or time_since_attempt >= PLAN_RETRY_INTERVAL
    ):
        return True
    if not is_before_cut_off(app_context, read_model) or time_since_attempt < DEBOUNCE_INTERVAL:
        return False
    store_entry_ids = read_model.get_unapplied_entries(STORE_ENTRY_KINDS)["entry"]
    if (store_entry_ids > attempt.last_entry_id).any():
        return True
    has_modified_inputs = job_service.has_modified_inputs(read_model)
    return has_modified_inputs and _are_input_files_stable(job_service.workspace)
