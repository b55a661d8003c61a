"""Tasks in a worker process: progress events, crashes and timeouts."""

import os
from datetime import timedelta
from functools import partial
from pathlib import Path

import pytest
from support import web_tasks

from shelfcast.errors import InputError
from shelfcast.web.error_messages import (
    format_job_error,
)
from shelfcast.web.job_queue import JobQueue
from shelfcast.web.workspace import Workspace


@pytest.fixture(scope="module")
def job_queue():
    workspace = Workspace(Path("chain"), Path("chain/chain.toml"))
    queue = JobQueue(
        partial(format_job_error, workspace=workspace),
        timeout=timedelta(seconds=60),
        thread_count=1,
        use_subprocess=True,
        reuse_process=True,
    )
    yield queue
    queue.close()


def test_worker_crash_fails_only_its_job(job_queue):
    job = job_queue.enqueue_job(
        "crash", "", partial(job_queue.run_in_worker, web_tasks.crash_process)
    )
    job.future.result()
    assert job.state == "failed"
    assert job.error_message.startswith("The run was stopped")
    assert job_queue.run_in_worker(web_tasks.get_process_id) != os.getpid()


def test_worker_progress_sets_current_step(job_queue):
    observed_steps = []

    def run_steps():
        job_queue.run_in_worker(web_tasks.run_step, "Forecasting")
        observed_steps.append(job_queue.jobs["progress"].current_step)

    job = job_queue.enqueue_job("progress", "", run_steps)
    job.future.result()
    assert observed_steps == ["Forecasting"]
    assert (job.state, job.current_step) == ("done", "")


def test_worker_is_killed_after_timeout(job_queue, monkeypatch):
    monkeypatch.setattr(job_queue, "timeout", timedelta(0))
    with pytest.raises(InputError, match="stopped after") as raised:
        job_queue.run_in_worker(web_tasks.wait_seconds, 600)
    assert raised.value.code == "timeout"
