"""Scanning of .xlsx XML for what fastexcel omits: error cells, merged ranges, outlying cells."""

import io
import posixpath
import re
import zipfile
import zlib
from collections.abc import Iterator
from typing import NamedTuple
from xml.etree import ElementTree

from shelfcast.errors import InputError
from shelfcast.ingest.formats.limits import check_byte_limit

# This error value is substituted for a formula that has no cached result.
UNCALCULATED_FORMULA_TEXT = "#FORMULA!"
# The reader allocates 32 bytes for every cell in a sheet's bounding box, even an empty one. A box
# with more cells than this is accepted only if the sheet is dense by one of the next two measures.
MAX_SPARSE_SHEET_CELLS = 5_000_000
MIN_XML_BYTES_PER_CELL = 10
MAX_CELLS_PER_NON_EMPTY_CELL = 20
# The number of leading bytes that are searched for the `dimension` element.
DIMENSION_SEARCH_BYTES = 5000
TAG_OPEN_PATTERN = rb"<(?:\w+:)?"
CELL_REFERENCE_PATTERN = rb"([A-Z]{1,3})(\d+)"
NON_EMPTY_CELL_PATTERN = re.compile(
    TAG_OPEN_PATTERN + rb'c\s[^>]*?\br="' + CELL_REFERENCE_PATTERN + rb'"[^>]*(?<!/)>(?!</)'
)
CELL_ELEMENT_PATTERN = re.compile(
    TAG_OPEN_PATTERN + rb"c(\s[^>]*)(?<!/)>(.*?)</(?:\w+:)?c>", re.DOTALL
)
DIMENSION_PATTERN = TAG_OPEN_PATTERN + rb'dimension ref="\w+:' + CELL_REFERENCE_PATTERN
MERGED_RANGE_PATTERN = (
    TAG_OPEN_PATTERN + rb'mergeCell ref="' + CELL_REFERENCE_PATTERN + b":" + CELL_REFERENCE_PATTERN
)


class CellPosition(NamedTuple):
    """The zero-based position of a cell in its sheet."""

    row_index: int
    column_index: int


def read_worksheet_xml(label: str, content: bytes, sheet_names: list[str]) -> dict[str, bytes]:
    """Return the XML of each of `sheet_names`, or {} if the workbook `content` is not .xlsx."""
    if not content.startswith(b"PK"):
        return {}
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            check_byte_limit(label, sum(member.file_size for member in archive.infolist()))
            if "xl/workbook.xml" not in archive.namelist():
                return {}
            return _extract_sheets(archive, sheet_names)
    except InputError:
        raise
    except (
        zipfile.BadZipFile,
        zlib.error,
        ElementTree.ParseError,
        KeyError,
        EOFError,
        NotImplementedError,
        RuntimeError,
        ValueError,
    ) as error:
        raise InputError(
            "invalid_format",
            f"the file cannot be opened as a workbook ({error}).",
            source=label,
            hint="Save it again.",
        ) from None


def _extract_sheets(archive: zipfile.ZipFile, sheet_names: list[str]) -> dict[str, bytes]:
    relationships = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    path_by_id = {
        relationship.get("Id"): posixpath.join("/xl", relationship.get("Target", ""))
        for relationship in relationships
    }
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    return {
        name: archive.read(path_by_id[relationship_id][1:])
        for sheet in sheets
        for attribute, relationship_id in sheet.items()
        if attribute.endswith("}id") and (name := sheet.get("name", "")) in sheet_names
    }


def _parse_cell_position(letters: bytes, digits: bytes) -> CellPosition:
    """Return the position of the A1-style reference with the column `letters` and row `digits`."""
    column_number = sum(
        (letter - ord("A") + 1) * 26**power for power, letter in enumerate(letters[::-1])
    )
    return CellPosition(int(digits) - 1, column_number - 1)


def find_outlying_cell(sheet_xml: bytes) -> str | None:
    """Return the reference of a cell so remote that loading the sheet would exhaust the memory.

    Return None if the sheet's bounding box is small, or dense enough.
    """
    if dimension := re.search(DIMENSION_PATTERN, sheet_xml[:DIMENSION_SEARCH_BYTES]):
        row_index, column_index = _parse_cell_position(*dimension.groups())
        max_cell_count = max(MAX_SPARSE_SHEET_CELLS, len(sheet_xml) // MIN_XML_BYTES_PER_CELL)
        if row_index * (column_index + 1) < max_cell_count:
            return None
    # Each reference is a pair of column letters and row digits.
    references = NON_EMPTY_CELL_PATTERN.findall(sheet_xml)
    rightmost = max(references, key=lambda pair: (len(pair[0]), pair[0]), default=(b"A", b"1"))
    bottommost = max(references, key=lambda pair: int(pair[1]), default=rightmost)
    row_index, column_index = _parse_cell_position(rightmost[0], bottommost[1])
    max_cell_count = max(MAX_SPARSE_SHEET_CELLS, MAX_CELLS_PER_NON_EMPTY_CELL * len(references))
    if row_index * (column_index + 1) < max_cell_count:
        return None
    return b"".join(bottommost if row_index > len(references) else rightmost).decode()


def iter_error_cells(sheet_xml: bytes) -> Iterator[tuple[CellPosition, str]]:
    """Yield the position and error text of each error cell and each uncalculated formula."""
    if b't="e"' not in sheet_xml and not re.search(rb"[<:]f[ >/]", sheet_xml):
        return
    for attributes, content in CELL_ELEMENT_PATTERN.findall(sheet_xml):
        is_error = b't="e"' in attributes
        if not is_error and not re.match(rb"\s*" + TAG_OPEN_PATTERN + rb"f[ >/]", content):
            continue
        value_match = re.search(TAG_OPEN_PATTERN + rb"v(?:\s[^>]*)?(?:/>|>([^<]*))", content)
        value = value_match[1] if value_match else None
        # The cached result of a string formula may be empty.
        has_cached_result = value_match and (value or b't="str"' in attributes)
        if has_cached_result and not is_error:
            continue
        if reference := re.search(rb'\br="' + CELL_REFERENCE_PATTERN, attributes):
            error_text = value.decode(errors="replace") if value else UNCALCULATED_FORMULA_TEXT
            yield _parse_cell_position(*reference.groups()), error_text


def iter_merged_ranges(sheet_xml: bytes) -> Iterator[tuple[CellPosition, CellPosition]]:
    """Yield the top-left and the bottom-right position of each merged range."""
    xml_after_cells = sheet_xml[max(sheet_xml.rfind(b"sheetData>"), 0) :]
    for left, top, right, bottom in re.findall(MERGED_RANGE_PATTERN, xml_after_cells):
        yield _parse_cell_position(left, top), _parse_cell_position(right, bottom)
