"""Passwords, sessions, API keys and the `user` command."""

import io
import re
import sys

import pytest
from support.web_harness import PASSWORD

from shelfcast.errors import InputError
from shelfcast.web.app_database import AppDatabase
from shelfcast.web.users import (
    ROLE_PLANNER,
    ROLE_STORE,
    UserRepository,
)

pytestmark = pytest.mark.usefixtures("disabled_worker")


def post_sign_in(client, password, name=ROLE_STORE):
    form = {"name": name, "password": password, "back": "//other.example"}
    return client.post("/sign-in", data=form)


def test_sign_in_is_throttled_after_failed_attempts(multi_user_harness):
    client = multi_user_harness.create_client()
    for name in (ROLE_STORE, "nobody"):
        status_codes = [post_sign_in(client, "wrong", name).status_code for _ in range(6)]
        assert status_codes == [400] * 5 + [429]
    assert post_sign_in(client, PASSWORD).status_code == 429
    multi_user_harness.app_context.app_database.execute_query(
        "UPDATE guesses SET last = last - 3600"
    )
    assert post_sign_in(client, PASSWORD).location == "/"  # The external `back` URL is ignored.


def test_password_is_not_stored_in_plain_text(multi_user_harness):
    post_sign_in(multi_user_harness.create_client(), PASSWORD)
    assert PASSWORD.encode() not in multi_user_harness.app_context.app_database.path.read_bytes()


def test_new_password_revokes_sessions_and_api_key(multi_user_harness):
    session_client, api_client = (
        multi_user_harness.create_client(),
        multi_user_harness.create_client(),
    )
    post_sign_in(session_client, PASSWORD)
    response = multi_user_harness.create_client(ROLE_PLANNER).post(
        "/users/key", data={"name": ROLE_STORE}
    )
    api_key = re.search(r'id="key">([^<]+)', response.text)[1]
    headers = {"Authorization": f"Bearer {api_key}"}
    assert api_client.get("/api/v1/status", headers=headers).json["role"] == ROLE_STORE
    assert session_client.get("/store").status_code == 200

    repository = multi_user_harness.app_context.user_repository
    repository.save_user(ROLE_STORE, ROLE_STORE, ["north"], "another password")
    assert api_client.get("/api/v1/status", headers=headers).status_code == 401
    assert session_client.get("/store").status_code == 303


def test_delete_user_keeps_last_planner(multi_user_harness):
    with pytest.raises(InputError, match="must be a planner") as raised:
        multi_user_harness.app_context.user_repository.delete_user(ROLE_PLANNER)
    assert raised.value.code == "invalid_state"


@pytest.mark.parametrize("password", ["short", ""])
def test_user_command_rejects_short_password(tmp_path, run_command, monkeypatch, password):
    monkeypatch.setattr(sys, "stdin", io.StringIO(f"{password}\n"))
    assert "password needs" in run_command("user", tmp_path, "Ana", expected_exit_code=2).err


def test_user_command_adds_planner(tmp_path, run_command, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO(f"{PASSWORD}\n"))
    assert "Ana: planner" in run_command("user", tmp_path, "Ana").err
    repository = UserRepository(AppDatabase.open_or_create(tmp_path / ".app/state.db"))
    assert repository.authenticate_user("ana", PASSWORD).role == ROLE_PLANNER
