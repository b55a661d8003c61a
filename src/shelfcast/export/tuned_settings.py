"""The settings file that `tune` writes: the one that it was given, with the tuned values."""

import os
import textwrap
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomli_w

from shelfcast.analysis.tuning.search_space import TUNED_OPTION_NAMES
from shelfcast.config import Settings, parsers
from shelfcast.config.declaration import COMMAND_SUMMARIES
from shelfcast.config.loader import RUN_RECORD_SECTION, read_settings_file
from shelfcast.config.settings import OPTIONS

PATH_OPTION_PARSERS = (parsers.parse_path, parsers.parse_table_source, parsers.parse_table_sources)
# A saved model would overrule the tuned values, so this option is never inherited.
MODEL_FILE_OPTION = "model_file"
COMMENT_WIDTH = 98


def get_non_default_parameters(settings: Settings) -> dict[str, Any]:
    """Return the tunable options whose value in `settings` is not the default."""
    defaults = Settings()
    return {
        name: getattr(settings, name)
        for name in TUNED_OPTION_NAMES
        if getattr(settings, name) != getattr(defaults, name)
    }


def load_inherited_settings(source_path: Path | None, output_directory: Path) -> dict[str, Any]:
    """Return the untuned settings of `source_path`, with paths relative to `output_directory`.

    A run takes only one settings file, so the tuned one must repeat the rest.
    """
    if source_path is None:
        return {}

    def rebase_path(raw_value: str) -> str:
        source = parsers.parse_table_source(raw_value)
        if raw_value == "-" or not isinstance(source, Path):
            return str(source)  # A database's address is written without its password.
        if not source.is_absolute():
            source = (source_path.parent / source).resolve()
            with suppress(ValueError):  # There is no relative path to another drive.
                source = Path(os.path.relpath(source, output_directory.resolve()))
        return source.as_posix()

    def copy_value(key: str, value: Any) -> Any:
        if key in COMMAND_SUMMARIES and isinstance(value, dict):
            return copy_section(value, (MODEL_FILE_OPTION,))
        option = OPTIONS.get(key.replace("-", "_"))
        if option is None or option.parse not in PATH_OPTION_PARSERS:
            return value
        return list(map(rebase_path, value)) if isinstance(value, list) else rebase_path(value)

    def copy_section(section: dict[str, Any], excluded_names: tuple[str, ...]) -> dict[str, Any]:
        return {
            key: copy_value(key, value)
            for key, value in section.items()
            if key.replace("-", "_") not in excluded_names
        }

    excluded_names = (*TUNED_OPTION_NAMES, RUN_RECORD_SECTION, MODEL_FILE_OPTION)
    return copy_section(read_settings_file(source_path), excluded_names)


def format_settings_toml(comment: str, document: Mapping[str, Any]) -> str:
    """Return `document` as TOML, below `comment` wrapped as comment lines."""
    comment_lines = [f"# {line}\n" for line in textwrap.wrap(comment, COMMENT_WIDTH)]
    return "".join(comment_lines) + tomli_w.dumps(document)
