"""The facts, warnings and progress of a run, delivered to a callback."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal, NamedTuple


class ProgressEvent(NamedTuple):
    """One event of a run.

    `kind` is `fact` for something that was understood from the input, `warning` for something to
    check, `status` for a transient message, and `step_started` or `step_finished` around a step.
    """

    kind: Literal["fact", "warning", "status", "step_started", "step_finished"]
    text: str


type ProgressCallback = Callable[[ProgressEvent], None]


@dataclass
class RunLog:
    """Collects `facts` and `warnings`, and passes every event to `callback`, if there is one.

    A long computation calls `check_cancellation` between its iterations, which lets the caller's
    `cancellation_check` end it by raising.
    """

    callback: ProgressCallback | None = None
    cancellation_check: Callable[[], None] | None = None
    facts: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def __getstate__(self) -> dict[str, object]:
        """Pickle the messages without the callbacks, which belong to the calling process."""
        return {**vars(self), "callback": None, "cancellation_check": None}

    def info(self, text: str) -> None:
        """Record a fact about how the input was understood."""
        self.facts.append(text)
        self._emit_event(ProgressEvent("fact", text))

    def warning(self, text: str) -> None:
        """Record something that the planner should check before trusting the result."""
        self.warnings.append(text)
        self._emit_event(ProgressEvent("warning", text))

    def report_progress(self, text: str) -> None:
        """Emit a status message, which is not recorded."""
        self._emit_event(ProgressEvent("status", text))

    def check_cancellation(self) -> None:
        """Call `cancellation_check`, if it is set, so that it can raise to stop the run."""
        if self.cancellation_check is not None:
            self.cancellation_check()

    @contextmanager
    def track_step(self, description: str) -> Iterator[None]:
        """Emit `step_started` on entry, and `step_finished` on exit, also after an exception."""
        self._emit_event(ProgressEvent("step_started", description))
        try:
            yield
        finally:
            self._emit_event(ProgressEvent("step_finished", description))

    def _emit_event(self, event: ProgressEvent) -> None:
        if self.callback is not None:
            self.callback(event)
