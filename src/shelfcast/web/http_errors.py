"""Input errors that have an HTTP status of their own. Any other `InputError` is a 400."""

from string.templatelib import Template
from typing import ClassVar

from shelfcast.errors import ErrorCode, InputError


class HttpInputError(InputError):
    """An `InputError` whose subclass determines its `code` and its HTTP status."""

    error_code: ClassVar[ErrorCode]
    status_code: ClassVar[int]

    def __init__(self, message: str | Template, *, hint: str | Template = "") -> None:
        super().__init__(self.error_code, message, hint=hint)


class ForbiddenError(HttpInputError):
    """The user's role or sites do not permit the request."""

    error_code = "forbidden"
    status_code = 403


class ConflictError(HttpInputError):
    """The resource has changed since the client read it."""

    error_code = "edit_conflict"
    status_code = 409


class TooManyRequestsError(HttpInputError):
    """The client must wait before it retries."""

    error_code = "too_many_requests"
    status_code = 429
