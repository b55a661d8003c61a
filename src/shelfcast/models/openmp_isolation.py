"""Process isolation that keeps LightGBM and PyTorch apart on macOS.

Each bundles its own OpenMP runtime there, and the two crash in one process (pytorch#191933,
LightGBM#6595). Whichever is needed second runs in a child process.

The parent writes one pickled `_CallRequest` to the child's standard input. The child writes a
pickled `ProgressEvent` to its standard output for each event, and then the pickled result.
"""

import copyreg
import pickle
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from types import MappingProxyType
from typing import IO, Any, NamedTuple

from shelfcast.errors import InputError
from shelfcast.run_log import ProgressEvent, RunLog
from shelfcast.runtime.lightgbm_library import is_library_loaded

HAS_OPENMP_CONFLICT = sys.platform == "darwin"
CONFLICTING_LIBRARIES = {"lightgbm": "torch", "torch": "lightgbm"}


class _CallRequest(NamedTuple):
    function: Callable[..., Any]
    args: tuple[Any, ...]
    has_log: bool


def call_with_openmp_isolation[T](
    library: str | None, function: Callable[..., T], *args: Any, log: RunLog | None = None
) -> T:
    """Return `function(*args)`, from a child process if `library` conflicts with a loaded one.

    `function` is the code that imports `library`. If there is a `log`, `function` also receives the
    keyword `log`. The log itself stays in this process, since its callback may not be picklable.
    """
    conflicting_library = CONFLICTING_LIBRARIES.get(library or "")
    if not (HAS_OPENMP_CONFLICT and conflicting_library and _is_loaded(conflicting_library)):
        return function(*args) if log is None else function(*args, log=log)

    script = (
        f"import sys; sys.path[:] = {sys.path!r}; "
        f"import {__name__} as child; child.run_isolated_call()"
    )
    command = [sys.executable, "-c", script]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdin is not None and process.stdout is not None
        try:
            # If the child exits early, its exit status is the better error.
            with suppress(BrokenPipeError), process.stdin:
                _send_request(_CallRequest(function, args, log is not None), process.stdin)
            result = _receive_result(process.stdout, log or RunLog())
        except BaseException:
            process.kill()
            raise
    if process.returncode:
        raise RuntimeError(f"The process for {library} exited with status {process.returncode}")
    if isinstance(result, InputError):
        raise result
    return result


def run_isolated_call() -> None:
    """Execute the request on standard input. This is the entry point of the child process."""
    output_stream = sys.stdout.buffer
    sys.stdout = sys.stderr  # Printed text must not corrupt the pickle stream.

    def send_message(message: Any) -> None:
        pickle.dump(message, output_stream)
        output_stream.flush()

    request: _CallRequest = pickle.load(sys.stdin.buffer)
    keywords = {"log": RunLog(send_message)} if request.has_log else {}
    try:
        result = request.function(*request.args, **keywords)
    except InputError as error:
        result = error
    send_message(result)


def _is_loaded(library: str) -> bool:
    if library == "lightgbm":
        return is_library_loaded()
    return sys.modules.get(library) is not None


def _send_request(request: _CallRequest, stream: IO[bytes]) -> None:
    pickler = pickle.Pickler(stream)
    # Settings hold read-only mappings, which have no pickle support.
    reducers: dict[type, Any] = {MappingProxyType: lambda mapping: (dict, (dict(mapping),))}
    pickler.dispatch_table = copyreg.dispatch_table | reducers
    pickler.dump(request)


def _receive_result(stream: IO[bytes], log: RunLog) -> Any:
    """Forward the events on `stream` to `log`, and return the result, or None after a crash."""
    while True:
        try:
            message = pickle.load(stream)
        except EOFError:
            return None
        if not isinstance(message, ProgressEvent):
            return message
        if message.kind == "fact":
            log.info(message.text)
        elif message.kind == "warning":
            log.warning(message.text)
        elif log.callback is not None:
            log.callback(message)
