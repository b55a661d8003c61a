"""Replace a set of files so that either all of them are updated, or none."""

import glob
import os
import shutil
import stat
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from uuid import uuid4

# A temporary file that is older than this was left by a killed process, and is deleted.
STALE_TEMP_FILE_SECONDS = 3600
# The delays between attempts while another program has locked a file.
REPLACE_RETRY_DELAYS_SECONDS = (0.05, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2)


def replace_files_atomically(files: Mapping[Path, Iterable[bytes]]) -> None:
    """Write `files`, which maps each path to the chunks of its content.

    All content is first written to temporary files, which then replace their targets. After a
    failure, the replaced targets are restored. An `OSError` names the target that failed, and any
    that could not be restored.
    """
    # Resolving the paths preserves symbolic links.
    chunks_by_target = {path.resolve(): chunks for path, chunks in files.items()}
    temp_paths = {target: _make_temp_path(target) for target in chunks_by_target}
    backup_paths = {target: _make_temp_path(target) for target in temp_paths if target.exists()}
    replaced_targets: list[Path] = []
    try:
        for target, chunks in chunks_by_target.items():
            with _set_error_filename(target):
                _write_temp_file(target, temp_paths[target], chunks)
        for target, backup_path in backup_paths.items():
            with _set_error_filename(target):
                _create_backup(target, backup_path)
        for target, temp_path in temp_paths.items():
            with _set_error_filename(target):
                _retry_on_permission_error(partial(temp_path.replace, target))
            replaced_targets.append(target)
    except BaseException as error:
        unrestored_names = [
            target.name
            for target in replaced_targets
            if not _restore_target(target, backup_paths.get(target))
        ]
        if unrestored_names and isinstance(error, OSError):
            names = ", ".join(unrestored_names)
            error.strerror = f"{error.strerror}. Only these are of this run: {names}"
        raise
    finally:
        for path in (*temp_paths.values(), *backup_paths.values()):
            with suppress(OSError):
                path.unlink()


def _make_temp_path(target: Path) -> Path:
    return target.with_name(f".{target.name}.{uuid4().hex[:8]}.part")


def _write_temp_file(target: Path, temp_path: Path, chunks: Iterable[bytes]) -> None:
    """Write `chunks` to `temp_path`, with the permissions of `target` if that exists."""
    target.parent.mkdir(parents=True, exist_ok=True)
    _delete_stale_temp_files(target)
    with temp_path.open("wb") as file:
        if target.exists():
            # Fail before anything is replaced if a program such as Excel has locked the target.
            _retry_on_permission_error(lambda: target.open("r+b").close())
            temp_path.chmod(stat.S_IMODE(target.stat().st_mode))
        file.writelines(chunks)
        file.flush()
        os.fsync(file.fileno())  # Some file systems report a full disk only here.


def _delete_stale_temp_files(target: Path) -> None:
    for path in target.parent.glob(f".{glob.escape(target.name)}.*.part"):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > STALE_TEMP_FILE_SECONDS:
                path.unlink()


def _create_backup(target: Path, backup_path: Path) -> None:
    try:
        backup_path.hardlink_to(target)
    except OSError:  # FAT and many network shares have no hard links.
        shutil.copy2(target, backup_path)


def _restore_target(target: Path, backup_path: Path | None) -> bool:
    """Restore `target` from `backup_path`, or delete it if that is None. Return True on success."""
    restore = partial(backup_path.replace, target) if backup_path else target.unlink
    try:
        _retry_on_permission_error(restore)
    except OSError:
        return False
    return True


def _retry_on_permission_error(operation: Callable[[], object]) -> None:
    """Call `operation`, with retries. On Windows, virus scanners and OneDrive lock new files."""
    for delay_seconds in REPLACE_RETRY_DELAYS_SECONDS:
        with suppress(PermissionError):
            operation()
            return
        time.sleep(delay_seconds)
    operation()


@contextmanager
def _set_error_filename(target: Path) -> Iterator[None]:
    """Make an `OSError` name `target`, rather than a temporary file."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(target)) from None
