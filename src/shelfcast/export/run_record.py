"""The manifest of a run, and its record: a settings file that repeats the run."""

import datetime
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tomli_w

from shelfcast.config import Settings, parsers
from shelfcast.config.loader import RUN_RECORD_SECTION, SettingsProvenance
from shelfcast.config.settings import OPTION_SPELLINGS, OPTIONS
from shelfcast.errors import InputError
from shelfcast.formatting import format_truncated_list
from shelfcast.version import __version__

RUN_RECORD_SUFFIX = ".run.toml"


@dataclass(frozen=True)
class RunManifest:
    """Where a run's settings came from, and a digest of each input that it has read.

    `digests` is keyed by option, and then by the source's path or, if it has none, its label.
    A manifest without a command belongs to a run that leaves no record.
    """

    provenance: SettingsProvenance = field(default_factory=SettingsProvenance)
    digests: dict[str, dict[Any, str]] = field(default_factory=dict)

    def add_digest(self, option: str, source: object, digest: str) -> None:
        """Record that `source`, a path or a label, was read for `option`."""
        if digest:
            self.digests.setdefault(option, {})[source] = digest

    def get_previous_digest(self, source: Path) -> str | None:
        """Return the digest of `source` in the record that this run repeats, if any."""
        settings_path = self.provenance.settings_path
        previous_digests = self.provenance.previous_record.get("inputs")
        if settings_path is None or not isinstance(previous_digests, dict):
            return None
        return previous_digests.get(_format_source(source, settings_path.parent.resolve()))

    def find_changed_inputs(self) -> list[str]:
        """Return the inputs read so far that differ from the record that this run repeats."""
        settings_path = self.provenance.settings_path
        previous_digests = self.provenance.previous_record.get("inputs")
        if settings_path is None or not isinstance(previous_digests, dict):
            return []
        digests = self.get_digests_by_source(settings_path.parent.resolve())
        return [name for name, digest in digests.items() if previous_digests.get(name) != digest]

    def iter_change_warnings(self) -> Iterator[str]:
        """If this run repeats a record, yield a warning for a changed version or changed inputs."""
        settings_path, record = self.provenance.settings_path, self.provenance.previous_record
        if not record or settings_path is None:
            return
        if (version := record.get("version")) != __version__:
            yield f"{settings_path} was written by shelfcast {version}, so the result may differ."
        if changed_inputs := self.find_changed_inputs():
            listed_inputs = format_truncated_list(changed_inputs)
            yield f"Not as they were when {settings_path} was written: {listed_inputs}."

    def get_digests_by_source(self, directory: Path) -> dict[str, str]:
        """Return each digest, keyed by its source as a record in `directory` spells it."""
        return {
            _format_source(source, directory): digest
            for digest_by_source in self.digests.values()
            for source, digest in digest_by_source.items()
        }


def build_run_record(
    output_paths: Collection[Path], settings: Settings, manifest: RunManifest
) -> dict[Path, bytes]:
    """Return the path and content of the run's record, or nothing if the run leaves none.

    The record is `FILE.run.toml` beside a single output, or `COMMAND.run.toml` in an output
    directory. It holds no time and no password, and lists directories and patterns as the files
    that were read.
    """
    provenance, output_path = manifest.provenance, settings.out
    if output_path is None or not provenance.command:
        return {}
    if output_path in output_paths:
        record_path = output_path.with_name(output_path.name + RUN_RECORD_SUFFIX)
    else:
        record_path = output_path / (provenance.command + RUN_RECORD_SUFFIX)
    _check_settings_file_not_replaced(record_path, provenance)
    directory = record_path.parent.resolve()
    document = _serialize_options(settings, manifest, directory) | {
        provenance.command: {"out": _format_source(output_path, directory)},
        RUN_RECORD_SECTION: {
            "version": __version__,
            "inputs": manifest.get_digests_by_source(directory),
        },
    }
    header = f"# To repeat this run: shelfcast {provenance.command} --settings THIS_FILE\n"
    return {record_path: (header + tomli_w.dumps(document)).encode(errors="replace")}


def _check_settings_file_not_replaced(record_path: Path, provenance: SettingsProvenance) -> None:
    if provenance.settings_path is None or provenance.previous_record:
        return
    if record_path.exists() and record_path.samefile(provenance.settings_path):
        raise InputError(
            "invalid_output",
            f"{record_path} is where the run's record goes.",
            option="settings",
            hint="Rename your settings file.",
        )


def _serialize_options(
    settings: Settings, manifest: RunManifest, directory: Path
) -> dict[str, Any]:
    """Return the TOML value of each option that the user set, except `out`."""
    arguments = manifest.provenance.arguments
    document = {}
    for name, option in OPTIONS.items():
        if name not in arguments or name == "out":
            continue
        value = getattr(settings, name)
        if option.parse in (parsers.parse_table_source, parsers.parse_table_sources):
            sources = [_format_source(path, directory) for path in manifest.digests.get(name, {})]
            value = sources if isinstance(value, tuple) else next(iter(sources), "")
        elif isinstance(value, Path):
            value = _format_source(value, directory)
        else:
            value = _to_toml_value(arguments[name])
        if value != "":
            document[OPTION_SPELLINGS.get(name, name)] = value
    return document


def _format_source(source: object, directory: Path) -> str:
    """Return `source` as text. A path inside `directory` is relative, so that it can be moved."""
    if not isinstance(source, Path):
        return str(source)
    path = source.resolve()
    if path.is_relative_to(directory):
        path = path.relative_to(directory)
    return path.as_posix()


def _to_toml_value(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _to_toml_value(element) for key, element in value.items()}
    if isinstance(value, set):
        value = sorted(value)
    if isinstance(value, list | tuple):
        return [_to_toml_value(element) for element in value]
    return value if type(value) in (bool, int, float, datetime.date) else str(value)
