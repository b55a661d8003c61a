"""Roles, sites, host names and cross-site requests."""

import pytest
from support.factories import get_date
from support.web_harness import PASSWORD, SITES_BY_ROLE, SOUP_LINE, post_entry, read_file_contents

from shelfcast.errors import InputError
from shelfcast.web.users import ROLE_KITCHEN, ROLE_MANAGER, ROLE_PLANNER, ROLE_STORE

pytestmark = pytest.mark.usefixtures("disabled_worker")
ANONYMOUS = None
ROUTES_BY_ROLES = {
    (ANONYMOUS, ROLE_PLANNER, ROLE_MANAGER, ROLE_KITCHEN, ROLE_STORE): """
        GET /static/<filename>, GET /style.css, GET /sign-in, POST /sign-in
    """,
    (ROLE_PLANNER, ROLE_MANAGER, ROLE_KITCHEN, ROLE_STORE): """
        GET /, GET /account, POST /account, POST /sign-out, GET /api/v1/status,
        GET /api/v1/lists/<name>
    """,
    (ROLE_PLANNER, ROLE_KITCHEN, ROLE_STORE): """
        POST /enter/<kind>, POST /undo, POST /api/v1/entries/<kind>, POST /api/v1/undo
    """,
    (ROLE_PLANNER, ROLE_MANAGER, ROLE_KITCHEN): """
        GET /kitchen
    """,
    (ROLE_PLANNER, ROLE_MANAGER, ROLE_STORE): """
        GET /api/v1/van
    """,
    (ROLE_PLANNER, ROLE_STORE): """
        GET /store
    """,
    (ROLE_PLANNER, ROLE_MANAGER): """
        GET /today, GET /orders, GET /line, GET /review, GET /replay, POST /<name>,
        GET /history, GET /files/<command>/<name>, GET /api/v1/lines, GET /api/v1/line,
        GET /api/v1/effect, GET /api/v1/provisional, GET /api/v1/provisional.csv,
        GET /api/v1/entries, GET /api/v1/entries.csv, GET /api/v1/entries/<entry_id>,
        GET /api/v1/entries/<entry_id>.csv, GET /api/v1/<name>, POST /api/v1/<name>
    """,
    (ROLE_PLANNER,): """
        POST /plan, POST /approve, POST /provisional, GET /events, POST /events,
        POST /events/remove, GET /users, POST /users, POST /users/remove, POST /users/key,
        GET /setup/sales, POST /setup/sales, POST /setup/sales/remove, GET /setup/settings,
        POST /setup/settings, GET /setup/tables/<name>, POST /setup/tables/<name>,
        POST /setup/tables/<name>/file, POST /api/v1/approval, POST /api/v1/plan,
        POST /api/v1/provisional, GET /api/v1/sales, POST /api/v1/sales, GET /api/v1/settings,
        PATCH /api/v1/settings, GET /api/v1/tables/<name>, PUT /api/v1/tables/<name>,
        POST /api/v1/tables/<name>, DELETE /api/v1/sales
    """,
}
LISTS_BY_ROLE = {
    ROLE_STORE: {"pack_list", "count_list", "markdowns"},
    ROLE_KITCHEN: {"pack_list", "cook_list", "ingredients"},
}


def get_status_code(harness, **request_options):
    return harness.create_client().get("/api/v1/status", **request_options).status_code


@pytest.mark.parametrize("role", [ANONYMOUS, *SITES_BY_ROLE])
def test_routes_admit_only_their_roles(multi_user_harness, role):
    roles_by_route = {
        label.strip(): roles
        for roles, labels in ROUTES_BY_ROLES.items()
        for label in labels.split(",")
    }
    routes = list(multi_user_harness.iter_routes())
    assert {route.label for route in routes} == set(roles_by_route)
    original_contents = read_file_contents(multi_user_harness.directory)
    for label, method, url in routes:
        with multi_user_harness.create_client(role).open(url, method=method) as response:
            is_denied = response.status_code in (401, 403) or "/sign-in" in (
                response.location or ""
            )
            is_foreign_undo = label.endswith("/undo") and role in (ROLE_KITCHEN, ROLE_STORE)
            if label == "POST /sign-out" or is_foreign_undo:
                assert response.status_code in (303, 401, 403)  # No user is entry 0's author.
            else:
                assert is_denied == (role not in roles_by_route[label]), label
            assert response.status_code < 500, label
    assert read_file_contents(multi_user_harness.directory) == original_contents


@pytest.mark.parametrize("role", LISTS_BY_ROLE)
def test_site_user_sees_only_rows_of_assigned_site(multi_user_harness, role):
    client = multi_user_harness.create_client(role)
    for name in {"orders", "attention", "forecast"}.union(*LISTS_BY_ROLE.values()):
        for suffix in ("", ".csv"):
            response = client.get(f"/api/v1/lists/{name}{suffix}")
            assert response.status_code == (200 if name in LISTS_BY_ROLE[role] else 403)
            assert "south" not in response.text and "lower" not in response.text
    assert "north" in client.get("/api/v1/lists/pack_list.csv").text
    assert client.get("/api/v1/lists/pack_list?store=south").json["rows"] == []
    assert "south" not in client.get("/", follow_redirects=True).text


def test_site_user_is_denied_other_sites_kinds_and_entries(multi_user_harness):
    store, kitchen, planner = map(
        multi_user_harness.create_client, (ROLE_STORE, ROLE_KITCHEN, ROLE_PLANNER)
    )
    delivery = {"item": "pie", "delivery_date": str(get_date(0)), "units": 1}
    planner_entry_id = post_entry(planner, "delivery", store="north", **delivery).json["entry"]
    responses = [
        store.get("/store?store=south"),
        store.get("/api/v1/van?store=south"),
        kitchen.get("/kitchen?kitchen=lower"),
        post_entry(store, "transfer", store="south", to_store="north", item="pie", units=1),
        post_entry(store, "count", location="south", item="pie", units=1),  # An alias of `store`.
        post_entry(store, "delivery", **SOUP_LINE, units=99),  # It would change tomorrow's order.
        post_entry(kitchen, "waste", store="north", item="pie", units=1),
    ]
    for client in (store, kitchen):
        responses += [
            post_entry(client, "delivery", store="south", **delivery),
            post_entry(client, "order", **SOUP_LINE, units=1),
            post_entry(client, "stop", store="north", item="pie"),
            client.post("/api/v1/undo", json={"entry": planner_entry_id}),
        ]
    assert [response.status_code for response in responses] == [403] * len(responses)
    assert multi_user_harness.read_journal_lines("delivery", "author") == [(ROLE_PLANNER,)]


def test_store_user_can_undo_entry_as_author(multi_user_harness):
    client = multi_user_harness.create_client(ROLE_STORE)
    entry_id = post_entry(client, "waste", store="north", item="pie", units=1).json["entry"]
    assert client.post("/api/v1/undo", json={"entry": entry_id}).json["added"] == 1


def test_local_request_needs_no_sign_in_until_user_exists(harness):
    assert get_status_code(harness) == 200
    assert get_status_code(harness, headers={"Host": "127.0.0.1:8450"}) == 200
    harness.create_users(ROLE_PLANNER)
    assert get_status_code(harness) == 401


def test_remote_or_proxied_request_needs_sign_in(harness):
    assert get_status_code(harness, environ_overrides={"REMOTE_ADDR": "192.0.2.1"}) == 401
    assert get_status_code(harness, environ_overrides={"SERVER_PROTOCOL": "HTTP/1.0"}) == 401
    for header in ("Forwarded", "X-Forwarded-For", "X-Forwarded-Proto", "Via", "X-Real-IP"):
        assert get_status_code(harness, headers={header: "x"}) == 401


def test_unknown_host_header_is_rejected(harness):
    for host in ("other.example", "localhost.other.example", "192.0.2.1"):
        assert get_status_code(harness, headers={"Host": host}) == 421


@pytest.mark.parametrize("options", [{"url": "https://shelf.example"}, {"listen": "0.0.0.0"}])
def test_exposed_app_does_not_start_without_user(harness, options):
    with pytest.raises(InputError, match="no user yet") as raised:
        harness.start(**options)
    assert raised.value.code == "invalid_state"


def test_session_cookie_is_secure_behind_https_url(multi_user_harness):
    client = multi_user_harness.start(url="https://shelf.example").create_client()
    form = {"name": ROLE_PLANNER, "password": PASSWORD}
    response = client.post("/sign-in", data=form, headers={"Origin": "https://shelf.example"})
    assert {"Secure", "HttpOnly", "SameSite=Lax"} <= set(response.headers["Set-Cookie"].split("; "))


def test_exposed_app_needs_sign_in_even_without_users(multi_user_harness):
    multi_user_harness.start(url="https://shelf.example")
    multi_user_harness.app_context.app_database.execute_query("DELETE FROM users")
    for host in ("shelf.example", "127.0.0.1:8450"):
        assert get_status_code(multi_user_harness, headers={"Host": host}) == 401


@pytest.mark.parametrize(
    "headers",
    [
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Origin": "http://localhost:9"},
        {"Origin": "null"},
    ],
)
def test_cross_site_write_is_rejected(harness, headers):
    for _, method, url in harness.iter_routes():
        if method != "GET":
            response = harness.create_client().open(url, method=method, headers=headers)
            assert response.status_code == 403
