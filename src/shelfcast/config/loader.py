"""Merge a TOML settings file with the arguments of one command."""

import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any
lazy from difflib import get_close_matches

from shelfcast.config import parsers
from shelfcast.config.addresses import remove_password
from shelfcast.config.declaration import COMMAND_SUMMARIES
from shelfcast.config.inputs import InputSettings
from shelfcast.config.settings import OPTION_SPELLINGS, OPTIONS, Settings
from shelfcast.errors import CommandName, InputError, OptionName
from shelfcast.text_encoding import decode_text

# The TOML section in which a run record keeps its version and its input digests.
RUN_RECORD_SECTION = "record"
# An invalid value is truncated to this length in an error message.
MAX_QUOTED_CHARACTERS = 200


@dataclass(frozen=True)
class SettingsProvenance:
    """Where the settings of a run came from.

    `arguments` holds each option that was set, as it was written, and may contain passwords.
    `previous_record` is the record section of `settings_path`, if that file is a run record.
    """

    command: str = ""
    settings_path: Path | None = None
    arguments: dict[str, Any] = field(default_factory=dict, repr=False)
    previous_record: dict[str, Any] = field(default_factory=dict)


def load_settings(command: str, arguments: Mapping[str, Any]) -> Settings:
    """Return the validated settings of `command`. See `load_settings_with_provenance`."""
    return load_settings_with_provenance(command, arguments)[0]


def load_settings_with_provenance(
    command: str, arguments: Mapping[str, Any]
) -> tuple[Settings, SettingsProvenance]:
    """Return the validated settings of `command`, and their provenance.

    `arguments` override the TOML file that their `settings` key names. A value of None leaves an
    option to that file or to its default.
    """
    explicit_arguments = {name: value for name, value in arguments.items() if value is not None}
    settings_path = None
    document: dict[str, Any] = {}
    if settings_argument := explicit_arguments.pop("settings", None):
        settings_path = _apply_parser(parsers.parse_path, "settings", settings_argument)
        document = read_settings_file(settings_path)
    previous_record = {}
    if isinstance(document.get(RUN_RECORD_SECTION), dict):
        previous_record = document.pop(RUN_RECORD_SECTION)
    file_arguments: dict[str, Any] = {}
    values: dict[str, Any] = {}
    if settings_path is not None:
        file_arguments, values = _parse_document(command, settings_path, document)
    settings = Settings(**values | parse_options(explicit_arguments, command))
    if command in OPTIONS["sales"].commands and not settings.sales:
        raise InputError(
            "missing_option",
            "No sales were given.",
            option="sales",
            hint=t"Pass the sales file to {CommandName(command)}.",
        )
    all_arguments = file_arguments | explicit_arguments
    return settings, SettingsProvenance(command, settings_path, all_arguments, previous_record)


def parse_options(arguments: Mapping[str, Any], command: str | None = None) -> dict[str, Any]:
    """Return the parsed value of each of `arguments` that is not None.

    With `command`, raise `InputError` for an option that this command does not take.
    """
    values = {}
    for name, value in arguments.items():
        if value is None:
            continue
        values[name] = _parse_option(name, value)
        if command and command not in OPTIONS[name].commands:
            raise InputError(
                "unknown_option",
                t"{OptionName(name)} does not apply to {command}.",
                option=name,
                hint="Leave it out.",
            )
    return values


def strip_tables(settings: InputSettings) -> InputSettings:
    """Return what a worker needs to read one sales file: no table, and so no password."""
    table_parsers = parsers.parse_table_source, parsers.parse_table_sources
    values = {
        option_field.name: getattr(settings, option_field.name)
        for option_field in fields(InputSettings)
        if OPTIONS[option_field.name].parse not in table_parsers
    }
    return InputSettings(**values, sales=(None,) * len(settings.sales))


def read_settings_file(path: Path) -> dict[str, Any]:
    """Return the TOML document at `path`, without validating its keys."""
    try:
        return tomllib.loads(decode_text(path.read_bytes(), str(path)))
    except OSError as error:
        raise InputError(
            "unreadable_source",
            f"{error.strerror}.",
            source=path,
            option="settings",
            hint=t"Check the path given to {OptionName('settings')}.",
        ) from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            "invalid_format",
            f"The file is not valid TOML: {error}.",
            source=path,
            option="settings",
            hint="Put text in quotes, and a Windows path in single quotes.",
        ) from None


def _parse_document(
    command: str, path: Path, document: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the options of `command` in `document`, as written and as parsed.

    One file serves every command. A command takes the top-level keys that apply to it, and then
    the keys of its own section.
    """
    sections = {
        name: document.pop(name)
        for name in COMMAND_SUMMARIES
        if isinstance(document.get(name), dict)
    }
    command_section = sections.get(command, {})
    name_by_spelling = {spelling: name for name, spelling in OPTION_SPELLINGS.items()}
    raw_values, parsed_values = {}, {}
    for key, raw_value in [*document.items(), *command_section.items()]:
        name = name_by_spelling.get(key, key.replace("-", "_"))
        value = _parse_option(name, raw_value, path, key)
        if command in OPTIONS[name].commands:
            raw_values[name] = raw_value
            is_standard_stream = raw_value == "-"
            parsed_values[name] = value if is_standard_stream else _resolve_paths(value, path)
        elif key in command_section:
            raise InputError(
                "unknown_option",
                f"{key} does not apply to {command}.",
                source=path,
                option=name,
                hint="Remove it.",
            )
    return raw_values, parsed_values


def _parse_option(name: str, value: Any, path: Path | None = None, key: str | None = None) -> Any:
    """Return the parsed `value`. If it is from a settings file, `path` and `key` say where."""
    if name in OPTIONS:
        return _apply_parser(OPTIONS[name].parse, name, value, path, key)
    hint = "See the reference of the options."
    if close_names := get_close_matches(name, OPTIONS, n=1):
        hint = f"Did you mean {close_names[0]}?"
    raise InputError(
        "unknown_option",
        t"{key or OptionName(name)} is not a setting.",
        source=path,
        option=name,
        hint=hint,
    )


def _apply_parser(
    parse: Callable[[Any], Any],
    name: str,
    value: Any,
    path: Path | None = None,
    key: str | None = None,
) -> Any:
    try:
        return parse(value)
    except ValueError as error:
        quoted_value = remove_password(repr(value))[:MAX_QUOTED_CHARACTERS]
        raise InputError(
            "invalid_option",
            t"{key or OptionName(name)} is {quoted_value}, but {error}.",
            source=path,
            option=name,
        ) from None


def _resolve_paths(value: Any, settings_path: Path) -> Any:
    """Make each path in `value` relative to the directory of `settings_path`."""
    if type(value) is tuple:
        return tuple(_resolve_paths(element, settings_path) for element in value)
    return settings_path.parent / value if isinstance(value, Path) else value
