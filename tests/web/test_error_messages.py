"""The wording of errors for the app's users, and the body of JSON error responses."""

from pathlib import Path

import pytest

from shelfcast.errors import CommandName, InputError, OptionName
from shelfcast.web.error_messages import (
    format_input_error,
    relabel_error_source,
    serialize_input_error,
)
from shelfcast.web.users import ROLE_PLANNER, ROLE_STORE
from shelfcast.web.workspace import Workspace

WORKSPACE = Workspace(Path("/srv/chain"), Path("/srv/chain/chain.toml"))


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (WORKSPACE.directory / "products.csv", "products.csv, row 2, column cost"),
        (WORKSPACE.upload_directory / "new.csv", "new.csv, row 2, column cost"),
        ("/srv/chain2/products.csv", "/srv/chain2/products.csv, row 2, column cost"),
        (None, "Row 2, column cost"),
    ],
)
def test_format_input_error_locates_source_in_workspace(source, expected):
    error = InputError("invalid_value", "Invalid.", source=source, row=2, column="cost")
    assert format_input_error(error, WORKSPACE) == f"{expected}: Invalid."


@pytest.mark.parametrize(
    ("option", "expected"),
    [
        (OptionName("date_format"), '"Date format"'),
        (OptionName("decimal", "comma"), '"Decimal mark" = comma'),
        (OptionName("locations"), "the Stores table"),
        (OptionName("since"), "since in chain.toml"),
        (OptionName("frequency", "week"), 'frequency = "week" in chain.toml'),
    ],
)
def test_format_input_error_names_option_as_app_does(option, expected):
    error = InputError("invalid_option", "Invalid.", hint=t"Set {option}.")
    assert format_input_error(error, WORKSPACE) == f"Invalid. Set {expected}."


@pytest.mark.parametrize("reference", [CommandName("fit"), OptionName("today"), OptionName("role")])
def test_format_input_error_drops_hint_that_app_cannot_follow(reference):
    error = InputError("invalid_option", "Invalid.", hint=t"Use {reference}.")
    assert format_input_error(error, WORKSPACE) == "Invalid."


def test_serialize_input_error_has_only_fields_that_are_set():
    error = InputError("invalid_value", "Invalid.", source=WORKSPACE.directory / "a.csv", row=0)
    expected = {
        "error": "a.csv, row 0: Invalid.",
        "code": "invalid_value",
        "source": "a.csv",
        "row": 0,
    }
    assert serialize_input_error(error, WORKSPACE) == expected


def test_relabel_error_source_hides_temporary_file():
    error = InputError("invalid_value", "Invalid.", source="1f.csv", row=2, hint="Correct 1f.csv.")
    relabeled = relabel_error_source(error, "1f.csv", "Products")
    assert (relabeled.code, relabeled.source) == ("invalid_value", "Products")
    assert str(relabeled) == "Products, row 2: Invalid. Correct Products."


def test_error_response_names_option_and_label(harness):
    body = harness.create_client().patch("/api/v1/settings", json={"fill_rate": "x"}).json
    assert (body["code"], body["option"]) == ("invalid_option", "fill_rate")
    assert body["error"].startswith("\"Fill rate\" is 'x'")


@pytest.mark.parametrize(
    ("role", "url", "expected"),
    [
        (None, "/api/v1/status", (401, "authentication_failed")),
        (ROLE_STORE, "/api/v1/lines", (403, "forbidden")),
        (ROLE_PLANNER, "/api/v1/lists/unknown", (404, "not_found")),
    ],
)
def test_error_response_has_code_for_status(multi_user_harness, role, url, expected):
    response = multi_user_harness.create_client(role).get(url)
    assert (response.status_code, response.json["code"]) == expected
