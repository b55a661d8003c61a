"""Everything that release 0.3 offered is still there."""

import json
from pathlib import Path

import pytest
from support.public_surface import list_flags, list_result_columns, list_signatures

import shelfcast

RELEASED = json.loads((Path(__file__).parents[1] / "stored/0.3/public_surface.json").read_text())


def test_package_exports_every_released_name():
    assert set(RELEASED["names"]) <= set(shelfcast.__all__)


def test_commands_accept_every_released_flag():
    flags = list_flags()
    for command, released_flags in RELEASED["flags"].items():
        assert set(released_flags) <= set(flags[command]), command


@pytest.fixture(scope="module")
def signatures():
    return list_signatures()


@pytest.mark.parametrize("name", RELEASED["signatures"])
def test_function_accepts_every_released_parameter(name, signatures):
    released = RELEASED["signatures"][name]
    assert signatures[name]["positional"] == released["positional"]
    assert set(released["keywords"]) <= set(signatures[name]["keywords"])


def test_results_have_every_released_field_and_column(tmp_path):
    columns = list_result_columns(tmp_path)
    assert {name: columns.get(name) for name in RELEASED["columns"]} == RELEASED["columns"]
