"""Build the argument parser from the declared options."""

import argparse
from collections.abc import Sequence
from typing import Any, NoReturn
lazy from difflib import get_close_matches

import shelfcast
from shelfcast.config import parsers
from shelfcast.config.addresses import remove_password
from shelfcast.config.declaration import COMMAND_SUMMARIES, COMMON_GROUP, OPTION_GROUPS, OptionSpec
from shelfcast.config.settings import OPTIONS, format_flag
from shelfcast.errors import InputError


class CommandParser(argparse.ArgumentParser):
    """A parser that raises `InputError` instead of exiting, and never echoes a password."""

    def error(self, message: str) -> NoReturn:
        """Raise `InputError` for argparse's `message`, with any password removed."""
        raise InputError(
            "invalid_option", f"{remove_password(message)}.", hint=f"See {self.prog} --help."
        )


class RepeatableAction(argparse.Action):
    """Stores the text of a flag that is given once, and a list for one that is repeated."""

    def __call__(self, parser: Any, namespace: Any, value: Any, flag: str | None = None) -> None:
        if (previous := getattr(namespace, self.dest)) is not None:
            value = [*previous, value] if isinstance(previous, list) else [previous, value]
        setattr(namespace, self.dest, value)


def parse_arguments(words: Sequence[str]) -> dict[str, Any]:
    """Return the command and the options that the command line `words` sets, by name."""
    parser = build_parser(words[0] if words else None)
    namespace, unknown_words = parser.parse_known_args(words or ["--help"])
    if unknown_words:
        raise _build_unknown_arguments_error(namespace.command, unknown_words)
    return {name: value for name, value in vars(namespace).items() if value}


def _build_unknown_arguments_error(command: str, unknown_words: list[str]) -> InputError:
    flags = [
        format_flag(name)
        for name, option in OPTIONS.items()
        if command in option.commands and not option.positional_count
    ]
    hint = f"See shelfcast {command} --help."
    if similar_flags := get_close_matches(unknown_words[0].partition("=")[0], flags, 1, 0.8):
        hint = f"Did you mean {similar_flags[0]}? {hint}"
    arguments_text = remove_password(" ".join(unknown_words))
    return InputError("unknown_option", f"unrecognized arguments: {arguments_text}.", hint=hint)


def build_parser(selected_command: str | None = None) -> CommandParser:
    """Return the parser of all commands. With `selected_command`, only that one gets options."""
    parser = CommandParser(prog="shelfcast", description=shelfcast.__doc__)
    parser.add_argument("--version", action="version", version=f"shelfcast {shelfcast.__version__}")
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for command, summary in COMMAND_SUMMARIES.items():
        options = {name: option for name, option in OPTIONS.items() if command in option.commands}
        placeholders = [option.metavar for option in options.values() if option.positional_count]
        command_parser = subparsers.add_parser(
            command,
            help=summary,
            description=f"{summary}.",
            usage=" ".join(["shelfcast", command, *placeholders, "[options]"]),
            allow_abbrev=False,
        )
        if selected_command in (None, command):
            _add_options(command_parser, options)
    return parser


def _add_options(parser: argparse.ArgumentParser, options: dict[str, OptionSpec]) -> None:
    groups = {title: parser.add_argument_group(title) for title in OPTION_GROUPS}
    for name, option in options.items():
        group, help_text = groups[option.group], option.help.replace("%", "%%")
        if option.positional_count:
            nargs = option.positional_count
            group.add_argument(name, nargs=nargs, metavar=option.metavar, help=help_text)
        elif option.parse is parsers.parse_boolean:
            group.add_argument(
                format_flag(name), dest=name, action="store_const", const=True, help=help_text
            )
        else:
            group.add_argument(
                format_flag(name),
                dest=name,
                action=RepeatableAction if option.is_repeatable else "store",
                metavar=option.metavar,
                help=help_text,
            )
    groups[COMMON_GROUP].add_argument("--settings", metavar="FILE", help="any of these, in TOML")
