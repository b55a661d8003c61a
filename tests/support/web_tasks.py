"""Tasks for the job queue's tests, in a module that a spawned worker can import."""

import os
import time

from shelfcast.run_log import RunLog


def get_process_id(*, progress):
    return os.getpid()


def crash_process(*, progress):
    os._exit(1)


def wait_seconds(seconds, *, progress):
    time.sleep(seconds)


def run_step(description, *, progress):
    log = RunLog(progress)
    with log.track_step(description):
        log.info("A fact is not a step.")
