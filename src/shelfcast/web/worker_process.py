"""A subprocess that runs one task at a time, and sends its progress events through a pipe.

The worker imports this module before it limits its threads, so it imports no numerical library.
"""

import multiprocessing
import os
import signal
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, wait
from contextlib import suppress
from datetime import timedelta
from multiprocessing.connection import Connection
from threading import Lock, Thread
from typing import Any

from shelfcast.errors import InputError
from shelfcast.run_log import ProgressCallback, ProgressEvent
from shelfcast.runtime import startup

PROGRESS_POLL_INTERVAL_SECONDS = 0.1  # How often a running task's progress is read.

# In a worker only: the sending end of the pipe, which a task's threads share.
_event_sender: Connection[ProgressEvent, Any]
_event_sender_lock = Lock()


class WorkerProcess:
    """A spawned process whose libraries use at most `thread_count` threads (None for all)."""

    def __init__(self, thread_count: int | None) -> None:
        context = multiprocessing.get_context("spawn")
        self._event_receiver, event_sender = context.Pipe(duplex=False)
        with event_sender:  # Once started, the worker holds the only sending end.
            self._executor = ProcessPoolExecutor(
                1, context, _initialize_worker, (thread_count, event_sender)
            )
            self._process_id = self._executor.submit(os.getpid).result()

    def run_task[T](
        self,
        task: Callable[..., T],
        arguments: tuple[Any, ...],
        progress: ProgressCallback,
        timeout: timedelta,
    ) -> T:
        """Return `task(*arguments, progress=...)`, and pass its events to `progress` meanwhile.

        Raise `InputError` after `timeout`, and leave it to the caller to `kill_process`.
        """
        deadline = time.monotonic() + timeout.total_seconds()
        future = self._executor.submit(task, *arguments, progress=_send_event)
        while not wait([future], PROGRESS_POLL_INTERVAL_SECONDS).done:
            self._receive_events(progress)
            if time.monotonic() >= deadline:
                raise InputError(
                    "timeout",
                    f"The run was stopped after {timeout // timedelta(minutes=1)} minutes.",
                    hint="Try again.",
                )
        self._receive_events(progress)
        return future.result()

    def kill_process(self) -> None:
        """Kill the worker. That is safe, as the journal and the lists are written atomically."""
        for child in multiprocessing.active_children():
            if child.pid == self._process_id:
                child.kill()
        self._executor.shutdown(wait=False)

    def _receive_events(self, progress: ProgressCallback) -> None:
        with suppress(EOFError, OSError):  # The worker has died, which the task's future reports.
            while self._event_receiver.poll():
                progress(self._event_receiver.recv())


def _initialize_worker(
    thread_count: int | None, event_sender: Connection[ProgressEvent, Any]
) -> None:
    global _event_sender
    _event_sender = event_sender
    startup.limit_threads(thread_count, fits_trees=False)
    startup.use_single_malloc_arena()
    # These signals reach the whole process group. The server handles them, and kills the worker.
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, signal.SIG_IGN)
    Thread(target=_stop_with_parent, daemon=True).start()


def _stop_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _send_event(event: ProgressEvent) -> None:
    with _event_sender_lock:
        _event_sender.send(event)
