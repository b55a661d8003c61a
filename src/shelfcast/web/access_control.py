"""Authentication, authorization and security headers. A route without roles is closed to all."""

import ipaddress
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from flask import Request, Response, abort, current_app, g, redirect, request, url_for
from flask.typing import ResponseReturnValue
from flask_login import current_user

from shelfcast.config import Settings
from shelfcast.web.app_context import AppContext
from shelfcast.web.http_errors import ForbiddenError
from shelfcast.web.job_service import JobService
from shelfcast.web.users import LOCAL_USER, User

ROLE_ANONYMOUS = "anyone"  # Opens a route to all, including clients that have not signed in.
SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
PROXY_HEADER_PREFIXES = ("forwarded", "x-forwarded-", "via", "x-real-ip", "cf-connecting-ip")
APP_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)


def require_roles[F: Callable[..., Any]](
    *roles: str, accepts_uploads: bool = False
) -> Callable[[F], F]:
    """Return a decorator that opens a view to `roles`, which `authorize_request` enforces.

    With `accepts_uploads`, the request body may be as large as the `upload_limit` setting.
    """

    def annotate_view(view: F) -> F:
        vars(view).update(allowed_roles=roles, accepts_uploads=accepts_uploads)
        return view

    return annotate_view


def get_job_service() -> JobService:
    """Return the `JobService` of the Flask app that handles the request."""
    return current_app.extensions["shelfcast"]


def get_app_context() -> AppContext:
    """Return the `AppContext` of the Flask app that handles the request."""
    return get_job_service().app_context


def get_current_user() -> User:
    """Return the user who made the request."""
    return g.user


def is_loopback(host: str) -> bool:
    """Return True if `host` is `localhost` or a loopback IP address."""
    address = _parse_ip_address(host)
    return address.is_loopback if address else host == "localhost"


def is_local_only(settings: Settings) -> bool:
    """Return True if neither `settings.listen` nor `settings.url` exposes the app to others."""
    return is_loopback(settings.listen) and not settings.url


def authorize_request() -> ResponseReturnValue | None:
    """Set `g.user`, and reject the request unless that user may call its view.

    Return a redirect to the sign-in page for an anonymous browser, or None to proceed.
    """
    settings = get_app_context().startup_settings
    _validate_host(settings)
    if request.method not in SAFE_METHODS and _is_cross_site(settings):
        raise ForbiddenError("This request came from another site, and was refused.")
    if request.endpoint == "static":
        return None
    g.user = _resolve_user(settings)
    view = current_app.view_functions.get(request.endpoint or "")
    allowed_roles = getattr(view, "allowed_roles", ())
    if view is None or ROLE_ANONYMOUS in allowed_roles:
        return None
    if g.user is None:
        if should_return_json():
            abort(401, "Sign in, or send an API key as a bearer token.")
        return_url = request.full_path.rstrip("?") if request.method == "GET" else None
        return redirect(url_for("accounts.show_sign_in_form", next=return_url), 303)
    if g.user.role not in allowed_roles:
        raise ForbiddenError(f"This is not open to a {g.user.role}.")
    if getattr(view, "accepts_uploads", False):
        request.max_content_length = settings.upload_limit * 2**20
    return None


def add_security_headers(response: Response) -> Response:
    """Return `response` with security headers. Only scripts and the stylesheet may be cached."""
    response.headers.setdefault("Content-Security-Policy", APP_CONTENT_SECURITY_POLICY)
    response.headers["X-Content-Type-Options"] = "nosniff"
    response.headers["Referrer-Policy"] = "same-origin"
    if request.endpoint not in ("static", "accounts.get_stylesheet"):
        response.headers["Cache-Control"] = "no-store"
    return response


def authenticate_bearer_token(http_request: Request) -> User | None:
    """Return the user whose API key `http_request` carries. Only the JSON API accepts keys."""
    authorization = http_request.authorization
    token = authorization.token if authorization and authorization.type == "bearer" else None
    if not token or http_request.blueprint != "api":
        return None
    return get_app_context().user_repository.find_user_by_token(token, "api")


def should_return_json() -> bool:
    """Return True if the client expects JSON. A browser that follows an API link gets HTML."""
    preferred_type = request.accept_mimetypes.best
    if preferred_type == "application/json":
        return True
    return request.path.startswith("/api/") and preferred_type != "text/html"


def _resolve_user(settings: Settings) -> User | None:
    """Return the signed-in user, or `LOCAL_USER` for a local request while no user exists."""
    if current_user.is_authenticated:  # `current_user` is a proxy, which follows later sign-ins.
        return User(current_user.name, current_user.role, current_user.sites, current_user.token)
    is_local = is_local_only(settings) and _is_direct_local_request()
    if is_local and not get_app_context().user_repository.has_users():
        return LOCAL_USER
    return None


def _validate_host(settings: Settings) -> None:
    """Reject an unknown `Host` header, which prevents DNS rebinding."""
    try:
        host = urlsplit(f"//{request.host}").hostname or ""
    except ValueError:
        host = ""
    configured_hosts = {urlsplit(url).hostname for url in settings.url} | {settings.listen.lower()}
    is_allowed_address = _parse_ip_address(host) is not None and not is_local_only(settings)
    if not (is_loopback(host) or host in configured_hosts or is_allowed_address):
        abort(421, "The app does not answer to that host name. Add it to url in the settings.")


def _is_cross_site(settings: Settings) -> bool:
    """Judge by `Sec-Fetch-Site` or `Origin`, which browsers set and a page cannot forge."""
    if fetch_site := request.headers.get("Sec-Fetch-Site"):
        return fetch_site not in ("same-origin", "none")
    origin = request.headers.get("Origin")
    app_origins = {f"http://{request.host}", *(url.rstrip("/") for url in settings.url)}
    return origin is not None and origin not in app_origins


def _is_direct_local_request() -> bool:
    """Return True if the request came from this machine, and not through a proxy."""
    has_proxy_header = any(
        name.lower().startswith(PROXY_HEADER_PREFIXES) for name, _ in request.headers
    )
    # By default nginx adds no header, but it uses HTTP/1.0, which no browser does.
    is_proxied = has_proxy_header or request.environ.get("SERVER_PROTOCOL") == "HTTP/1.0"
    return is_loopback(request.remote_addr or "") and not is_proxied


def _parse_ip_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
