"""The address of a database, held apart from its password, and that of a Dask scheduler."""

import re
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

# Users do not escape @, / or # in a password, so it extends to the last @.
USERINFO_PASSWORD_PATTERN = re.compile(r"(://[^:/\s]*):(.*)@", re.DOTALL)
QUERY_PASSWORD_PATTERN = re.compile(r"(?i)\b((?:ssl)?password)=([^&\s]*)&?")
SCHEDULER_PATTERN = re.compile(r"((tcp|tls|wss?)://)?([\w.-]+|\[[\da-fA-F:]+\]):(?P<port>\d+)")


@dataclass(frozen=True)
class DatabaseAddress:
    """A database URL without passwords, and the `secrets` to pass to its driver."""

    address: str
    secrets: dict[str, str] = field(repr=False, hash=False)

    @classmethod
    def from_url(cls, url: str) -> DatabaseAddress:
        """Return the address of `url`, with its passwords separated from the printable part."""
        query_passwords = QUERY_PASSWORD_PATTERN.findall(url)
        secrets = {name.lower(): unquote(value) for name, value in query_passwords}
        if match := USERINFO_PASSWORD_PATTERN.search(QUERY_PASSWORD_PATTERN.sub("", url)):
            secrets["password"] = unquote(match[2])
        return cls(remove_password(url).rstrip("?&"), secrets)

    def __str__(self) -> str:
        return self.address


def parse_scheduler_address(value: Any) -> str:
    """Return `local`, or the address of a Dask scheduler.

    >>> parse_scheduler_address(" tcp://10.0.0.5:8786/"), parse_scheduler_address("Local")
    ('tcp://10.0.0.5:8786', 'local')
    """
    text = str(value).strip().removesuffix("/")
    if text.lower() == "local":
        return "local"
    match = SCHEDULER_PATTERN.fullmatch(text)
    if not match or not 0 < int(match["port"]) < 2**16:
        raise ValueError("must be local, or a scheduler's address such as tcp://host:8786")
    return text


def remove_password(text: str) -> str:
    """Return `text` without the password of any URL in it.

    >>> remove_password("postgresql://ann:p@ss/word@db/shop")
    'postgresql://ann@db/shop'
    """
    return USERINFO_PASSWORD_PATTERN.sub(r"\1@", QUERY_PASSWORD_PATTERN.sub("", text))
