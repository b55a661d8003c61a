"""The `user` command, which adds a server's first user or resets a lost password."""

import getpass
import sys
from pathlib import Path
from typing import Unpack

from shelfcast.config import load_settings
from shelfcast.config.argument_types import FilePath
from shelfcast.config.keywords import UserOptions
from shelfcast.config.signatures import expand_option_signature
from shelfcast.console import create_run_log
from shelfcast.errors import CommandName, InputError, OptionName
from shelfcast.web.app_database import AppDatabase
from shelfcast.web.users import MIN_PASSWORD_LENGTH, ROLE_PLANNER, UserRepository
from shelfcast.web.workspace import APP_DATABASE_PATH


@expand_option_signature
def user(
    folder: FilePath | None = None,
    login: str | None = None,
    *,
    password: str | None = None,
    **options: Unpack[UserOptions],
) -> list[str]:
    """Add or update the user `login` of the app in `folder`, and return the names of all users.

    Without `password`, it is prompted for, or read from standard input. A new user is a planner
    unless `role` is given. Without `login`, the users are only listed.
    """
    settings = load_settings("user", {"folder": folder, "login": login, **options})
    directory, log = settings.folder or Path(), create_run_log(settings.quiet)
    if not directory.is_dir():
        raise InputError(
            "not_found",
            f"There is no folder {directory}.",
            option="folder",
            hint=t"Give {CommandName('user')} the chain's directory as {OptionName('folder')}, "
            t"then the user's name as {OptionName('login')}.",
        )
    repository = UserRepository(AppDatabase.open_or_create(directory / APP_DATABASE_PATH))
    if name := settings.login:
        existing_user = repository.find_user_by_name(name)
        role = settings.role or (existing_user.role if existing_user else ROLE_PLANNER)
        sites = settings.sites or (existing_user.sites if existing_user else ())
        repository.save_user(name, role, sites, _read_password() if password is None else password)
        repository.app_database.log_change("the command", f"Saved the user {name}, as {role}")
    accounts = repository.list_users()
    lines = [" ".join([f"{account.name}: {account.role}", *account.sites]) for account in accounts]
    log.report_progress(
        "\n".join(lines) or f"There is no user. Add one: shelfcast user {directory} NAME"
    )
    return [account.name for account in accounts]


def _read_password() -> str:
    if not sys.stdin.isatty():
        return sys.stdin.readline().rstrip("\r\n")
    password = getpass.getpass(f"Password, of {MIN_PASSWORD_LENGTH} characters or more: ")
    if password != getpass.getpass("The same again: "):
        raise InputError("invalid_value", "The two passwords differ. Nothing was changed.")
    return password
