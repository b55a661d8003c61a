"""Generate the typed keywords and the options reference from the option declarations.

Run it with `python tasks.py generate`. A test fails while either file is out of date.
"""

from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path

from shelfcast.config import parsers
from shelfcast.config.declaration import (
    ALL_COMMANDS,
    APP_COMMANDS,
    INVENTORY_COMMANDS,
    OPTION_GROUPS,
    OptionSpec,
)
from shelfcast.config.execution import RuntimeSettings
from shelfcast.config.models import ModelSettings
from shelfcast.config.settings import OPTIONS, Settings, format_flag

ROOT = Path(__file__).resolve().parents[1]
KEYWORDS_PATH = ROOT / "src/shelfcast/config/keywords.py"
REFERENCE_PATH = ROOT / "docs/reference/options.md"

KEYWORD_TYPE_BY_PARSER = {
    parsers.parse_path: "FilePath",
    parsers.parse_table_source: "TableSource",
    parsers.parse_table_sources: "TableSources",
    parsers.parse_names: "Names",
    parsers.parse_headers: "Names",
    parsers.parse_weekday_mask: "Names",
    parsers.parse_date: "DateLike",
    parsers.parse_quantile_levels: "Sequence[float] | str",
    parsers.parse_lifo_fraction: 'Literal["oldest", "freshest"] | float',
    parsers.parse_costs: "Mapping[Any, float] | str",
}
# The keywords of the methods that take only a few options.
FORMAT_OPTIONS = ("store", "item", "date", "date_format", "decimal", "encoding")
DAILY_TABLE_OPTIONS = (
    "today",
    "future",
    "join",
    "menu",
    "calendar",
    "locations",
    "sent",
    "journal",
)

KEYWORDS_HEADER = '''"""The options as typed keywords, for editors and type checkers.

This file is generated from the option declarations by `python tasks.py generate`.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

from shelfcast.config.argument_types import (
    DateLike,
    FilePath,
    ForecastValue,
    Model,
    Names,
    TableSource,
    TableSources,
)
from shelfcast.run_log import ProgressCallback
'''
REFERENCE_HEADER = """# Options

<!-- Generated from the option declarations by `python tasks.py generate`. -->

Each option is a flag of the [commands](commands.md) in its row, a key of a
[settings file](commands.md#settings-files), and a keyword of the [Python functions](python.md).
A key and a keyword are the flag with underscores, so `--fill-rate` is `fill_rate`. The keyword of
`--from` is `start`. Every command also takes `--settings FILE`.
"""


def render_keywords() -> str:
    """Return the source of the module that has a `TypedDict` for each function's keywords."""
    classes = []
    for command in ALL_COMMANDS:
        names = list_keyword_names(command)
        class_name = f"{command.capitalize()}Options"
        classes.append(
            render_class(class_name, f"`shelfcast.{command}`", names, command, is_complete=True)
        )
    forecaster_names = [
        name for name in list_keyword_names("fit") if name not in ("out", "cluster")
    ]
    runtime_names = {option_field.name for option_field in fields(RuntimeSettings)}
    model_names = [
        option_field.name
        for option_field in fields(ModelSettings)
        if option_field.name not in runtime_names
    ]
    classes += [
        render_class(
            "ForecasterOptions", "`Forecaster`", forecaster_names, "fit", is_complete=True
        ),
        render_class("ModelOptions", "a model", model_names, "fit"),
        render_class("FormatOptions", "an input table's format", FORMAT_OPTIONS, "fit"),
        render_class(
            "DailyTableOptions", "the date and tables of one day", DAILY_TABLE_OPTIONS, "fit"
        ),
    ]
    return "\n\n".join([KEYWORDS_HEADER, *classes])


def list_keyword_names(command: str) -> list[str]:
    """Return the options of `command` that its function does not name as parameters."""
    names = [
        name
        for name, option in OPTIONS.items()
        if command in option.commands and not option.positional_count
    ]
    if command in INVENTORY_COMMANDS:
        names.remove("products")
    return names


def render_class(
    class_name: str, subject: str, names: Iterable[str], command: str, *, is_complete: bool = False
) -> str:
    """Return a `TypedDict` of `names`, documented as the options of `subject`.

    A complete one also takes a settings file and a callback.
    """
    docstring = f'    """The keyword options of {subject}."""'
    lines = [f"class {class_name}(TypedDict, total=False):", docstring, ""]
    lines += [f"    {name}: {get_keyword_type(name, command)} | None" for name in names]
    if is_complete:
        lines.append("    settings: FilePath | None")
    if is_complete and command not in APP_COMMANDS:
        lines.append("    progress: ProgressCallback | None")
    return "\n".join(lines) + "\n"


def get_keyword_type(name: str, command: str) -> str:
    """Return the annotation of what a caller of `command` may pass as the option `name`."""
    option = OPTIONS[name]
    if declared_type := option.keyword_type_by_command.get(command, option.keyword_type):
        return declared_type
    if isinstance(option.parse, parsers.ChoiceParser):
        quoted_choices = ", ".join(f'"{choice}"' for choice in option.parse.choices)
        return f"Literal[{quoted_choices}]"
    if option.parse in KEYWORD_TYPE_BY_PARSER:
        return KEYWORD_TYPE_BY_PARSER[option.parse]
    field_type = next(field.type for field in fields(Settings) if field.name == name)
    for scalar_type in (bool, int, float):
        if field_type in (scalar_type, scalar_type | None):
            return scalar_type.__name__
    return "str"


def render_reference() -> str:
    """Return the Markdown page that has a table for each group of options."""
    sections = [REFERENCE_HEADER]
    for group in OPTION_GROUPS:
        rows = [
            render_row(name, option) for name, option in OPTIONS.items() if option.group == group
        ]
        table = ["| Option | Meaning | Commands |", "|---|---|---|", *rows]
        sections.append(f"## {group}\n\n" + "\n".join(table) + "\n")
    return "\n".join(sections)


def render_row(name: str, option: OptionSpec) -> str:
    usage = format_flag(name)
    if option.metavar and not option.positional_count:
        usage += f" {option.metavar}"
    meaning = option.help
    if isinstance(option.parse, parsers.IntegerParser):
        meaning += f"; from {option.parse.minimum:,} to {option.parse.maximum:,}"
    return f"| `{usage}` | {meaning} | {describe_commands(option.commands)} |"


def describe_commands(commands: tuple[str, ...]) -> str:
    """Return `commands` as a list, or as `all but` the others if that is shorter."""
    included = [command for command in ALL_COMMANDS if command in commands]
    excluded = [command for command in ALL_COMMANDS if command not in commands]
    if not excluded:
        return "all"
    if len(excluded) < len(included):
        return f"all but {', '.join(excluded)}"
    return ", ".join(included)


def main() -> None:
    KEYWORDS_PATH.write_text(render_keywords(), encoding="utf-8")
    REFERENCE_PATH.write_text(render_reference(), encoding="utf-8")


if __name__ == "__main__":
    main()
