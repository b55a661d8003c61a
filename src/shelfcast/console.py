"""Print the events of a run on standard error."""

import sys
from contextlib import ExitStack, suppress
from threading import Timer

lazy from rich.console import Console

from shelfcast.run_log import ProgressCallback, ProgressEvent, RunLog

# Outside a terminal, a step is announced only once it has run this long.
PROGRESS_DELAY_SECONDS = 1.0


class ConsoleReporter:
    """A progress callback that prints messages, and shows a spinner for a step on a terminal."""

    def __init__(self) -> None:
        self._open_steps: list[ExitStack] = []

    def __call__(self, event: ProgressEvent) -> None:
        match event.kind:
            case "step_started":
                self._open_steps.append(_announce_step(event.text))
            case "step_finished":
                self._open_steps.pop().close()
            case "warning":
                print_message(f"Check: {event.text}")
            case _:
                print_message(event.text)


def create_run_log(quiet: bool, progress: ProgressCallback | None = None) -> RunLog:
    """Return a log that reports to `progress` if given, else to the console unless `quiet`."""
    if progress is None and not quiet:
        progress = ConsoleReporter()
    return RunLog(progress)


def print_message(text: str) -> None:
    """Print `text` on standard error, unless that is absent (pythonw) or a closed pipe."""
    if sys.stderr is not None:
        with suppress(OSError):
            print(text, file=sys.stderr)


def _announce_step(description: str) -> ExitStack:
    """Start a spinner or a delayed message, and return the stack whose closing stops it."""
    stack = ExitStack()
    if sys.stderr is not None and sys.stderr.isatty():
        stack.enter_context(Console(stderr=True).status(description))
    else:
        timer = Timer(PROGRESS_DELAY_SECONDS, print_message, [f"{description} ..."])
        timer.start()
        stack.callback(timer.cancel)
    return stack
