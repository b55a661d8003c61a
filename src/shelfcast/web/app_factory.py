"""Assemble the Flask application from its sessions, access control, blueprints and templates."""

import secrets
from datetime import date
from typing import Any

from flask import Flask
from flask.json.provider import DefaultJSONProvider
from flask_login import LoginManager
from werkzeug.exceptions import HTTPException

from shelfcast.errors import InputError
from shelfcast.web import access_control, error_handlers, json_api
from shelfcast.web.app_context import AppContext
from shelfcast.web.app_database import AppDatabase
from shelfcast.web.job_service import JobService
from shelfcast.web.pages import (
    accounts,
    entries,
    events,
    kitchen,
    manager,
    order_lines,
    planner,
    setup,
    store,
    table_editor,
)
from shelfcast.web.request_helpers import MAX_REQUEST_BYTES
from shelfcast.web.templating import configure_jinja
from shelfcast.web.users import SESSION_LIFETIME

VIEW_MODULES = (
    accounts,
    planner,
    entries,
    events,
    order_lines,
    kitchen,
    store,
    manager,
    setup,
    table_editor,
    json_api,
)


class IsoDateJsonProvider(DefaultJSONProvider):
    """Writes dates in ISO 8601 format, and keys in insertion order."""

    sort_keys = False

    @staticmethod
    def default(value: Any) -> Any:
        """Return a JSON-serializable form of `value`, which is ISO 8601 text for a date."""
        return value.isoformat() if isinstance(value, date) else DefaultJSONProvider.default(value)


def create_app(job_service: JobService) -> Flask:
    """Return the WSGI application for the chain that `job_service` works on."""
    app = Flask(__name__)
    app.extensions["shelfcast"] = job_service
    app.json = IsoDateJsonProvider(app)
    app.config.update(MAX_CONTENT_LENGTH=MAX_REQUEST_BYTES, MAX_FORM_MEMORY_SIZE=MAX_REQUEST_BYTES)
    _configure_sessions(app, job_service.app_context)
    app.before_request(access_control.authorize_request)
    app.after_request(access_control.add_security_headers)
    app.register_error_handler(InputError, error_handlers.handle_input_error)
    app.register_error_handler(HTTPException, error_handlers.handle_http_error)
    for module in VIEW_MODULES:
        app.register_blueprint(module.blueprint)
    configure_jinja(app.jinja_env, job_service)
    return app


def _configure_sessions(app: Flask, app_context: AppContext) -> None:
    app_database, urls = app_context.app_database, app_context.startup_settings.url
    secret_key = _ensure_metadata(app_database, "secret", secrets.token_hex(32))
    # Browsers share cookies between a host's ports, so each workspace needs its own cookie name.
    cookie_name = _ensure_metadata(app_database, "cookie", f"shelfcast-{secrets.token_hex(4)}")
    app.config.update(
        SECRET_KEY=secret_key,
        SESSION_COOKIE_NAME=cookie_name,
        SESSION_COOKIE_SAMESITE="Lax",
        SESSION_COOKIE_SECURE=bool(urls) and all(url.startswith("https") for url in urls),
        SESSION_REFRESH_EACH_REQUEST=False,
        PERMANENT_SESSION_LIFETIME=SESSION_LIFETIME,
    )
    login_manager = LoginManager(app)
    login_manager.session_protection = None  # A phone's IP address changes as it moves.
    login_manager.user_loader(app_context.user_repository.find_user_by_token)
    login_manager.request_loader(access_control.authenticate_bearer_token)


def _ensure_metadata(app_database: AppDatabase, name: str, initial_value: str) -> str:
    """Return the stored value of `name`, after storing `initial_value` if there is none."""
    if value := app_database.get_metadata(name):
        return value
    app_database.set_metadata(name, initial_value)
    return initial_value
