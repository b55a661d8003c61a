"""An executor that runs the tasks of each partition on a Dask cluster.

Every value on a worker is the result of a task, and none is sent with `Client.scatter`. Dask can
therefore recompute whatever a lost worker held.
"""

import asyncio
import logging
import pickle
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

import cloudpickle
from distributed import Client, KilledWorker, Security, rpc

from shelfcast.errors import InputError, OptionName
from shelfcast.execution.executor import Executor, PartitionedCollection
from shelfcast.execution.local_cluster import start_local_cluster
from shelfcast.version import __version__

CONNECT_TIMEOUT_SECONDS = 5  # For the scheduler to respond.
WORKER_TIMEOUT_SECONDS = 20  # For a worker to register while the cluster has none.
RESULT_POLL_SECONDS = 1  # Between checks for workers while a task is pending.

# Workers evaluate these with built-in functions only, because they may lack shelfcast.
PACKAGE_VERSION_EXPRESSION = "__import__('shelfcast').__version__"
PYTHON_VERSION_EXPRESSION = "'%d.%d' % __import__('sys').version_info[:2]"
LOCAL_PYTHON_VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"


class DaskExecutor(Executor):
    """An executor whose handles are Dask futures.

    `address` is a scheduler's, or "local" to start a cluster with `threads` worker processes.
    """

    is_local = False

    def __init__(self, address: str, threads: int | None) -> None:
        super().__init__(threads)
        self.address = address
        self.exit_stack = ExitStack()
        try:
            self.client: Any = self.exit_stack.enter_context(self._connect_client())
            self._check_workers()
        except BaseException:
            self.close()
            raise

    def scatter[T](self, values: Iterable[T]) -> PartitionedCollection[T]:
        """Send `values` to the cluster, and return a collection with one partition for each."""
        return PartitionedCollection(self, [self._send_value(value) for value in values])

    def submit_calls(self, step: Callable[..., Any], calls: Sequence[Sequence[Any]]) -> list[Any]:
        """Submit `step` with each sequence of arguments in `calls`, and return the futures."""
        step_future = self._send_value(step)
        with self._translate_failures():
            return [
                self.client.submit(_call_function, step_future, *arguments, pure=False)
                for arguments in calls
            ]

    def iter_results(
        self, step: Callable[..., Any], calls: Sequence[Sequence[Any]]
    ) -> Iterator[Any]:
        """Run `step` with each sequence of arguments in `calls`, and yield results in order."""
        # Each future is dropped once it is read, so that its worker can free the result.
        pending_futures = self.submit_calls(step, calls)[::-1]
        while pending_futures:
            yield self._wait_for_result(pending_futures.pop())

    def close(self) -> None:
        """Release the cluster resources that `exit_stack` holds."""
        self.exit_stack.close()

    def _connect_client(self) -> Any:
        # Dask's logged tracebacks would obscure the error that this class raises.
        logger = logging.getLogger("distributed")
        self.exit_stack.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.CRITICAL + 1)
        if self.address == "local":
            address = self.exit_stack.enter_context(start_local_cluster(self.threads))
        else:
            address = self.address
            _check_scheduler(address)
        return Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)

    def _check_workers(self) -> None:
        """Raise `InputError` unless all workers have this process's Python and shelfcast."""
        with self._translate_failures():
            self._wait_for_worker()
            self._check_python_versions()
            versions = self.client.run(eval, PACKAGE_VERSION_EXPRESSION, {}, on_error="return")
        for worker_address, version in versions.items():
            if version != __version__ and isinstance(version, str | ImportError):
                installed = f"shelfcast {version}" if isinstance(version, str) else "no shelfcast"
                raise InputError(
                    "incompatible_version",
                    f"The worker at {worker_address} has {installed}.",
                    option="cluster",
                    hint=f"Install shelfcast {__version__} on every worker, with the extras that "
                    "the model needs.",
                )

    def _check_python_versions(self) -> None:
        """Functions are sent as bytecode, which would crash another version of Python."""
        versions = self.client.run(eval, PYTHON_VERSION_EXPRESSION, {}, on_error="ignore")
        for worker_address, version in versions.items():
            if version != LOCAL_PYTHON_VERSION:
                raise InputError(
                    "incompatible_version",
                    f"The worker at {worker_address} runs Python {version}, and this process "
                    f"{LOCAL_PYTHON_VERSION}.",
                    option="cluster",
                    hint="Use the same Python version on every machine.",
                )

    def _send_value(self, value: Any) -> Any:
        """Return a future of `value`. It is sent as bytes, which Dask does not scan for tasks."""
        # For a large value, Dask's warning would recommend `Client.scatter`.
        ignore_warnings = warnings.catch_warnings(action="ignore", category=UserWarning)
        with self._translate_failures(), ignore_warnings:
            return self.client.submit(pickle.loads, cloudpickle.dumps(value), pure=False)

    def _wait_for_result(self, future: Any) -> Any:
        with self._translate_failures():
            while not future.done():
                try:
                    future.exception(timeout=RESULT_POLL_SECONDS)
                except TimeoutError:
                    self._wait_for_worker()
            return future.result()

    def _wait_for_worker(self) -> None:
        """Raise `InputError` if the cluster stays empty. Dask would wait indefinitely."""
        try:
            self.client.wait_for_workers(1, timeout=WORKER_TIMEOUT_SECONDS)
        except TimeoutError:
            raise InputError(
                "cluster_failure",
                f"The cluster at {self.address} has had no worker for {WORKER_TIMEOUT_SECONDS} "
                "seconds.",
                option="cluster",
                hint=f"Start some with `dask worker {self.address}`.",
            ) from None

    @contextmanager
    def _translate_failures(self) -> Iterator[None]:
        """Raise `InputError` for a failure of the cluster. A task's own exception propagates."""
        try:
            yield
        except KilledWorker:
            self._check_python_versions()  # A worker may have registered after the first check.
            raise InputError(
                "cluster_failure",
                f"Workers at {self.address} die on the same block, probably because they run out "
                "of memory.",
                option="cluster",
                hint=t"Give them more memory, or use smaller files and a smaller "
                t"{OptionName('block_size')}.",
            ) from None
        except Exception as error:
            if self.client.status == "running" and not isinstance(error, CancelledError):
                raise
            raise InputError(
                "cluster_failure",
                f"The scheduler at {self.address} was lost, and nothing was written.",
                option="cluster",
                hint="Start it again, and repeat the run.",
            ) from None


def _check_scheduler(address: str) -> None:
    """Raise `InputError` unless a Dask scheduler listens at `address`.

    A `Client` would wait indefinitely at the port of another service.
    """
    try:
        with ThreadPoolExecutor(1) as pool:  # In a notebook, this thread already has an event loop.
            identity = pool.submit(asyncio.run, _request_identity(address)).result()
        if identity["type"] == "Scheduler":
            return
        cause = "that is a worker"
    except Exception as error:
        cause = str(error) or f"no answer in {CONNECT_TIMEOUT_SECONDS} seconds"
    raise InputError(
        "cluster_failure",
        f"No Dask scheduler answers at {address} ({cause}).",
        option="cluster",
        hint=t"Start one with `dask scheduler`, correct {OptionName('cluster')}, or give "
        t"{OptionName('cluster', 'local')}.",
    )


async def _request_identity(address: str) -> Any:
    connection_args = Security().get_connection_args("client")
    async with (
        asyncio.timeout(CONNECT_TIMEOUT_SECONDS),
        rpc(address, connection_args=connection_args) as server,
    ):
        return await server.identity()


def _call_function[T](function: Callable[..., T], *args: Any) -> T:
    return function(*args)
