"""The typed keywords and the options reference follow from the option declarations."""

import inspect

import generate_options
import pytest

import shelfcast
from shelfcast.config import keywords
from shelfcast.config.declaration import ALL_COMMANDS
from shelfcast.config.settings import OPTIONS

REGENERATE_HINT = "Run python tasks.py generate."


def test_keywords_module_is_current():
    source = generate_options.KEYWORDS_PATH.read_text(encoding="utf-8")
    assert source == generate_options.render_keywords(), REGENERATE_HINT


def test_options_reference_is_current():
    page = generate_options.REFERENCE_PATH.read_text(encoding="utf-8")
    assert page == generate_options.render_reference(), REGENERATE_HINT


@pytest.mark.parametrize("command", ALL_COMMANDS)
def test_keywords_are_declared_options(command):
    declared = {name for name, option in OPTIONS.items() if command in option.commands}
    positional = {name for name in declared if OPTIONS[name].positional_count}
    typed = set(getattr(keywords, f"{command.capitalize()}Options").__annotations__)
    assert typed - {"products", "progress"} == (declared | {"settings"}) - positional - {"products"}


@pytest.mark.parametrize("command", ALL_COMMANDS)
def test_function_signature_lists_every_option(command):
    declared = {name for name, option in OPTIONS.items() if command in option.commands}
    assert declared <= set(inspect.signature(getattr(shelfcast, command)).parameters)


@pytest.mark.parametrize(
    ("function", "option"),
    [
        (shelfcast.Forecaster, "holidays"),
        (shelfcast.Forecaster.predict, "future"),
        (shelfcast.Forecast.from_table, "date_format"),
    ],
)
def test_method_signature_lists_options(function, option):
    assert option in inspect.signature(function).parameters
