"""The `serve` command, which runs the HTTP server and the scheduler until it is stopped."""

import logging
import os
import signal
from pathlib import Path
from threading import Event, Thread, current_thread, main_thread
from typing import Any, Unpack

lazy from waitress.server import create_server

from shelfcast.config import Settings, load_settings
from shelfcast.config.argument_types import FilePath
from shelfcast.config.keywords import ServeOptions
from shelfcast.config.signatures import expand_option_signature
from shelfcast.console import create_run_log
from shelfcast.errors import CommandName, InputError, OptionName
lazy from shelfcast.web.access_control import is_local_only
lazy from shelfcast.web.app_context import AppContext, Clock
lazy from shelfcast.web.app_factory import create_app
lazy from shelfcast.web.job_service import JobService
lazy from shelfcast.web.request_helpers import MAX_REQUEST_BYTES
lazy from shelfcast.web.scheduler import run_scheduler
lazy from shelfcast.web.workspace import WORKSPACE_SETTINGS_FILE, Workspace

SERVER_THREAD_COUNT = 12  # The number of requests that are handled concurrently.
MAX_SERVER_CONNECTIONS = 400  # Further connections wait until one closes.
LOOPBACK_BY_WILDCARD_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


@expand_option_signature
def serve(folder: FilePath | None = None, **options: Unpack[ServeOptions]) -> None:
    """Run the app for the chain in the directory `folder`, which may be empty or missing.

    The options are those of `shelfcast serve --help`, with underscores. All other settings are
    read from `chain.toml` in that directory.
    """
    app_context = create_app_context(folder, dict(options))
    settings, job_service = app_context.startup_settings, JobService(app_context)
    http_server, stop_event = create_http_server(job_service), Event()
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    create_run_log(settings.quiet).report_progress(
        f"Serving {app_context.workspace.directory}. Open {_get_server_url(settings, http_server)}"
    )
    Thread(target=run_scheduler, args=(job_service, stop_event), daemon=True).start()
    if current_thread() is main_thread():
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        http_server.run()
    finally:
        stop_event.set()
        job_service.close()


def create_app_context(
    directory: FilePath | None, options: dict[str, Any], clock: Clock | None = None
) -> AppContext:
    """Return the context for serving `directory` with `options`, the keywords of `serve`."""
    workspace = _locate_workspace(directory, options)
    settings = workspace.load_settings("serve")
    if settings.mail_to and not settings.mail_server:
        raise InputError(
            "missing_option",
            t"{OptionName('mail_to')} needs {OptionName('mail_server')}.",
            option="mail_server",
            hint="Give a URL such as smtp://user@host:587.",
        )
    app_context = AppContext(workspace, clock)
    if not is_local_only(settings) and not app_context.user_repository.has_users():
        raise InputError(
            "invalid_state",
            "Others can reach the app, so everyone must sign in, but there is no user yet.",
            hint=t"Add a planner first, with {CommandName('user')} {workspace.directory} NAME.",
        )
    return app_context


def create_http_server(job_service: JobService, socket_map: dict[int, Any] | None = None) -> Any:
    """Return a Waitress server that is bound but not yet running.

    Waitress registers its sockets in `socket_map`, if given, so that the caller can close them.
    """
    settings = job_service.app_context.startup_settings
    try:
        return create_server(
            create_app(job_service),
            map=socket_map,
            host=settings.listen,
            port=settings.port,
            threads=SERVER_THREAD_COUNT,
            connection_limit=MAX_SERVER_CONNECTIONS,
            asyncore_use_poll=True,
            # No proxy header is trusted, but access control needs them to detect a proxy.
            clear_untrusted_proxy_headers=False,
            max_request_body_size=2 * max(settings.upload_limit * 2**20, MAX_REQUEST_BYTES),
            ident="shelfcast",
        )
    except (OSError, ValueError) as error:
        cause = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else error
        raise InputError(
            "resource_busy",
            f"Cannot listen on {settings.listen}, port {settings.port}: {cause}.",
            option="port",
            hint=t"Give another {OptionName('port')} or {OptionName('listen')}.",
        ) from None


def _locate_workspace(directory: FilePath | None, options: dict[str, Any]) -> Workspace:
    """Return the workspace at `directory`, else at the settings file, else in the current one."""
    settings = load_settings("serve", {"folder": directory, **options})
    settings_option = options.get("settings")
    settings_path = Path(settings_option).expanduser().resolve() if settings_option else None
    root = (settings.folder or (settings_path.parent if settings_path else Path())).resolve()
    if root.is_file():
        raise InputError(
            "invalid_option",
            f"{root} is a file.",
            option="folder",
            hint=t"Give {CommandName('serve')} the chain's directory as {OptionName('folder')}.",
        )
    serve_options = {name: value for name, value in options.items() if name != "settings"}
    return Workspace(root, settings_path or root / WORKSPACE_SETTINGS_FILE, serve_options)


def _get_server_url(settings: Settings, http_server: Any) -> str:
    if settings.url:
        return settings.url[0]
    # A name such as localhost binds one socket for each IP version.
    if addresses := getattr(http_server, "effective_listen", None):
        host, port = addresses[0]
    else:
        host, port = http_server.effective_host, http_server.effective_port
    host = LOOPBACK_BY_WILDCARD_ADDRESS.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
