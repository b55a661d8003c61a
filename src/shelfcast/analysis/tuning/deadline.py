"""A cooperative deadline, which the work checks between its steps."""

from dataclasses import dataclass
from time import monotonic


class DeadlineExceededError(Exception):
    """The deadline has passed, or the next step is not expected to finish before it."""


@dataclass(frozen=True)
class Deadline:
    """A time limit, which callers check before a step, and a fit before each tree."""

    expiry_time: float  # in seconds, on the clock of `time.monotonic`

    @property
    def remaining_seconds(self) -> float:
        """The seconds until the deadline, negative once it has passed."""
        return self.expiry_time - monotonic()

    def require_time(self, expected_seconds: float = 0) -> None:
        """Raise `DeadlineExceededError` if less than `expected_seconds` remain."""
        if expected_seconds > self.remaining_seconds:
            raise DeadlineExceededError
