"""A queue of background jobs. Their tasks run in a subprocess, whose crash the server survives."""

import logging
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import timedelta
from threading import Lock
from typing import Any, Literal

from shelfcast.errors import InputError
from shelfcast.run_log import ProgressEvent
from shelfcast.web.worker_process import WorkerProcess

logger = logging.getLogger("shelfcast")


class ServerShutdownError(Exception):
    """A job was interrupted because the server is stopping, and not because it failed."""


@dataclass
class Job:
    """A background job and its progress. `name` is its key in the queue, and users see `title`."""

    name: str
    title: str
    state: Literal["waiting", "running", "done", "failed"] = "waiting"
    current_step: str = ""  # The step that started last. Empty unless the job is running.
    error_message: str = ""
    future: Future[None] = field(default_factory=Future)

    @property
    def is_active(self) -> bool:
        """True if the job is waiting or running."""
        return self.state in ("waiting", "running")


class JobQueue:
    """Runs one job at a time, in a thread of its own.

    `format_error` words the exception of a failed job. A task that runs longer than `timeout` is
    killed. With `reuse_process`, the worker stays alive between tasks. Without `use_subprocess`,
    tasks run in this process, and neither `timeout` nor `thread_count` applies.
    """

    def __init__(
        self,
        format_error: Callable[[Exception], str],
        *,
        timeout: timedelta,
        thread_count: int | None,
        use_subprocess: bool,
        reuse_process: bool,
    ) -> None:
        self.jobs: dict[str, Job] = {}  # The latest job of each name.
        self.timeout = timeout
        self._format_error = format_error
        self._thread_count = thread_count
        self._use_subprocess = use_subprocess
        self._reuse_process = reuse_process
        self._executor = ThreadPoolExecutor(1)
        self._lock = Lock()
        self._is_closed = False
        self._running_job: Job | None = None
        self._worker: WorkerProcess | None = None

    @property
    def is_busy(self) -> bool:
        """True if any job is waiting or running."""
        return any(job.is_active for job in list(self.jobs.values()))

    def enqueue_job(self, name: str, title: str, run_steps: Callable[[], None]) -> Job:
        """Enqueue `run_steps` as the job `name`, and return that job.

        If a job of that name is still waiting, return it instead, since it will see every change.
        """
        with self._lock:
            if name not in self.jobs or self.jobs[name].state != "waiting":
                job = Job(name, title)
                job.future = self._executor.submit(self._run_job, job, run_steps)
                self.jobs[name] = job
            return self.jobs[name]

    def run_in_worker[T](self, task: Callable[..., T], *arguments: Any) -> T:
        """Return `task(*arguments, progress=callback)`, computed in the queue's worker process.

        A job calls this from its steps. The task's progress events update its `current_step`.
        """
        if not self._use_subprocess:
            return task(*arguments, progress=self._record_progress)
        try:
            worker = self._ensure_worker()
            result = worker.run_task(task, arguments, self._record_progress, self.timeout)
        except Exception:
            self._stop_worker()
            if self._is_closed:
                raise ServerShutdownError from None
            raise
        if not self._reuse_process:
            self._stop_worker()
        return result

    def discard_finished_job(self, name: str) -> None:
        """Remove the job `name`, unless it is waiting or running."""
        with self._lock:
            if name in self.jobs and not self.jobs[name].is_active:
                del self.jobs[name]

    def close(self) -> None:
        """Cancel the waiting jobs and kill the worker."""
        self._is_closed = True
        self._executor.shutdown(wait=False, cancel_futures=True)
        self._stop_worker()

    def _run_job(self, job: Job, run_steps: Callable[[], None]) -> None:
        with self._lock:
            job.state, self._running_job = "running", job
        try:
            run_steps()
        except ServerShutdownError:
            job.error_message = "The server was stopped."
        except Exception as error:
            job.error_message = self._format_error(error)
            is_defect = not isinstance(error, InputError)
            logger.error("%s failed: %s", job.title, error, exc_info=is_defect)
        job.current_step, self._running_job = "", None
        job.state = "failed" if job.error_message else "done"

    def _record_progress(self, event: ProgressEvent) -> None:
        if event.kind == "step_started" and (job := self._running_job):
            job.current_step = event.text

    def _ensure_worker(self) -> WorkerProcess:
        if self._worker is None and not self._is_closed:
            self._worker = WorkerProcess(self._thread_count)
        worker = self._worker  # Another thread may call `close` at any time.
        if self._is_closed or worker is None:
            raise ServerShutdownError
        return worker

    def _stop_worker(self) -> None:
        with self._lock:
            worker, self._worker = self._worker, None
        if worker:
            worker.kill_process()
