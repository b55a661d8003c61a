"""The options of the web app and of its users."""

import datetime
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any
lazy from zoneinfo import available_timezones

from shelfcast.config import parsers
from shelfcast.config.declaration import APP_COMMANDS, COMMON_GROUP, EXECUTION_GROUP, declare_option

ROLES = ("planner", "kitchen", "store", "manager")


def parse_time_of_day(value: Any) -> datetime.time | None:
    """Return the time on the 24-hour clock in `value`, or None for `none`.

    >>> parse_time_of_day("5:30"), parse_time_of_day("none")
    (datetime.time(5, 30), None)
    """
    text = parsers.parse_text(value)
    if text.lower() in ("none", ""):
        return None
    match = re.fullmatch(r"([01]?\d|2[0-3])[:.]([0-5]\d)(:00)?", text)
    if not match:
        raise ValueError("must be a time on the 24-hour clock, such as 05:30, or none")
    return datetime.time(int(match[1]), int(match[2]))


def parse_time_zone(value: Any) -> str:
    """Return the IANA time zone name in `value`."""
    if (name := parsers.parse_text(value)) not in available_timezones():
        raise ValueError("must be a time zone, such as Europe/Paris or America/Chicago")
    return name


def parse_http_url(value: Any) -> str:
    """Return `value` as a URL. Raise `ValueError` unless its scheme is http or https."""
    return _parse_url(value, ("https", "http"))


def parse_http_urls(value: Any) -> tuple[str, ...]:
    """Return the HTTP or HTTPS URLs that `value` lists."""
    return tuple(map(parse_http_url, parsers.parse_names(value)))


def parse_smtp_url(value: Any) -> str:
    """Return `value` as a URL. Raise `ValueError` unless its scheme is smtp or smtps."""
    return _parse_url(value, ("smtp", "smtps"))


def _parse_url(value: Any, schemes: tuple[str, ...]) -> str:
    url = parsers.parse_text(value)
    if not re.fullmatch(rf"({'|'.join(schemes)})://\S+", url):
        raise ValueError(f"must begin with {' or '.join(f'{scheme}://' for scheme in schemes)}")
    return url


@dataclass(frozen=True, eq=False)
class ServerSettings:
    """The app's directory, address, schedule and notifications, and a user to change."""

    folder: Path | None = declare_option(
        group=COMMON_GROUP,
        metavar="DIR",
        parse=parsers.parse_path,
        help="the chain's directory (default: the current one)",
        commands=APP_COMMANDS,
        positional_count="?",
    )
    login: str | None = declare_option(
        group=COMMON_GROUP,
        metavar="NAME",
        parse=parsers.parse_text,
        help="the user to add or change; leave it out to list them",
        commands=("user",),
        positional_count="?",
    )
    role: str | None = declare_option(
        group=COMMON_GROUP,
        metavar="ROLE",
        parse=parsers.ChoiceParser(ROLES),
        help=f"the user's role: {', '.join(ROLES)}",
        commands=("user",),
    )
    sites: tuple[str, ...] = declare_option(
        group=COMMON_GROUP,
        metavar="NAME,...",
        parse=parsers.parse_names,
        help="the stores, or kitchens, that are this user's",
        default=(),
        commands=("user",),
    )
    port: int = declare_option(
        group=COMMON_GROUP,
        metavar="N",
        parse=parsers.IntegerParser(0, 65535),
        help="the port to listen on (default: 8450)",
        default=8450,
        commands=("serve",),
    )
    listen: str = declare_option(
        group=COMMON_GROUP,
        metavar="ADDRESS",
        parse=parsers.parse_text,
        help="the address to listen on (default: 127.0.0.1, which is this machine only)",
        default="127.0.0.1",
        commands=("serve",),
    )
    url: tuple[str, ...] = declare_option(
        group=COMMON_GROUP,
        metavar="URL,...",
        parse=parse_http_urls,
        help="where people open the app, if not on this machine; everyone then signs in",
        default=(),
        commands=("serve",),
        keyword_type="Names",
    )
    plan_at: datetime.time | None = declare_option(
        group=EXECUTION_GROUP,
        metavar="TIME",
        parse=parse_time_of_day,
        help="when the plan is made each day, or none (default: 05:00)",
        default=datetime.time(5),
        commands=("serve",),
    )
    cut_off: datetime.time | None = declare_option(
        group=EXECUTION_GROUP,
        metavar="TIME",
        parse=parse_time_of_day,
        help="the order cut-off, when an unapproved plan stands (default: none)",
        commands=("serve",),
    )
    time_zone: str | None = declare_option(
        group=EXECUTION_GROUP,
        metavar="ZONE",
        parse=parse_time_zone,
        help="the chain's time zone, such as Europe/Paris (default: this machine's)",
        commands=("serve",),
    )
    webhook: str | None = declare_option(
        group=EXECUTION_GROUP,
        metavar="URL",
        parse=parse_http_url,
        help="post here when a day's run fails",
        commands=("serve",),
    )
    mail_server: str | None = declare_option(
        group=EXECUTION_GROUP,
        metavar="URL",
        parse=parse_smtp_url,
        help="the server that sends mail, as smtp://user@host:587",
        commands=("serve",),
    )
    mail_to: tuple[str, ...] = declare_option(
        group=EXECUTION_GROUP,
        metavar="ADDRESS,...",
        parse=parsers.parse_names,
        help="send mail to these when a day's run fails",
        default=(),
        commands=("serve",),
    )
    upload_limit: int = declare_option(
        group=EXECUTION_GROUP,
        metavar="MB",
        parse=parsers.IntegerParser(1, 10_000),
        help="the largest upload (default: 200)",
        default=200,
        commands=("serve",),
    )
