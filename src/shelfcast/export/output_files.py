"""Validate output paths, and write files that appear complete or not at all."""

import errno
import os
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import polars as pl

from shelfcast.config import Settings
from shelfcast.config.settings import OPTIONS
from shelfcast.errors import InputError, OptionName
from shelfcast.execution.partitioned_table import PartitionedTable
from shelfcast.export.atomic_write import replace_files_atomically
from shelfcast.export.run_record import RunManifest, build_run_record
from shelfcast.export.table_encoding import (
    TABLE_FILE_SUFFIXES,
    FileContent,
    encode_table,
    iter_encoded_chunks,
)
from shelfcast.ingest.formats.file_discovery import expand_sources

STDOUT_PATH = Path("-")
# The subdirectory of a plan's output directory that holds each day's firm orders.
SENT_DIRECTORY_NAME = "sent"


def validate_output_file(path: Path | None) -> None:
    """Raise `InputError` unless a table can be written to `path`. Call it before any work."""
    if path is None or path == STDOUT_PATH:
        return
    if path.suffix.lower() not in TABLE_FILE_SUFFIXES or path.is_dir():
        raise InputError(
            "invalid_output",
            t"{OptionName('out')} is {path}, but must be a .csv, .parquet or .xlsx file, or -.",
            option="out",
        )


def validate_output_directory(path: Path | None) -> None:
    """Raise `InputError` if `path` cannot be a directory. Call it before any work."""
    if path is not None and (path == STDOUT_PATH or path.is_file()):
        raise InputError(
            "invalid_output",
            t"{OptionName('out')} is {path}, but this command writes several files.",
            option="out",
            hint="Name a directory.",
        )


def write_table(
    table: pl.DataFrame | PartitionedTable,
    sheet_name: str,
    settings: Settings,
    manifest: RunManifest,
) -> None:
    """Write `table` to `settings.out`, in the format of its suffix, if that is set."""
    output_path, table = settings.out, PartitionedTable.from_table(table)
    if output_path == STDOUT_PATH:
        for chunk in iter_encoded_chunks(table, with_bom=False):
            print_bytes(chunk)
    elif output_path is not None:
        content = encode_table(table, sheet_name, output_path.suffix.lower())
        write_files({output_path: content}, settings, manifest)


def write_files(
    files: Mapping[Path, FileContent], settings: Settings, manifest: RunManifest
) -> None:
    """Write all of `files` or none, followed by the record of the run that `manifest` describes."""
    try:
        check_inputs_not_overwritten(files, settings, manifest)
        all_files = {**files, **build_run_record(files, settings, manifest)}
        replace_files_atomically(
            {
                path: iter_encoded_chunks(content, with_bom=not settings.no_bom)
                for path, content in all_files.items()
            }
        )
    except OSError as error:
        raise InputError(
            "write_failed",
            f"{error.filename or settings.out} cannot be written: {error.strerror}.",
            option="out",
            hint=t"Close the file or free disk space, or change {OptionName('out')}.",
        ) from None


def print_bytes(content: bytes) -> None:
    """Write UTF-8 `content` to standard output, whatever code page the system gives to a pipe."""
    hint = t"Write to a file with {OptionName('out')}."
    if sys.stdout is None:  # As under pythonw.
        raise InputError(
            "write_failed", "There is no standard output to print to.", option="out", hint=hint
        )
    try:
        sys.stdout.flush()
        if hasattr(sys.stdout, "buffer"):
            sys.stdout.buffer.write(content)
        else:  # A notebook's stream takes only text.
            sys.stdout.write(content.decode())
        sys.stdout.flush()
    except OSError as error:
        # The interpreter flushes the stream at exit, which would fail again.
        with suppress(OSError), Path(os.devnull).open("wb") as null_device:
            os.dup2(null_device.fileno(), sys.stdout.fileno())
        is_closed_pipe = error.errno in (errno.EPIPE, errno.EINVAL)  # On POSIX and on Windows.
        if not is_closed_pipe:
            raise InputError(
                "write_failed",
                f"Cannot print the table: {error.strerror}.",
                option="out",
                hint=hint,
            ) from None


def check_inputs_not_overwritten(
    output_paths: Collection[Path], settings: Settings, manifest: RunManifest
) -> None:
    """Raise `InputError` if an output would replace an input, or be read as sales next time."""
    sent_directory = settings.out / SENT_DIRECTORY_NAME if settings.out else None
    for option, source in _iter_input_paths(settings, manifest):
        input_paths = [path for path in expand_sources([source]) if path.exists()]
        for output_path in output_paths:
            if option == "sent" and output_path.parent == sent_directory:
                continue  # A plan may read the directory to which it adds today's orders.
            if output_path.exists() and any(map(output_path.samefile, input_paths)):
                raise build_overwrite_error(output_path, option)
            if option == "sales" and output_path.resolve().parent == source.resolve():
                raise InputError(
                    "invalid_output",
                    f"{output_path} would be read with the sales in {source} by the next run.",
                    option="out",
                    hint=t"Give {OptionName('out')} another directory.",
                )


def build_overwrite_error(output_path: Path, input_option: str) -> InputError:
    """Return the error for an `output_path` that is also the input of `input_option`."""
    alternative = t""
    if input_option == "sent":
        alternative = t", or give {OptionName('sent')} the directory sent/ that a plan keeps"
    return InputError(
        "invalid_output",
        f"{output_path} is an input ({input_option}) and would be replaced.",
        option="out",
        hint=t"Change {OptionName('out')}{alternative}.",
    )


def _iter_input_paths(settings: Settings, manifest: RunManifest) -> Iterator[tuple[str, Path]]:
    """Yield each input path of the run, with the name of its option."""
    values = {name: getattr(settings, name) for name in OPTIONS if name != "out"}
    values["settings"] = manifest.provenance.settings_path
    for name, value in values.items():
        for source in value if isinstance(value, tuple) else (value,):
            if isinstance(source, Path):
                yield name, source
