"""One chain's directory: its settings file, and the paths of its inputs and outputs."""

import os
import shutil
import tomllib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property, lru_cache
from itertools import count
from pathlib import Path
from typing import Any

import tomlkit

from shelfcast.config import Settings, load_settings, parsers
from shelfcast.config.journal import JOURNAL_FILE_NAME
from shelfcast.config.settings import OPTIONS
from shelfcast.errors import InputError
from shelfcast.export.atomic_write import replace_files_atomically
from shelfcast.ingest.formats.file_discovery import expand_sources
from shelfcast.text_encoding import decode_text

WORKSPACE_SETTINGS_FILE = "chain.toml"
INITIAL_SETTINGS_TEXT = '[plan]\nout = "plan"\n'
APP_DATA_DIRECTORY = Path(".app")
APP_DATABASE_PATH = APP_DATA_DIRECTORY / "state.db"
# `load_settings` requires sales, which a new workspace does not have yet.
MISSING_SALES_PLACEHOLDER = "(no sales)"
TABLE_OPTION_NAMES = [
    name
    for name, option in OPTIONS.items()
    if option.parse in (parsers.parse_table_source, parsers.parse_table_sources)
]


@dataclass(frozen=True)
class Workspace:
    """The directory and the settings file of the chain that the app serves."""

    directory: Path
    settings_path: Path  # The file need not exist yet.
    serve_options: Mapping[str, Any] = field(default_factory=dict)  # These override the file.

    @property
    def upload_directory(self) -> Path:
        """The staging area for uploaded sales that have not been accepted."""
        return self.directory / APP_DATA_DIRECTORY / "uploads"

    @property
    def settings_text(self) -> str:
        """The text of the settings file, or an empty string if it does not exist."""
        if not self.settings_path.is_file():
            return ""
        return decode_text(self.settings_path.read_bytes(), str(self.settings_path))

    def load_settings(self, command: str = "plan") -> Settings:
        """Return the settings that `command` would read now. Sales and products may be missing."""
        if command == "serve":
            return self._serve_settings_loader(self.settings_text)
        return _load_command_settings(command, self.settings_path, self.settings_text)

    @cached_property
    def _serve_settings_loader(self) -> Callable[[str], Settings]:
        """A loader that is cached by the file's text. `serve_options` cannot be a cache key."""

        @lru_cache(1)
        def load_serve_settings(settings_text: str) -> Settings:
            path = self.settings_path if settings_text else None
            return load_settings("serve", {"settings": path, **self.serve_options})

        return load_serve_settings

    @property
    def sales_sources(self) -> list[Any]:
        """The files, directories or database that the `sales` setting names."""
        sources = self.load_settings().sales
        return [source for source in sources if str(source) != MISSING_SALES_PLACEHOLDER]

    def get_output_directory(self, command: str = "plan") -> Path:
        """Return the directory for `command`. A top-level `out` applies only to the plan."""
        output_directory = self.load_settings(command).out
        if command != "plan" and output_directory == self.load_settings().out:
            output_directory = None
        return output_directory or self.directory / command

    @property
    def journal_path(self) -> Path:
        """The path that the `journal` setting gives, or the default in the output directory."""
        journal = self.load_settings().journal
        if isinstance(journal, str):
            raise InputError(
                "invalid_option",
                "The app needs a journal.",
                source=self.settings_path,
                option="journal",
                hint="Remove journal = 'none' from this file.",
            )
        return journal or self.get_output_directory() / JOURNAL_FILE_NAME

    def build_job_arguments(self, command: str) -> dict[str, Any]:
        """Return the keywords for `command`, which reads its other options from the settings."""
        arguments: dict[str, Any] = {"settings": self.settings_path if self.settings_text else None}
        arguments |= {name: self.serve_options.get(name) for name in ("seed", "threads", "no_bom")}
        if command != "check":
            arguments["out"] = self.get_output_directory(command)
        if command == "plan" or self.journal_path.is_file():
            arguments["journal"] = self.journal_path
        return arguments

    def contains_path(self, source: object) -> bool:
        """Return True if `source` is a path that resolves to a location inside the workspace."""
        if not isinstance(source, Path):
            return False
        return source.resolve().is_relative_to(self.directory.resolve())

    def format_relative_path(self, path: Path | str) -> str:
        """Return `path` relative to the workspace if it is inside, and an upload as its name."""
        for root in (self.upload_directory, self.directory):
            if Path(path).is_relative_to(root):
                return str(Path(path).relative_to(root))
        return str(path)

    def strip_workspace_path(self, text: str) -> str:
        """Return free `text`, such as a warning, with its paths as in `format_relative_path`."""
        for root in (self.upload_directory, self.directory):
            text = text.replace(str(root).removesuffix(os.sep) + os.sep, "")
        return text

    def get_latest_input_mtime(self) -> float:
        """Return the latest modification time of the settings and their tables, in seconds."""
        mtimes = [0.0]
        with suppress(InputError):  # If the settings are invalid, only their own file counts.
            for path in self._iter_input_paths():
                with suppress(OSError):
                    mtimes.append(path.stat().st_mtime)
        return max(mtimes)

    def _iter_input_paths(self) -> Iterator[Path]:
        yield self.settings_path
        settings = self.load_settings()
        sent_directory = self.get_output_directory() / "sent"  # The plan itself writes this.
        for name in TABLE_OPTION_NAMES:
            value = getattr(settings, name)
            for source in value if isinstance(value, tuple) else [value]:
                if isinstance(source, Path) and source != sent_directory:
                    yield source
                    with suppress(InputError):
                        yield from expand_sources([source])

    def read_raw_setting(self, name: str) -> Any:
        """Return the unparsed TOML value of the setting `name`, or None if the file lacks it."""
        return self.read_raw_settings([name]).get(name)

    def read_raw_settings(self, names: Iterable[str]) -> dict[str, Any]:
        """Return the unparsed TOML values of `names`. A section overrides the top level."""
        document = tomllib.loads(self.settings_text)
        return {
            name: table[key]
            for name in names
            for table in (document, document.get(_get_section_name(name), {}))
            for key in _list_key_spellings(name)
            if key in table
        }

    def build_extended_path_list(self, name: str, path: Path) -> list[str]:
        """Return the paths of the setting `name`, such as `sales`, with `path` appended."""
        return [*self.read_path_list(name), self.format_setting_path(path)]

    def read_path_list(self, name: str) -> list[str]:
        """Return the setting `name`, which is one path or several, as an unparsed list."""
        value = self.read_raw_setting(name) or []
        return [value] if isinstance(value, str) else value

    def format_setting_path(self, path: Path) -> str:
        """Return `path` for the settings file: relative to that file's directory, if within it."""
        if path.is_relative_to(self.settings_path.parent):
            path = path.relative_to(self.settings_path.parent)
        return path.as_posix()

    def update_settings_file(self, values: Mapping[str, Any]) -> None:
        """Write `values` to the settings file, keeping its comments. None removes a setting."""
        document = tomlkit.parse(self.settings_text or INITIAL_SETTINGS_TEXT)
        for name, value in values.items():
            table = _select_toml_table(document, name)
            key = next((key for key in _list_key_spellings(name) if key in table), name)
            if value is None:
                table.pop(key, None)
            else:
                table[key] = value
        self.write_with_backup(self.settings_path, tomlkit.dumps(document).encode())

    def write_with_backup(self, path: Path, content: bytes) -> None:
        """Write `content` to `path` atomically, and keep a backup of any existing file."""
        try:
            if path.exists():
                shutil.copy2(path, self.make_backup_path(path))
            replace_files_atomically({path: [content]})
        except OSError as error:
            raise InputError(
                "write_failed",
                f"The file cannot be written: {error.strerror}.",
                source=path,
                hint="Close it in other programs or free some disk space, and try again.",
            ) from None

    def make_backup_path(self, path: Path) -> Path:
        """Return a timestamped path at which to keep `path` when it is replaced or removed."""
        backup_directory = self.directory / APP_DATA_DIRECTORY / "replaced"
        backup_directory.mkdir(parents=True, exist_ok=True)
        return backup_directory / f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}-{path.name}"


def find_unused_path(path: Path) -> Path:
    """Return `path`, or if it exists, the first unused of `STEM-2`, `STEM-3` and so on."""
    if not path.exists():
        return path
    candidates = (path.with_stem(f"{path.stem}-{number}") for number in count(2))
    return next(candidate for candidate in candidates if not candidate.exists())


def _get_section_name(option_name: str) -> str:
    return "serve" if OPTIONS[option_name].commands == ("serve",) else "plan"


def _list_key_spellings(option_name: str) -> list[str]:
    return [option_name, option_name.replace("_", "-")]


def _select_toml_table(document: tomlkit.TOMLDocument, option_name: str) -> Any:
    """Return the table that holds `option_name`, or else `[serve]` or the top level for it."""
    section_name, keys = _get_section_name(option_name), _list_key_spellings(option_name)
    if section_name == "serve" and not any(key in document for key in keys):
        return document.setdefault(section_name, tomlkit.table())
    section = document.get(section_name, {})
    return section if any(key in section for key in keys) else document


@lru_cache(16)
def _load_command_settings(command: str, settings_path: Path, settings_text: str) -> Settings:
    """Load the settings of `command`. `settings_text` keys the cache, and is empty for no file."""
    arguments = {"settings": settings_path if settings_text else None}
    try:
        return load_settings(command, arguments)
    except InputError:
        return load_settings(command, arguments | {"sales": MISSING_SALES_PLACEHOLDER})
