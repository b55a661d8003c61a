"""A Dask cluster on this machine, which listens only on the loopback interface.

`LocalCluster` would start its workers with `multiprocessing`, which runs the caller's script again
unless it has a main guard, and it would leave the workers' settings in `os.environ`. The workers
are therefore started with the `dask worker` command. `SubprocessCluster` does not support Windows.
"""

import logging
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from distributed import LocalCluster

LOOPBACK_HOST = "127.0.0.1"
# Dask runs an HTTP server even without a dashboard, by default on all interfaces.
HTTP_ADDRESS = f"{LOOPBACK_HOST}:0"
STARTUP_TIMEOUT_SECONDS = 60  # For all workers to register.
SHUTDOWN_TIMEOUT_SECONDS = 5  # For the workers to exit, before they are killed.


@contextmanager
def start_local_cluster(worker_count: int) -> Iterator[str]:
    """Run a scheduler and `worker_count` single-threaded workers. Yield the scheduler's address."""
    with ExitStack() as exit_stack:
        cluster = exit_stack.enter_context(
            LocalCluster(  # type: ignore[no-untyped-call]
                n_workers=0,
                host=LOOPBACK_HOST,
                dashboard_address=None,
                scheduler_kwargs={"dashboard": False, "dashboard_address": HTTP_ADDRESS},
                silence_logs=logging.CRITICAL,
            )
        )
        process = _start_workers(cluster.scheduler_address, worker_count)
        exit_stack.callback(_stop_workers, process)
        exit_stack.callback(cluster.close)  # This runs first, and tells the workers to exit.
        with suppress(TimeoutError):  # The caller reports a cluster that has no worker at all.
            cluster.wait_for_workers(worker_count, timeout=STARTUP_TIMEOUT_SECONDS)
        yield cluster.scheduler_address


def _start_workers(scheduler_address: str, worker_count: int) -> subprocess.Popen[bytes]:
    """Return a process that supervises the workers. It exits when it loses the scheduler."""
    options = [
        f"--nworkers={worker_count}",
        "--nthreads=1",
        "--memory-limit=0",
        f"--host={LOOPBACK_HOST}",
        "--no-dashboard",
        f"--dashboard-address={HTTP_ADDRESS}",
        f"--death-timeout={STARTUP_TIMEOUT_SECONDS}",
    ]
    # The workers must find the same modules as this process, and -P adds no other directory.
    import_path = os.pathsep.join(map(os.path.abspath, sys.path))
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "dask", "worker", scheduler_address, *options],
        env=os.environ | {"PYTHONPATH": import_path},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )


def _stop_workers(process: subprocess.Popen[bytes]) -> None:
    try:
        process.wait(SHUTDOWN_TIMEOUT_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()  # A Dask worker exits when its supervisor does.
        process.wait()
