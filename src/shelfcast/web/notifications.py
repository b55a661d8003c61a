"""Notify the planner of failed runs, once a day for each subject, on each configured channel.

A notification stays in the app's database until it is sent, so it survives restarts and outages.
"""

import json
import os
import smtplib
import ssl
import urllib.request
from email.message import EmailMessage
from email.utils import formatdate
from http.client import HTTPException
from typing import Any
from urllib.parse import unquote, urlsplit

from shelfcast.config import Settings
from shelfcast.web.app_context import AppContext

SEND_TIMEOUT_SECONDS = 20  # The socket timeout for the webhook and the mail server.
SEND_RETRY_DELAY_SECONDS = 900  # The delay after a failed attempt to send.
MAX_SEND_ATTEMPTS = 24  # A notification is abandoned after this many failures.
MAIL_PASSWORD_ENV_VAR = "SHELFCAST_MAIL_PASSWORD"
SMTP_SUBMISSION_PORT = 587


def list_channels(settings: Settings) -> list[str]:
    """Return those of `email` and `webhook` that `settings` configures."""
    destinations = {"email": settings.mail_to, "webhook": settings.webhook}
    return [channel for channel, destination in destinations.items() if destination]


def enqueue_notification(app_context: AppContext, event: str, subject: str, text: str) -> None:
    """Store `text` and the app's URL for each channel, unless `subject` was stored today."""
    body = " ".join([text, *app_context.startup_settings.url[:1]])
    statement = "INSERT OR IGNORE INTO alarms VALUES (?, ?, ?, ?, ?, ?, 0)"
    today, due_time = str(app_context.today), app_context.clock().timestamp()
    for channel in list_channels(app_context.settings):
        app_context.app_database.execute_query(
            statement, today, channel, subject, event, body, due_time
        )


def send_due_notifications(app_context: AppContext) -> None:
    """Send each notification that is due, and schedule a retry for each that fails."""
    now, app_database = app_context.clock().timestamp(), app_context.app_database
    query = "SELECT rowid, * FROM alarms WHERE due <= ?"
    for notification in app_database.execute_query(query, now):
        retry_time, previous_attempts = None, notification["tries"]
        try:
            _send_notification(app_context.settings, notification)
        except (OSError, ValueError, HTTPException) as error:
            if previous_attempts + 1 < MAX_SEND_ATTEMPTS:
                retry_time = now + SEND_RETRY_DELAY_SECONDS
            if not previous_attempts:
                # Only the type is logged, since the message may contain the secret URL.
                channel, subject = notification["way"], notification["subject"]
                description = f"The {channel} could not be sent ({type(error).__name__}): {subject}"
                app_database.log_change("shelfcast", description)
        statement = "UPDATE alarms SET due = ?, tries = tries + 1 WHERE rowid = ?"
        app_database.execute_query(statement, retry_time, notification["rowid"])


def _send_notification(settings: Settings, notification: dict[str, Any]) -> None:
    channel, subject, text = notification["way"], notification["subject"], notification["text"]
    if channel == "email" and settings.mail_to:
        _send_email(settings, subject, text)
    elif channel == "webhook" and settings.webhook:
        _post_webhook(settings.webhook, notification["event"], f"{subject}. {text}")


def _post_webhook(url: str, event: str, text: str) -> None:
    body = json.dumps({"event": event, "text": text}).encode()
    request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
    urllib.request.urlopen(request, timeout=SEND_TIMEOUT_SECONDS).close()


def _send_email(settings: Settings, subject: str, text: str) -> None:
    """Send a message to `settings.mail_to`. The password is only ever sent over TLS."""
    url = urlsplit(settings.mail_server or "")
    host, username = url.hostname or "", unquote(url.username or "")
    tls_context = ssl.create_default_context()
    message = EmailMessage()
    message["Subject"] = subject
    message["Date"] = formatdate()
    message["From"] = username if "@" in username else settings.mail_to[0]
    message["To"] = ", ".join(settings.mail_to)
    message.set_content(text)
    client: smtplib.SMTP
    if url.scheme == "smtps":
        port = url.port or smtplib.SMTP_SSL_PORT
        client = smtplib.SMTP_SSL(host, port, timeout=SEND_TIMEOUT_SECONDS, context=tls_context)
    else:
        port = url.port or (SMTP_SUBMISSION_PORT if username else smtplib.SMTP_PORT)
        client = smtplib.SMTP(host, port, timeout=SEND_TIMEOUT_SECONDS)
    with client:
        if username:
            if url.scheme == "smtp":
                client.starttls(context=tls_context)
            password = os.environ.get(MAIL_PASSWORD_ENV_VAR) or unquote(url.password or "")
            client.login(username, password)
        client.send_message(message)
