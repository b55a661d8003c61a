"""User accounts, with their roles, passwords, sessions and API keys."""

import hashlib
import json
import re
import secrets
import sqlite3
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cache
from threading import BoundedSemaphore
from typing import Any

from flask_login import UserMixin
from werkzeug.security import check_password_hash, generate_password_hash

from shelfcast.config.server import ROLES
from shelfcast.errors import InputError
from shelfcast.formatting import format_count
from shelfcast.web.app_database import AppDatabase
from shelfcast.web.http_errors import TooManyRequestsError

ROLE_PLANNER, ROLE_KITCHEN, ROLE_STORE, ROLE_MANAGER = ROLES
MIN_PASSWORD_LENGTH = 10  # The fewest characters in a new password.
MAX_PASSWORD_LENGTH = 200  # The most characters in a new password. It bounds the input to the hash.
SESSION_LIFETIME = timedelta(days=30)
# After this many failed attempts for one name, the delay doubles with each further attempt.
MAX_UNTHROTTLED_LOGIN_ATTEMPTS = 5
INITIAL_LOGIN_BACKOFF_SECONDS = 5
MAX_LOGIN_BACKOFF_SECONDS = 300
LOGIN_ATTEMPT_RETENTION_SECONDS = 86_400
# Limits concurrent password hashing, so that a flood of attempts leaves CPU for other requests.
PASSWORD_HASH_SEMAPHORE = BoundedSemaphore(2)


@dataclass(frozen=True)
class User(UserMixin):  # type: ignore[misc]
    """An account of the app. `role` is one of `ROLES`."""

    name: str
    role: str
    sites: tuple[str, ...] = ()  # The stores of a store user, or the kitchens of a kitchen user.
    token: str = ""  # Empty unless the user has authenticated, and so always for `LOCAL_USER`.

    def get_id(self) -> str:
        """Return the value that Flask-Login keeps in the session cookie."""
        return self.token

    def can_access_site(self, site: str) -> bool:
        """Return True if `site` is in `sites`. Except for a store user, no `sites` means all."""
        return site in self.sites or (self.role != ROLE_STORE and not self.sites)


# The implicit user on a single machine, before any account exists.
LOCAL_USER = User("the planner", ROLE_PLANNER)
# The author of the automatic approval at the cut-off time.
CUT_OFF_USER = User("the cut-off", ROLE_PLANNER)


@dataclass(frozen=True)
class UserRepository:
    """The users in `app_database`. Names are compared case-insensitively."""

    app_database: AppDatabase

    def list_users(self) -> list[User]:
        """Return all users, ordered by their normalized names."""
        rows = self.app_database.execute_query("SELECT * FROM users ORDER BY key")
        return [_build_user(row) for row in rows]

    def has_users(self) -> bool:
        """Return True if at least one account exists."""
        return bool(self.app_database.execute_query("SELECT 1 FROM users LIMIT 1"))

    def find_user_by_name(self, name: str) -> User | None:
        """Return the user whose name equals `name` after normalization, or None."""
        key = _normalize_name(name)
        rows = self.app_database.execute_query("SELECT * FROM users WHERE key = ?", key)
        return _build_user(rows[0]) if rows else None

    def save_user(self, name: str, role: str, sites: Sequence[str], password: str = "") -> None:
        """Add or update the user `name`.

        An empty `password` keeps the current one. A new one revokes the sessions and the API key.
        """
        name, key = name.strip(), _normalize_name(name)
        _validate_account(name, role, sites)
        if password or not self.find_user_by_name(name):
            _validate_password(password)
        password_hash = generate_password_hash(password) if password else ""
        sites_json = json.dumps(list(sites) if role in (ROLE_STORE, ROLE_KITCHEN) else [])
        with self.app_database.open_write_transaction() as connection:
            connection.execute(
                """INSERT INTO users VALUES (?, ?, ?, ?, ?) ON CONFLICT (key) DO UPDATE SET
                role = excluded.role, sites = excluded.sites,
                password = coalesce(nullif(excluded.password, ''), password)""",
                (key, name, role, sites_json, password_hash),
            )
            if password:
                connection.execute("DELETE FROM tokens WHERE key = ?", [key])
                connection.execute("DELETE FROM guesses WHERE key = ?", [key])
            _require_planner(connection)

    def delete_user(self, name: str) -> None:
        """Delete the user `name` with its tokens, unless no planner would remain."""
        key = _normalize_name(name)
        with self.app_database.open_write_transaction() as connection:
            connection.execute("DELETE FROM users WHERE key = ?", [key])
            connection.execute("DELETE FROM tokens WHERE key = ?", [key])
            _require_planner(connection)

    def authenticate_user(self, name: str, password: str) -> User:
        """Return the user `name` if `password` is correct, and raise `InputError` otherwise.

        An unknown name takes as long as a known one, and is throttled in the same way.
        """
        key = _normalize_name(name)[:100]
        if not PASSWORD_HASH_SEMAPHORE.acquire(timeout=2):
            raise TooManyRequestsError("Too many users are signing in at once.", hint="Try again.")
        try:
            self._record_login_attempt(key)
            rows = self.app_database.execute_query("SELECT * FROM users WHERE key = ?", key)
            password_hash = rows[0]["password"] if rows else _get_dummy_password_hash()
            is_match = check_password_hash(password_hash, password[: MAX_PASSWORD_LENGTH + 1])
            if not (is_match and rows):
                raise InputError("authentication_failed", "That name or password is wrong.")
        finally:
            PASSWORD_HASH_SEMAPHORE.release()
        self.app_database.execute_query("DELETE FROM guesses WHERE key = ?", key)
        return _build_user(rows[0])

    def _record_login_attempt(self, key: str) -> None:
        """Count an attempt before its password is checked, so that concurrent ones count too."""
        now = time.time()
        with self.app_database.open_write_transaction() as connection:
            expiry_time = now - LOGIN_ATTEMPT_RETENTION_SECONDS
            connection.execute("DELETE FROM guesses WHERE last < ?", [expiry_time])
            cursor = connection.execute("SELECT wrong, last FROM guesses WHERE key = ?", [key])
            failure_count, last_attempt_time = cursor.fetchone() or (0, 0)
            if failure_count >= MAX_UNTHROTTLED_LOGIN_ATTEMPTS:
                wait_seconds = last_attempt_time + _compute_backoff_seconds(failure_count) - now
                if wait_seconds > 0:
                    raise TooManyRequestsError(
                        "Too many wrong passwords.",
                        hint=f"Wait {format_count(int(wait_seconds) + 1, 'second')}.",
                    )
            connection.execute(
                "REPLACE INTO guesses VALUES (?, ?, ?)", (key, failure_count + 1, now)
            )

    def issue_token(self, user: User, kind: str = "session") -> User:
        """Return `user` with a new token of `kind`, which is `session` or `api`.

        A session expires after `SESSION_LIFETIME`. An API key is valid until it is replaced.
        """
        token, key, now = secrets.token_urlsafe(32), _normalize_name(user.name), time.time()
        with self.app_database.open_write_transaction() as connection:
            expiry_time = now - SESSION_LIFETIME.total_seconds()
            connection.execute(
                "DELETE FROM tokens WHERE kind = 'session' AND made < ?", [expiry_time]
            )
            if kind == "api":
                connection.execute("DELETE FROM tokens WHERE kind = 'api' AND key = ?", [key])
            connection.execute(
                "INSERT INTO tokens VALUES (?, ?, ?, ?)", (_hash_token(token), key, kind, now)
            )
        return replace(user, token=token)

    def find_user_by_token(self, token: str, kind: str = "session") -> User | None:
        """Return the owner of `token`, or None if it is unknown, expired or not of `kind`."""
        expiry_time = 0 if kind == "api" else time.time() - SESSION_LIFETIME.total_seconds()
        query = """SELECT * FROM tokens JOIN users USING (key)
            WHERE digest = ? AND kind = ? AND made > ?"""
        rows = self.app_database.execute_query(query, _hash_token(token), kind, expiry_time)
        return replace(_build_user(rows[0]), token=token) if rows else None

    def revoke_token(self, user: User) -> None:
        """Invalidate the token with which `user` authenticated."""
        digest = _hash_token(user.token)
        self.app_database.execute_query("DELETE FROM tokens WHERE digest = ?", digest)


def _validate_account(name: str, role: str, sites: Sequence[str]) -> None:
    if not re.fullmatch(r"\w[\w .@+'-]{0,59}", name):
        raise InputError(
            "invalid_value", "A name takes up to 60 letters, digits, spaces and . @ + ' - _"
        )
    if _normalize_name(name) in (LOCAL_USER.name, CUT_OFF_USER.name, "shelfcast"):
        raise InputError(
            "invalid_value",
            f"The name {name!r} is reserved for the app's automatic entries.",
            hint="Choose another.",
        )
    if role not in ROLES:
        raise InputError(
            "invalid_option", f"The role must be one of {', '.join(ROLES)}.", option="role"
        )
    if role == ROLE_STORE and not sites:
        raise InputError(
            "missing_option",
            "A user with the role store needs at least one store.",
            option="sites",
            hint="Name this user's store.",
        )


def _validate_password(password: str) -> None:
    if not MIN_PASSWORD_LENGTH <= len(password) <= MAX_PASSWORD_LENGTH:
        raise InputError(
            "invalid_value",
            f"A password needs {MIN_PASSWORD_LENGTH} to {MAX_PASSWORD_LENGTH} characters.",
        )


def _require_planner(connection: sqlite3.Connection) -> None:
    if not connection.execute("SELECT 1 FROM users WHERE role = ?", [ROLE_PLANNER]).fetchone():
        raise InputError(
            "invalid_state",
            "One user must be a planner, who manages the others.",
            hint="Add one first.",
        )


def _compute_backoff_seconds(failure_count: int) -> int:
    doubling_count = min(failure_count - MAX_UNTHROTTLED_LOGIN_ATTEMPTS, 10)
    return min(INITIAL_LOGIN_BACKOFF_SECONDS * 2**doubling_count, MAX_LOGIN_BACKOFF_SECONDS)


def _build_user(row: dict[str, Any]) -> User:
    return User(row["name"], row["role"], tuple(json.loads(row["sites"])))


def _normalize_name(name: str) -> str:
    return name.strip().casefold()


def _hash_token(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


@cache
def _get_dummy_password_hash() -> str:
    return generate_password_hash(secrets.token_hex())
