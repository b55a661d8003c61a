"""Turn the errors of a request into an error page or a JSON response."""

from typing import Any

from flask import g, jsonify, render_template, request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import HTTPException

from shelfcast.errors import InputError
from shelfcast.web.access_control import get_app_context, should_return_json
from shelfcast.web.error_messages import serialize_input_error
from shelfcast.web.http_errors import HttpInputError

ERROR_PAGE_TITLES = {
    403: "Not allowed",
    404: "Not found",
    409: "Changed meanwhile",
    413: "Too large",
    429: "Wait a moment",
    503: "One moment",
}
# The JSON `code` of an error that is not an `InputError`. Other statuses are `invalid_argument`.
ERROR_CODES_BY_STATUS = {
    401: "authentication_failed",
    404: "not_found",
    409: "invalid_state",
    413: "limit_exceeded",
    421: "forbidden",
    500: "internal_error",
    503: "resource_busy",
}
# After a 503, an API client retries and a browser reloads, both in 3 seconds.
RETRY_HEADERS = {"Retry-After": "3", "Refresh": "3"}


def handle_input_error(error: InputError) -> ResponseReturnValue:
    """Return the response for `error`, with status 400 unless its class has another."""
    status_code = error.status_code if isinstance(error, HttpInputError) else 400
    body = serialize_input_error(error, get_app_context().workspace)
    return _build_error_response(body, status_code)


def handle_http_error(error: HTTPException) -> ResponseReturnValue:
    """Return the response for an `abort`, a routing error or an unhandled exception."""
    status_code = error.code or 500
    if status_code == 413:
        message = f"That is more than the limit of {(request.max_content_length or 0) // 2**20} MB."
    elif status_code == 404 and request.url_rule is None:
        message = "There is no page at this address."
    elif status_code == 500:
        message = "shelfcast had an internal error. Its log has the details."
    else:
        message = error.description or ""
    body = {"error": message, "code": ERROR_CODES_BY_STATUS.get(status_code, "invalid_argument")}
    return _build_error_response(body, status_code)


def _build_error_response(body: dict[str, Any], status_code: int) -> ResponseReturnValue:
    headers = RETRY_HEADERS if status_code == 503 else {}
    if should_return_json():
        return jsonify(body), status_code, headers
    g.setdefault("user", None)  # The request may have been rejected before authentication.
    title = ERROR_PAGE_TITLES.get(status_code, "That did not work")
    page = render_template("app/error.html", title=title, error_message=body["error"])
    return page, status_code, headers
