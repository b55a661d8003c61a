"""Invalid requests get a clear error, and reach no file outside their purpose."""

import io
import shutil

import pytest
from support.web_harness import SOUP_LINE, read_file_contents

pytestmark = pytest.mark.usefixtures("disabled_worker")


def test_routes_do_not_crash_in_empty_workspace(empty_harness):
    client = empty_harness.start().create_client()
    for label, method, url in empty_harness.iter_routes():
        with client.open(url, method=method) as response:
            assert response.status_code < 500, label


@pytest.fixture
def read_only_client(harness):
    """A client whose requests must leave every file in and beside the workspace unchanged."""
    original_contents = read_file_contents(harness.directory.parent)
    yield harness.create_client()
    assert read_file_contents(harness.directory.parent) == original_contents


def test_settings_cannot_name_file_database_or_host(read_only_client):
    for name in ("sales", "products", "out", "journal", "query", "webhook", "url", "cluster"):
        body = read_only_client.patch("/api/v1/settings", json={name: "x"}).json
        assert body["code"] == "unknown_option" and "settings file" in body["error"]
        assert read_only_client.post("/setup/settings", data={name: "x"}).status_code == 400
    response = read_only_client.patch("/api/v1/settings", json={"date": 'x"\nout = "y'})
    assert response.status_code == 400


def test_file_routes_reject_unlisted_paths(read_only_client):
    response = read_only_client.post("/setup/sales/remove", data={"name": "../chain.toml"})
    assert response.status_code == 400
    for url in (
        "/files/plan/journal.db",
        "/files/plan/..%2Fchain.toml",
        "/api/v1/lists/..%2Fproducts.csv",
        "/api/v1/tables/chain.toml",
        "/static/../server.py",
        "/static/..%2Fserver.py",
    ):
        assert read_only_client.get(url).status_code == 404


def test_upload_names_stay_in_staging_directory(harness):
    client, original_paths = (
        harness.create_client(),
        set(read_file_contents(harness.directory.parent)),
    )
    for index, name in enumerate(["../../up.csv", r"..\..\up.csv", "/up.csv", ".x", "*", "é"]):
        client.post("/api/v1/sales", data={"file": (io.BytesIO(b"a,%d" % index), name)})
    new_paths = set(read_file_contents(harness.directory.parent)) - original_paths
    assert len(new_paths) == 6
    assert {path.parent for path in new_paths} == {harness.directory / ".app/uploads"}


def test_table_outside_workspace_is_read_only(harness):
    shutil.move(harness.directory / "stores.csv", harness.directory.parent)
    settings_path = harness.directory / "chain.toml"
    settings_path.write_text(settings_path.read_text().replace("stores.csv", "../stores.csv"))
    response = harness.create_client().post(
        "/api/v1/tables/stores", json={"rows": [{"store": "east"}]}
    )
    assert "outside the chain's folder" in response.json["error"]


def test_invalid_entry_rows_are_rejected(read_only_client):
    invalid_units = ["inf", -1, 1e300, "many", [1], {"a": 1}, "9" * 600, True]
    payloads = [[SOUP_LINE | {"units": units}] for units in invalid_units]
    payloads += [[SOUP_LINE | {"units": 1, key: "\ud800x"}] for key in (*SOUP_LINE, "seen")]
    payloads += [None, [], [1], [{}], [{"\ud800": 1}], [{"": 1}]]
    payloads.append([SOUP_LINE | {"units": 1}] * 100_001)
    for rows in payloads:
        response = read_only_client.post("/api/v1/entries/order", json={"rows": rows})
        assert response.status_code == 400 and "frame" not in response.text, rows


def test_deeply_nested_json_is_rejected(read_only_client):
    nested_json = "[" * 10**6
    assert read_only_client.post("/api/v1/entries/order", data=nested_json).status_code == 400
    assert (
        read_only_client.post("/enter/order", data={f"units:{nested_json}": 1}).status_code == 400
    )


@pytest.mark.parametrize("value", ["9" * 30, "²\x00", "0001-01-01"])
def test_routes_do_not_crash_on_invalid_arguments(harness, read_only_client, value):
    names = "store", "item", "day", "delivery_date", "units", "page", "q", "sort", "who", "kind"
    query = dict.fromkeys(names, value)
    for label, method, url in harness.iter_routes():
        if method == "GET" and "static" not in label:
            with read_only_client.get(url.partition("?")[0], query_string=query) as response:
                assert response.status_code < 500, label
    assert read_only_client.post("/undo", data={"entry": value}).status_code == 400
