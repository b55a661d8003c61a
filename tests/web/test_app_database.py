"""The stored formats of the app's database."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from shelfcast.errors import InputError
from shelfcast.web.app_database import MIGRATIONS, AppDatabase
from shelfcast.web.users import ROLE_PLANNER, ROLE_STORE, User, UserRepository


@pytest.fixture
def database_path(tmp_path):
    return Path(shutil.copy(Path(__file__).parents[1] / "stored/app-1/state.db", tmp_path))


def test_open_or_create_reads_format_1(database_path):
    app_database = AppDatabase.open_or_create(database_path)
    repository = UserRepository(app_database)
    user = repository.authenticate_user("North", "a stored password")
    assert user == User("north", ROLE_STORE, ("north",))
    assert [user.role for user in repository.list_users()] == [ROLE_STORE, ROLE_PLANNER]
    assert app_database.execute_query("SELECT what FROM changes") == [{"what": "Edited the menu"}]


def test_open_or_create_rejects_newer_format_unchanged(database_path):
    with closing(sqlite3.connect(database_path)) as connection:
        connection.execute(f"PRAGMA user_version = {len(MIGRATIONS) + 1}")
    original_content = database_path.read_bytes()
    with pytest.raises(InputError, match="newer than this release") as raised:
        AppDatabase.open_or_create(database_path)
    assert (raised.value.code, raised.value.source) == ("incompatible_version", str(database_path))
    assert database_path.read_bytes() == original_content
