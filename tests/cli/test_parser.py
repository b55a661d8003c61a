"""The argument parser that is built from the option declarations."""

import pytest

from shelfcast.cli.parser import build_parser, parse_arguments
from shelfcast.config.declaration import COMMAND_SUMMARIES
from shelfcast.errors import InputError


@pytest.mark.parametrize("command_name", COMMAND_SUMMARIES)
def test_parser_prints_command_help(command_name, capsys):
    with pytest.raises(SystemExit, match="0"):
        build_parser(command_name).parse_args([command_name, "--help"])
    assert "Common options" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("flags", "expected"),
    [(["--model", "a"], "a"), (["--model", "a", "--model", "b"], ["a", "b"])],
)
def test_parser_returns_list_only_for_repeated_flag(flags, expected):
    assert build_parser().parse_args(["backtest", *flags]).model == expected


@pytest.mark.parametrize(
    ("flag", "expected_hint"),
    [
        ("--delivries", "Did you mean --deliveries? See shelfcast plan --help."),
        ("--xyz", "See shelfcast plan --help."),
    ],
)
def test_parse_arguments_suggests_only_similar_flag(flag, expected_hint):
    with pytest.raises(InputError) as error_info:
        parse_arguments(["plan", "sales.csv", flag, "mon"])
    assert (error_info.value.code, error_info.value.hint) == ("unknown_option", expected_hint)
