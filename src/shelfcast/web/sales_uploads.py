"""Uploaded sales files. Each stays in a staging directory until it has been read without error."""

import filecmp
from contextlib import suppress
from functools import partial
from pathlib import Path
from uuid import uuid4

from werkzeug.datastructures import FileStorage
from werkzeug.utils import secure_filename

from shelfcast.errors import InputError
from shelfcast.ingest.formats.file_discovery import IGNORED_FILE_SUFFIXES, expand_sources
from shelfcast.web.workspace import Workspace, find_unused_path

UPLOAD_FILE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods", ".parquet", ".gz")
MAX_FILE_NAME_LENGTH = 100  # An upload's name is truncated to its last characters.


def list_staged_uploads(workspace: Workspace) -> list[Path]:
    """Return the pending and the rejected uploads."""
    return sorted(workspace.upload_directory.glob("[!.]*"))


def list_pending_uploads(workspace: Workspace) -> list[Path]:
    """Return the uploads to validate. Rejected ones are left out, so they block no later file."""
    staged_paths = list_staged_uploads(workspace)
    return [path for path in staged_paths if not _get_rejection_path(path).exists()]


def read_rejection_reasons(workspace: Workspace) -> dict[str, str]:
    """Return the error message of each rejected upload, by file name."""
    reasons = {}
    for path in list_staged_uploads(workspace):
        with suppress(FileNotFoundError):
            reasons[path.name] = _get_rejection_path(path).read_text("utf-8")
    return reasons


def reject_uploads(upload_paths: list[Path], reason: str) -> None:
    """Write a rejection marker with `reason` for each of `upload_paths`."""
    for path in upload_paths:
        _get_rejection_path(path).write_text(reason, "utf-8")


def clear_rejections(upload_paths: list[Path]) -> None:
    """Delete the rejection marker of each of `upload_paths`, so that it is validated again."""
    for path in upload_paths:
        _get_rejection_path(path).unlink(missing_ok=True)


def list_sales_files(workspace: Workspace) -> list[Path]:
    """Return the files that the `sales` setting names, with directories and patterns expanded."""
    paths = []
    for source in workspace.sales_sources:
        with suppress(InputError):
            paths += [path for path in expand_sources([source]) if isinstance(path, Path)]
    return paths


def stage_upload(workspace: Workspace, upload: FileStorage) -> Path | None:
    """Return the path at which `upload` is now pending, or None if a sales file is identical."""
    if workspace.load_settings().query:
        raise InputError(
            "invalid_state", "The sales come from a query, so none can be uploaded.", option="query"
        )
    file_name = _sanitize_file_name(upload.filename or "")
    workspace.upload_directory.mkdir(exist_ok=True)
    temporary_path = workspace.upload_directory / f".{uuid4().hex}"
    try:
        upload.save(temporary_path)
        if not temporary_path.stat().st_size:
            raise InputError(
                "unreadable_source", "The file is empty.", source=file_name, hint="Export it again."
            )
        is_identical = partial(filecmp.cmp, temporary_path, shallow=False)
        if any(is_identical(path) for path in list_sales_files(workspace) if path.is_file()):
            return None
        staged_path = next(filter(is_identical, list_staged_uploads(workspace)), None)
        if staged_path is None:
            staged_path = find_unused_path(workspace.upload_directory / file_name)
            workspace.write_with_backup(staged_path, temporary_path.read_bytes())
    finally:
        temporary_path.unlink(missing_ok=True)
    clear_rejections([staged_path])
    return staged_path


def accept_uploads(workspace: Workspace, upload_paths: list[Path]) -> None:
    """Move `upload_paths` into a sales directory, which is created and configured if necessary."""
    if not upload_paths:
        return
    sales_directory = _find_sales_directory(workspace)
    if sales_directory is None:
        sales_directory = find_unused_path(workspace.directory / "sales")
        sales_directory.mkdir(exist_ok=True)
        sources = workspace.build_extended_path_list("sales", sales_directory)
        workspace.update_settings_file({"sales": sources})
    for path in upload_paths:
        path.replace(find_unused_path(sales_directory / path.name))


def list_removable_files(workspace: Workspace) -> dict[str, Path]:
    """Return the uploads and the workspace's sales files, by the names that the pages show.

    A file that the settings name directly cannot be removed.
    """
    sales_paths = {
        workspace.format_relative_path(path): path
        for path in list_sales_files(workspace)
        if workspace.contains_path(path) and path not in workspace.sales_sources
    }
    return sales_paths | {path.name: path for path in list_staged_uploads(workspace)}


def remove_file(workspace: Workspace, file_name: str) -> None:
    """Move `file_name` to the backups, and remove a sales directory that this leaves empty."""
    if (path := list_removable_files(workspace).get(file_name)) is None:
        raise InputError("not_found", "That file is no longer among the sales.")
    path.replace(workspace.make_backup_path(path))
    clear_rejections([path])
    directory = path.parent
    if directory in workspace.sales_sources and not any(directory.iterdir()):
        remaining_sources = [
            source
            for source in workspace.read_path_list("sales")
            if workspace.settings_path.parent / source != directory
        ]
        workspace.update_settings_file({"sales": remaining_sources or None})
        directory.rmdir()


def _get_rejection_path(upload_path: Path) -> Path:
    return upload_path.with_name(f".{upload_path.name}.refused")


def _sanitize_file_name(client_name: str) -> str:
    """Return a safe name for an upload, with `.csv` appended if its suffix is unknown."""
    path = Path(secure_filename(client_name)[-MAX_FILE_NAME_LENGTH:].lstrip("._"))
    if path.name.lower().endswith(IGNORED_FILE_SUFFIXES):
        raise InputError(
            "invalid_format",
            "The file is not a table.",
            source=path,
            hint="Upload a CSV, Excel or Parquet file.",
        )
    if path.suffix.lower() in UPLOAD_FILE_SUFFIXES:
        return path.name
    return f"{path.name or 'sales'}.csv"


def _find_sales_directory(workspace: Workspace) -> Path | None:
    """Return the first sales directory in the workspace that has no files in subdirectories."""
    for source in workspace.sales_sources:
        is_local_directory = workspace.contains_path(source) and source.is_dir()
        if is_local_directory and all(path.parent == source for path in expand_sources([source])):
            return source
    return None
