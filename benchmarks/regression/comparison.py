"""Compare two recordings of a scenario, file by file."""

import difflib
import hashlib
import io
import json
import re
import sqlite3
import zipfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import openpyxl
import polars as pl
from bs4 import BeautifulSoup

# The number of lines that are printed of each file's diff.
MAX_DIFF_LINES = 8
NUMBER_PATTERN = re.compile(r"(?<![\w\"])-?\d+(?:\.\d+)?")
# The release's version, and the time of the run.
VOLATILE_PATTERN = re.compile(r"(?<=shelfcast )\d\S*|(?<=version = )\S+|(?<!\d)\d\d:\d\d[\d:+.]*")


def compare_recordings(expected_directory: Path, actual_directory: Path) -> Iterator[str]:
    """Yield a description of each file that is missing, new or different."""
    expected_names, actual_names = _list_files(expected_directory), _list_files(actual_directory)
    for name in sorted(expected_names ^ actual_names):
        yield f"{name}: {'missing' if name in expected_names else 'new'}"
    for name in sorted(expected_names & actual_names):
        if (expected_directory / name).read_bytes() == (actual_directory / name).read_bytes():
            continue
        expected = _read_normalized_lines(expected_directory, name)
        actual = _read_normalized_lines(actual_directory, name)
        if expected != actual:
            diff = list(difflib.unified_diff(expected, actual, n=0, lineterm=""))[2:]
            excerpt = "\n".join(f"    {line[:240]}" for line in diff[:MAX_DIFF_LINES])
            yield f"{name}: differs\n{excerpt}"


def _list_files(directory: Path) -> set[Path]:
    """Return the relative paths of the outputs, without the app's private state."""
    paths = (path.relative_to(directory) for path in directory.rglob("*") if path.is_file())
    return {path for path in paths if path.parts[0] != ".app"}


def _read_normalized_lines(directory: Path, name: Path) -> list[str]:
    readers = {
        ".xlsx": _read_workbook,
        ".db": _read_journal,
        ".model": _read_model,
        ".html": _read_page,
        ".parquet": lambda path: pl.read_parquet(path).write_csv(),
    }
    text = readers.get(name.suffix, Path.read_text)(directory / name)
    return VOLATILE_PATTERN.sub("", text.replace(str(directory.resolve()), "")).splitlines()


def _read_workbook(path: Path) -> str:
    """Return each cell's value, type and number format."""
    lines = []
    for sheet in openpyxl.load_workbook(path):
        lines.append(f"{sheet.title} {sheet.freeze_panes} {sheet.auto_filter.ref}")
        for row in sheet.iter_rows():
            cells = [cell for cell in row if cell.value is not None]
            lines.append(repr([(cell.value, cell.data_type, cell.number_format) for cell in cells]))
    return "\n".join(lines)


def _read_journal(path: Path) -> str:
    """Return every row of every table, with each Parquet blob as CSV."""
    lines = []
    with closing(sqlite3.connect(path)) as connection:
        tables = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
        for (table,) in tables.fetchall():
            rows = []
            for row in connection.execute(f"SELECT * FROM {table}"):
                cells = [_decode_cell(cell) for cell in row]
                rows.append(f"{table}: {' | '.join(cells)}")
            lines += sorted(rows)
    return "\n".join(lines)


def _decode_cell(cell: object) -> str:
    if isinstance(cell, bytes) and cell.startswith(b"PAR1"):
        return pl.read_parquet(io.BytesIO(cell)).write_csv()
    return str(cell)


def _read_model(path: Path) -> str:
    """Return the manifest without its version, and the digest of each other member."""
    lines = []
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            content = archive.read(name)
            if name.endswith(".json"):
                lines.append(json.dumps(json.loads(content) | {"version": None}, indent=1))
            else:
                lines.append(f"{name} {hashlib.sha256(content).hexdigest()}")
    return "\n".join(lines)


def _read_page(path: Path) -> str:
    """Return the page's text, and the sorted numbers of the JSON data behind its charts."""
    page = BeautifulSoup(path.read_text(), "html.parser")
    numbers = []
    for script in page.find_all("script", type="application/json"):
        numbers += NUMBER_PATTERN.findall(script.text)
    for element in page.find_all(["script", "style"]):
        element.decompose()
    words = " ".join(page.get_text(" ").split())
    digest = hashlib.sha256(" ".join(sorted(numbers)).encode()).hexdigest()
    return "\n".join([*words.split(". "), f"{len(numbers)} numbers in the data: {digest}"])
