"""The directories in which Numba caches compiled kernels.

Numba invalidates a cached function only when the function's own file changes, although the machine
code includes the subroutines and constants of other files. It also does not verify what it loads.
Each kernel therefore has a directory whose name includes a hash of all the source that it can
reach, and that directory holds a checksum of Numba's files.
"""

import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from pathlib import Path
from uuid import uuid4

IMPORT_STATEMENT_PATTERN = re.compile(
    r"^ *(?:lazy )?(?:from ([\w.]+) )?import (\([^)]*\)|.+)", re.MULTILINE
)
CHECKSUM_FILE_NAME = "checksum"
HASH_LENGTH = 12  # Hexadecimal digits. Windows limits the length of a path.


@dataclass(frozen=True)
class KernelCache:
    """The cache directory of one version of one kernel, named `KERNEL.HASH`."""

    directory: Path

    def prepare_directory(self) -> bool:
        """Create the directory, empty it if it is damaged, and return whether it is writable."""
        if not self.is_intact():
            shutil.rmtree(self.directory, ignore_errors=True)
        # `tempfile` would retry indefinitely where a Windows ACL forbids writing.
        probe_path = self.directory.with_name(f"{uuid4().hex[:HASH_LENGTH]}.probe")
        try:
            self.directory.mkdir(parents=True, exist_ok=True)
            probe_path.write_bytes(b"")
            probe_path.unlink()
        except OSError:
            return False
        return True

    def is_intact(self) -> bool:
        """Return whether the directory holds exactly the files of the last `commit_files`."""
        try:
            return (self.directory / CHECKSUM_FILE_NAME).read_bytes() == self._compute_checksum()
        except OSError:
            return False

    def commit_files(self) -> None:
        """Record the checksum of the files that Numba wrote, and delete other versions."""
        with suppress(OSError):
            (self.directory / CHECKSUM_FILE_NAME).write_bytes(self._compute_checksum())
            for directory in self.directory.parent.glob(f"{self.directory.stem}.*"):
                if directory != self.directory:
                    shutil.rmtree(directory, ignore_errors=True)

    def _compute_checksum(self) -> bytes:
        checksum = sha256()
        for path in sorted(self.directory.rglob("*")):
            if path.is_file() and path.name != CHECKSUM_FILE_NAME:
                checksum.update(path.read_bytes())
        return checksum.digest()


def list_kernel_caches(
    source_path: Path, module_name: str, kernel_name: str, toolchain: object
) -> list[KernelCache]:
    """Return the possible caches of a kernel, in order of preference.

    The kernel `kernel_name` is defined in the module `module_name`, whose file is `source_path`.
    The `repr` of `toolchain` identifies everything else that affects the machine code. The list is
    empty if the source cannot be read, because a stale cache could then not be detected.
    """
    try:
        source_hash = compute_source_hash(source_path, module_name)
    except OSError:
        return []
    # Installations and Python versions that share a root must not evict each other's kernels.
    installation_hash = _compute_hash((str(source_path), sys.implementation.cache_tag))
    name = f"{kernel_name}-{installation_hash}.{_compute_hash((source_hash, toolchain))}"
    return [KernelCache(root / name) for root in _iter_cache_roots(source_path.parent)]


def _iter_cache_roots(source_directory: Path) -> Iterator[Path]:
    if configured_directory := os.environ.get("NUMBA_CACHE_DIR"):
        yield Path(configured_directory, "shelfcast").absolute()
        return
    yield source_directory / "__pycache__"
    with suppress(RuntimeError):  # The user has no home directory.
        yield get_user_cache_directory() / "shelfcast"


def get_user_cache_directory() -> Path:
    """Return the platform's directory for the caches of the current user."""
    if sys.platform == "win32":
        return Path(os.environ.get("LOCALAPPDATA") or Path.home() / "AppData" / "Local")
    if sys.platform == "darwin":
        return Path.home() / "Library" / "Caches"
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")


@cache
def compute_source_hash(source_path: Path, module_name: str) -> str:
    """Return a hash of a module and of the modules of its package that it transitively imports."""
    package_depth = module_name.count(".")
    if source_path.stem == "__init__":
        package_depth += 1
    import_root = source_path.parents[package_depth]
    package_name = module_name.partition(".")[0]
    digest_by_path: dict[Path, str] = {}
    pending_paths = [source_path]
    while pending_paths:
        path = pending_paths.pop()
        if path not in digest_by_path:
            digest_by_path[path], imported_paths = _scan_module(path, package_name, import_root)
            pending_paths += imported_paths
    return _compute_hash(sorted(digest_by_path.values()))


@cache  # Most kernels import the same modules.
def _scan_module(path: Path, package_name: str, import_root: Path) -> tuple[str, set[Path]]:
    """Return the digest of the module at `path`, and the files of the package that it imports."""
    source = path.read_bytes()
    imported_paths = set(_iter_imported_paths(source.decode(), package_name, import_root))
    return sha256(source).hexdigest(), imported_paths


def _iter_imported_paths(source: str, package_name: str, import_root: Path) -> Iterator[Path]:
    """Yield the files of `package_name` that the absolute imports in `source` name."""
    for parent_name, imported_names in IMPORT_STATEMENT_PATTERN.findall(source):
        names = re.findall(r"[\w.]+", imported_names)
        if parent_name:
            names = [parent_name, *(f"{parent_name}.{name}" for name in names)]
        for name in names:
            if name.partition(".")[0] == package_name:
                yield from _find_module_files(name, import_root)


@cache
def _find_module_files(module_name: str, import_root: Path) -> tuple[Path, ...]:
    stem = import_root.joinpath(*module_name.split("."))
    return tuple(filter(Path.is_file, (stem.with_suffix(".py"), stem / "__init__.py")))


def _compute_hash(value: object) -> str:
    return sha256(repr(value).encode()).hexdigest()[:HASH_LENGTH]
