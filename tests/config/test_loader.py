"""Settings files: precedence, encodings, relative paths and validation."""

import pytest
from support.command_inputs import write_sales_file
from support.file_formats import write_input_file

from shelfcast import InputError
from shelfcast.config import load_settings

SETTINGS_TEXT = """
sales = "é.csv"
horizon = 1
seed = 1
lead-time = 3

[forecast]
horizon = 2
seed = 2
"""


@pytest.fixture
def settings_path(tmp_path):
    return write_input_file(tmp_path / "chain.toml", SETTINGS_TEXT)


@pytest.fixture
def bracketed_directory(tmp_path, rng):
    """A directory whose name, if read as a glob pattern, would match its sibling `Plans 2`."""
    for relative_path in (
        "Plans [2027]/exports/week 1.csv",
        "Plans 2/exports/week 1.csv",
        "Plans 2/other.csv",
    ):
        write_sales_file(tmp_path / relative_path, rng, [5, 9, 7])
    return tmp_path / "Plans [2027]"


def test_argument_overrides_settings_file(settings_path):
    assert load_settings("forecast", {"settings": settings_path, "seed": "3"}).seed == 3


def test_command_section_overrides_top_level_key(settings_path):
    assert load_settings("forecast", {"settings": settings_path}).horizon == 2


def test_command_without_section_takes_top_level_keys(settings_path):
    settings = load_settings("order", {"settings": settings_path})
    assert (settings.horizon, settings.lead_time) == (1, 3)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_settings_file_encoding_is_detected(tmp_path, encoding):
    settings_path = write_input_file(tmp_path / "chain.toml", SETTINGS_TEXT.encode(encoding))
    settings = load_settings("forecast", {"settings": settings_path, "seed": "3"})
    assert (settings.sales, settings.horizon, settings.seed) == ((tmp_path / "é.csv",), 2, 3)


def test_relative_pattern_matches_only_in_settings_directory(run_command, bracketed_directory):
    settings_path = write_input_file(bracketed_directory / "chain.toml", 'sales = "exports/*.csv"')
    messages = run_command("check", "--settings", settings_path).err
    assert "Plans [2027]" in messages
    assert "Plans 2" not in messages


def test_relative_path_never_resolves_to_sibling_directory(run_command, bracketed_directory):
    settings_path = write_input_file(bracketed_directory / "chain.toml", 'sales = "other.csv"')
    run_command("check", "--settings", settings_path, expected_exit_code=2)


@pytest.mark.parametrize(
    ("text", "expected_code", "expected_option", "expected_text"),
    [
        (
            "horizen = 3",
            "unknown_option",
            "horizen",
            "horizen is not a setting. Did you mean horizon?",
        ),
        ("horizon = 0", "invalid_option", "horizon", "horizon is 0, but must be a whole number"),
        (
            "[forecast]\nlead_time = 2",
            "unknown_option",
            "lead_time",
            "lead_time does not apply to forecast",
        ),
        ('sales = "C:\\Users\\ann.csv"', "invalid_format", "settings", "single quotes"),
        ('encoding = "rot13"', "invalid_option", "encoding", "no encoding has that name"),
    ],
)
def test_invalid_settings_file_is_rejected(
    tmp_path, text, expected_code, expected_option, expected_text
):
    settings_path = write_input_file(tmp_path / "chain.toml", text)
    with pytest.raises(InputError) as raised:
        load_settings("forecast", {"settings": settings_path})
    error = raised.value
    assert (error.code, error.option) == (expected_code, expected_option)
    assert error.source == str(settings_path)
    assert expected_text in str(error)
