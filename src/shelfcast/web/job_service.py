"""The background jobs of one chain: planning, refreshing the lists, importing sales and reports."""

import json
import time
from datetime import UTC, date, datetime, timedelta
from functools import partial
from typing import Any, NamedTuple

from shelfcast.errors import InputError
from shelfcast.reports.rendering import format_long_date
from shelfcast.web import notifications, sales_uploads, worker_tasks
from shelfcast.web.app_context import AppContext
from shelfcast.web.error_messages import format_job_error
from shelfcast.web.job_queue import Job, JobQueue, ServerShutdownError
from shelfcast.web.order_cut_off import approve_if_past_cut_off, is_before_cut_off
from shelfcast.web.plan_read_model import PlanReadModel
from shelfcast.web.worker_tasks import Diagnostics, SalesCheckResult

REPORT_JOB_TITLES = {"replay": "Replaying the last weeks", "review": "Reviewing the last weeks"}
PLAN_JOB_TIMEOUT = timedelta(hours=1)  # Turns a query that hangs into a reported failure.
REPORT_JOB_TIMEOUT = timedelta(hours=12)


class PlanAttempt(NamedTuple):
    """The state of the journal and the input files when a planning run started."""

    last_entry_id: int = 0
    started_at: datetime = datetime.min.replace(tzinfo=UTC)
    input_mtime: float = 0.0  # The latest modification time of an input, in seconds.


class JobService:
    """Enqueues the jobs of `app_context`. Without `use_subprocess`, they run in this process.

    Reports have their own queue, so that a long replay never delays a plan.
    """

    def __init__(self, app_context: AppContext, use_subprocess: bool = True) -> None:
        self.app_context = app_context
        self.workspace = app_context.workspace
        create_queue = partial(
            JobQueue,
            self._format_error,
            thread_count=app_context.startup_settings.threads,
            use_subprocess=use_subprocess,
        )
        self.plan_queue = create_queue(timeout=PLAN_JOB_TIMEOUT, reuse_process=True)
        self.report_queue = create_queue(timeout=REPORT_JOB_TIMEOUT, reuse_process=False)
        self.sales_check_result: SalesCheckResult | None = None
        self.last_plan_attempt = PlanAttempt()
        self.last_review_date: date | None = None  # The planning date at the last review's start.
        self._planned_input_mtime = 0.0  # The `input_mtime` of the last attempt that succeeded.
        self._diagnostics: Diagnostics | None = None
        self._diagnostics_entry_id = 0  # The plan whose diagnostics were last requested.

    @property
    def jobs(self) -> dict[str, Job]:
        """The latest job of each name, from both queues."""
        return self.plan_queue.jobs | self.report_queue.jobs

    @property
    def active_jobs(self) -> list[Job]:
        return [job for job in self.jobs.values() if job.is_active]

    def close(self) -> None:
        """Shut down both job queues."""
        self.plan_queue.close()
        self.report_queue.close()

    def get_plan_failure(self, read_model: PlanReadModel | None) -> dict[str, Any] | None:
        """Return the last planning failure, or None if `read_model` has lists written since.

        The failure has a message `text`, an ISO timestamp `made` and a Unix time `ns`.
        """
        failure = json.loads(self.app_context.app_database.get_metadata("failure") or "null")
        if not failure or (read_model and read_model.lists_mtime_ns >= failure["ns"]):
            return None
        return failure

    def has_modified_inputs(self, read_model: PlanReadModel | None) -> bool:
        """Return True if an input changed since the app last started a plan, or a command did."""
        attempt = self.last_plan_attempt
        reference_mtime = attempt.input_mtime
        if read_model:
            is_planned_by_app = (
                attempt.input_mtime and read_model.last_applied_entry_id <= attempt.last_entry_id
            )
            if not is_planned_by_app:
                reference_mtime = max(reference_mtime, read_model.lists_mtime_ns / 1e9)
        return self.workspace.get_latest_input_mtime() > reference_mtime

    def is_list_refresh_pending(self, read_model: PlanReadModel) -> bool:
        """Return True if the lists lack a change that a refresh is going to add."""
        return (
            read_model.has_stale_lists
            and read_model.is_current(self.app_context.today)
            and not self.get_plan_failure(read_model)
        )

    def is_replanning(self, read_model: PlanReadModel) -> bool:
        """Return True if an active job is about to change the suggested orders."""
        active_names = {job.name for job in self.active_jobs}
        planned_mtime = self._planned_input_mtime or read_model.lists_mtime_ns / 1e9
        has_edited_inputs = self.workspace.get_latest_input_mtime() > planned_mtime
        return "plan" in active_names or ("refresh" in active_names and has_edited_inputs)

    def get_plan_diagnostics(self, read_model: PlanReadModel) -> Diagnostics | None:
        """Return the cached diagnostics, or None unless they have the date of `read_model`."""
        diagnostics = self._diagnostics
        if diagnostics and worker_tasks.get_planning_date(diagnostics) == read_model.planning_date:
            return diagnostics
        return None

    def enqueue_plan(self) -> Job:
        """Enqueue a plan for the date that the sales and the clock imply, and return the job.

        A replay follows the first plan, and a review follows the first plan of each later date.
        """

        def run_steps() -> None:
            old_plan = self.app_context.load_read_model()
            new_plan = self._make_plan()
            if new_plan and not old_plan:
                self.enqueue_report("replay")
            elif new_plan and old_plan and new_plan.planning_date > old_plan.planning_date:
                self.enqueue_report("review")

        return self.plan_queue.enqueue_job("plan", "Making the plan", run_steps)

    def enqueue_list_refresh(self) -> None:
        """Enqueue a rerun of the latest plan with the latest changes, unless its day is over."""

        def run_steps() -> None:
            if planning_date := self._get_current_planning_date():
                self._make_plan(refresh_date=planning_date)

        if self._get_current_planning_date():
            self.plan_queue.enqueue_job("refresh", "Updating the lists", run_steps)

    def enqueue_diagnostics_load(self, read_model: PlanReadModel) -> None:
        """Enqueue the diagnostics of a plan that was made before a restart, or by the command."""
        plan_entry_id = read_model.plan_entry["entry"]
        if self._diagnostics_entry_id == plan_entry_id or self.plan_queue.is_busy:
            return
        self._diagnostics_entry_id, self._diagnostics = plan_entry_id, None

        def run_steps() -> None:
            arguments = self._build_plan_arguments(read_model.planning_date)
            task = worker_tasks.run_diagnostics_task
            self._cache_diagnostics(self.plan_queue.run_in_worker(task, arguments))

        self.plan_queue.enqueue_job("load", "Loading the forecasts", run_steps)

    def enqueue_sales_import(self) -> Job:
        """Enqueue a check of the sales, which accepts the pending uploads if it passes."""
        return self.plan_queue.enqueue_job("sales", "Reading the sales", self._import_sales)

    def enqueue_report(self, command: str, start_date: date | None = None) -> Job:
        """Enqueue `command`, which is `review` or `replay`, from `start_date`. Return the job."""

        def run_steps() -> None:
            arguments = self.workspace.build_job_arguments(command) | {"start": start_date}
            self.report_queue.run_in_worker(worker_tasks.run_report_task, command, arguments)

        if command == "review" and (read_model := self.app_context.load_read_model()):
            self.last_review_date = read_model.planning_date
        return self.report_queue.enqueue_job(command, REPORT_JOB_TITLES[command], run_steps)

    def _format_error(self, error: Exception) -> str:
        return format_job_error(error, self.workspace)

    def _build_plan_arguments(self, planning_date: date) -> dict[str, Any]:
        return self.workspace.build_job_arguments("plan") | {"today": planning_date}

    def _get_current_planning_date(self) -> date | None:
        """Return the date of the latest plan, or None if there is none or its day is over."""
        read_model = self.app_context.load_read_model()
        if read_model and read_model.is_current(self.app_context.today):
            return read_model.planning_date
        return None

    def _make_plan(self, refresh_date: date | None = None) -> PlanReadModel | None:
        """Plan for `refresh_date`, or else for the date that is due. Return the new read model."""
        app_context = self.app_context
        # The attempt is recorded first, so that an unreadable journal also counts as one.
        self.last_plan_attempt = self.last_plan_attempt._replace(
            started_at=app_context.clock(), input_mtime=self.workspace.get_latest_input_mtime()
        )
        try:
            approve_if_past_cut_off(app_context)
            read_model = app_context.load_read_model()
            self.last_plan_attempt = self.last_plan_attempt._replace(
                last_entry_id=read_model.last_entry_id if read_model else 0
            )
            planning_date = refresh_date or self._resolve_planning_date(read_model)
            arguments = self._build_plan_arguments(planning_date)
            diagnostics = self.plan_queue.run_in_worker(worker_tasks.run_plan_task, arguments)
            self._cache_diagnostics(diagnostics)
        except ServerShutdownError:
            raise
        except Exception as error:
            self._report_plan_failure(self._format_error(error), refresh_date)
            raise
        app_context.app_database.set_metadata("failure", "")
        self._planned_input_mtime = self.last_plan_attempt.input_mtime
        if read_model := app_context.load_read_model():
            self._diagnostics_entry_id = read_model.plan_entry["entry"]
        return read_model

    def _resolve_planning_date(self, read_model: PlanReadModel | None) -> date:
        """Return the date to plan for, which is never before that of `read_model`."""
        planning_date = self.app_context.today
        if not self.workspace.sales_sources:
            raise InputError(
                "missing_option",
                "There are no sales yet.",
                option="sales",
                hint="Upload a POS export first.",
            )
        if self.workspace.load_settings().products is None:
            raise InputError(
                "missing_option",
                "There are no shelf lives and costs yet.",
                option="products",
                hint="Fill in the products first.",
            )
        if not (read_model and read_model.is_live(planning_date)):
            arguments = self.workspace.build_job_arguments("plan")
            planning_date = self.plan_queue.run_in_worker(
                worker_tasks.resolve_planning_date, arguments, planning_date
            )
        return max(planning_date, read_model.planning_date) if read_model else planning_date

    def _report_plan_failure(self, message: str, refresh_date: date | None) -> None:
        app_context = self.app_context
        failure = {"text": message, "ns": time.time_ns(), "made": app_context.clock().isoformat()}
        app_context.app_database.set_metadata("failure", json.dumps(failure))
        if refresh_date:
            subject = f"shelfcast could not update the lists for {format_long_date(refresh_date)}"
            text = f"{message} The lists lack the latest changes."
        else:
            subject = f"shelfcast could not make the plan for {format_long_date(app_context.today)}"
            text = f"{message} The app offers the last plan's provisional lines."
        notifications.enqueue_notification(app_context, "plan_failed", subject, text)

    def _cache_diagnostics(self, diagnostics: Diagnostics) -> None:
        worker_tasks.load_evaluation_kernels(diagnostics)
        self._diagnostics = diagnostics

    def _import_sales(self) -> None:
        """Check the sales with the pending uploads, accept or reject those, and replan if due."""
        app_context, workspace = self.app_context, self.workspace
        with app_context.workspace_lock:
            upload_paths = sales_uploads.list_pending_uploads(workspace)
        if not (upload_paths or workspace.sales_sources):
            return
        try:
            arguments = workspace.build_job_arguments("check")
            arguments["sales"] = [*workspace.sales_sources, *upload_paths]
            task = worker_tasks.run_check_task
            self.sales_check_result = self.plan_queue.run_in_worker(task, arguments)
        except ServerShutdownError:
            raise
        except Exception as error:
            if upload_paths:
                reason = self._format_error(error)
                sales_uploads.reject_uploads(upload_paths, reason)
                subject = "shelfcast could not read new sales"
                notifications.enqueue_notification(app_context, "sales_refused", subject, reason)
            raise
        if not upload_paths:
            return
        with app_context.workspace_lock:  # A user may have removed an upload during the check.
            sales_uploads.accept_uploads(
                workspace, [path for path in upload_paths if path.exists()]
            )
        read_model = app_context.load_read_model()
        if read_model and (
            is_before_cut_off(app_context, read_model)
            or self._resolve_planning_date(read_model) > read_model.planning_date
        ):
            self.enqueue_plan()
