"""Word errors for the app's users, who see neither command-line flags nor the server's paths."""

from concurrent.futures.process import BrokenProcessPool
from copy import copy
from functools import partial
from typing import Any

import tomlkit

from shelfcast.config.settings import OPTION_SPELLINGS, OPTIONS
from shelfcast.errors import (
    CommandName,
    InputError,
    MessageParts,
    OptionName,
    Reference,
    format_parts,
)
from shelfcast.web.editable_settings import EDITABLE_SETTING_LABELS
from shelfcast.web.table_specs import EDITABLE_TABLE_SPECS
from shelfcast.web.workspace import Workspace

# The labels of form fields, and the names of tables, by the option that each one sets.
FIELD_LABELS = EDITABLE_SETTING_LABELS | {"start": "From"}
TABLE_LABELS = {"sales": "the sales"} | {
    spec.option_name: f"the {spec.title} table" for spec in EDITABLE_TABLE_SPECS.values()
}
# The commands that the app runs. An option of any other command has no effect on it.
COMMANDS_RUN_BY_APP = frozenset({"serve", "plan", "check", "review", "replay"})
# The app passes these options itself, so the settings file cannot change them.
OPTIONS_SET_BY_APP = frozenset({"today", "quiet", "folder", "settings"})


def format_input_error(error: InputError, workspace: Workspace) -> str:
    """Return `error` as `LOCATION: MESSAGE HINT`, with paths relative to `workspace`.

    An option is named by the app's label for it, or else by its key in the settings file. The hint
    is omitted if it refers to a command or an option that the app's user cannot use.
    """
    text = _format_message(error.message_parts, workspace)
    if location := _format_location(error, workspace):
        text = f"{location}: {text}"
    references = [part for part in error.hint_parts if not isinstance(part, str)]
    if error.hint_parts and all(map(_is_available_in_app, references)):
        text = f"{text} {_format_message(error.hint_parts, workspace)}"
    return text


def serialize_input_error(error: InputError, workspace: Workspace) -> dict[str, Any]:
    """Return the JSON body for `error`: its text, its `code` and those fields that are set."""
    body = {
        "error": format_input_error(error, workspace),
        "code": error.code,
        "source": error.source and workspace.format_relative_path(error.source),
        "row": error.row,
        "column": error.column,
        "option": error.option,
    }
    return {key: value for key, value in body.items() if value is not None}


def format_job_error(error: Exception, workspace: Workspace) -> str:
    """Return the message for a job that raised `error`. A defect's details stay in the log."""
    if isinstance(error, InputError):
        return format_input_error(error, workspace)
    if isinstance(error, MemoryError | BrokenProcessPool):
        return "The run was stopped, probably because it ran out of memory. Try again."
    return f"shelfcast had an internal error ({type(error).__name__}). Its log has the details."


def relabel_error_source(error: InputError, internal_label: str, label: str) -> InputError:
    """Return a copy of `error` in which the table `internal_label` is called `label`.

    The app validates input through temporary files and frames, whose names mean nothing to the
    user. An error that involves two tables may name one of them in its message or hint.
    """

    def relabel_parts(parts: MessageParts) -> MessageParts:
        return tuple(
            part.replace(internal_label, label) if isinstance(part, str) else part for part in parts
        )

    relabeled = copy(error)
    if error.source is not None and error.source.startswith(internal_label):
        relabeled.source = label + error.source.removeprefix(internal_label)
    relabeled.message_parts = relabel_parts(error.message_parts)
    relabeled.hint_parts = relabel_parts(error.hint_parts)
    relabeled.args = (relabeled.format_text(),)
    return relabeled


def _format_location(error: InputError, workspace: Workspace) -> str:
    if error.source is None:
        return _capitalize_first_letter(error.location)
    return workspace.format_relative_path(error.source) + error.location.removeprefix(error.source)


def _format_message(parts: MessageParts, workspace: Workspace) -> str:
    text = format_parts(parts, partial(_format_reference, workspace=workspace))
    if parts and not isinstance(parts[0], str) and text.startswith("the "):
        text = _capitalize_first_letter(text)
    return workspace.strip_workspace_path(text)


def _format_reference(reference: Reference, workspace: Workspace) -> str:
    if isinstance(reference, CommandName):
        return f"the {reference.name} command"
    name, value = reference.name, reference.value
    if name in FIELD_LABELS:
        label = f'"{FIELD_LABELS[name]}"'
        return label if value is None else f"{label} = {value}"
    if name in TABLE_LABELS:
        return TABLE_LABELS[name]
    if not _is_available_in_app(reference):
        return f"the {name.replace('_', ' ')} option"
    return f"{_format_toml_setting(reference)} in {workspace.settings_path.name}"


def _format_toml_setting(option: OptionName) -> str:
    key, value = OPTION_SPELLINGS.get(option.name, option.name), option.value
    if value is None:
        return key
    toml_value = value if isinstance(value, bool | int | float) else str(value)
    return tomlkit.dumps({key: toml_value}).strip()


def _is_available_in_app(reference: Reference) -> bool:
    """Return True if a form, a table or the settings file can set the option `reference`."""
    if isinstance(reference, CommandName) or reference.name in OPTIONS_SET_BY_APP:
        return False
    option = OPTIONS.get(reference.name)
    return option is not None and not COMMANDS_RUN_BY_APP.isdisjoint(option.commands)


def _capitalize_first_letter(text: str) -> str:
    return text[:1].upper() + text[1:]
