"""Formatted Excel workbooks, in which text is never interpreted as a formula, number or date.

An .xlsx file is a ZIP archive of XML parts (ECMA-376). This module writes the archive and the parts
that describe it, `workbook_styles` the cell styles, and `worksheet_xml` the worksheets.

No library is used, because none was both fast and reproducible. For 100,000 rows of 19 columns,
this code takes about 1.1 CPU seconds and XlsxWriter 3.3 takes 12 or more. xlsxturbo 1.12 and
rustpy-xlsxwriter 0.8 take about 1.5, but they store the current time in the file, and xlsxturbo has
no page setup.
"""

import html
import io
from collections.abc import Iterable, Mapping, Sequence
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

import polars as pl

from shelfcast.errors import InputError
from shelfcast.export.workbook_styles import SPREADSHEET_NAMESPACE, STYLESHEET_XML
from shelfcast.export.worksheet_xml import (
    format_table_range,
    is_worksheet_larger_than,
    iter_worksheet_xml,
)

MAX_WORKSHEET_ROWS = 1_048_575  # Excel's limit, less the header row.
# `zipfile` requires the ZIP64 extension for a member above this size. Some spreadsheet programs
# cannot read ZIP64, so smaller members do not use it.
ZIP64_THRESHOLD_BYTES = 2**31 - 1
COMPRESSION_LEVEL = 1  # The fastest level of Deflate.
MEMBER_TIMESTAMP = (1980, 1, 1, 0, 0, 0)  # A constant, so that equal tables give equal bytes.

XML_DECLARATION = b'<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n'
PACKAGE_NAMESPACE = "http://schemas.openxmlformats.org/package/2006"
RELATIONSHIP_NAMESPACE = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
CONTENT_TYPE_PREFIX = "application/vnd.openxmlformats-officedocument.spreadsheetml"
WORKBOOK_PATH = "xl/workbook.xml"
STYLES_PATH = "xl/styles.xml"


def encode_workbook(sheets: Mapping[str, pl.DataFrame]) -> bytes:
    """Return an .xlsx file with one worksheet for each named table in `sheets`.

    A worksheet's title is its name, capitalized. The name must be valid in Excel: at most 31
    characters, without an apostrophe or any of `[]:*?/\\`. Nulls, NaN and infinities become empty
    cells. Raise `InputError` if a table has more than `MAX_WORKSHEET_ROWS` rows.
    """
    for name, table in sheets.items():
        if len(table) > MAX_WORKSHEET_ROWS:
            raise InputError(
                "limit_exceeded",
                f"The {name} has {len(table):,} rows, more than an Excel sheet holds.",
                hint="Write .csv or .parquet.",
            )
    if not sheets:
        sheets = {"sheet1": pl.DataFrame()}  # A workbook must have at least one worksheet.

    worksheet_paths = [f"xl/worksheets/sheet{number}.xml" for number in range(1, len(sheets) + 1)]
    # The worksheets come first, because `_format_workbook` refers to them as rId1, rId2 and so on.
    workbook_targets = dict.fromkeys(worksheet_paths, "worksheet") | {STYLES_PATH: "styles"}
    xml_by_path = {
        "[Content_Types].xml": _format_content_types(worksheet_paths),
        "_rels/.rels": _format_relationships({WORKBOOK_PATH: "officeDocument"}, source_prefix=""),
        WORKBOOK_PATH: _format_workbook(sheets),
        "xl/_rels/workbook.xml.rels": _format_relationships(workbook_targets, source_prefix="xl/"),
        STYLES_PATH: STYLESHEET_XML,
    }
    buffer = io.BytesIO()
    with ZipFile(buffer, "w") as archive:
        for path, xml in xml_by_path.items():
            _write_xml_member(archive, path, [xml.encode()])
        for path, table in zip(worksheet_paths, sheets.values(), strict=True):
            use_zip64 = is_worksheet_larger_than(
                table, ZIP64_THRESHOLD_BYTES - len(XML_DECLARATION)
            )
            _write_xml_member(archive, path, iter_worksheet_xml(table), use_zip64=use_zip64)
    return buffer.getvalue()


def _write_xml_member(
    archive: ZipFile, path: str, chunks: Iterable[bytes], *, use_zip64: bool = False
) -> None:
    member_info = ZipInfo(path, MEMBER_TIMESTAMP)
    member_info.compress_type = ZIP_DEFLATED
    member_info.compress_level = COMPRESSION_LEVEL
    with archive.open(member_info, "w", force_zip64=use_zip64) as member:
        member.write(XML_DECLARATION)
        member.writelines(chunks)


def _format_content_types(worksheet_paths: Sequence[str]) -> str:
    """Return the part that declares the media type of every other part."""
    type_by_path = {WORKBOOK_PATH: "sheet.main", STYLES_PATH: "styles"}
    type_by_path |= dict.fromkeys(worksheet_paths, "worksheet")
    overrides = "".join(
        f'<Override PartName="/{path}" ContentType="{CONTENT_TYPE_PREFIX}.{content_type}+xml"/>'
        for path, content_type in type_by_path.items()
    )
    return (
        f'<Types xmlns="{PACKAGE_NAMESPACE}/content-types">'
        '<Default Extension="rels"'
        ' ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
        '<Default Extension="xml" ContentType="application/xml"/>'
        f"{overrides}</Types>"
    )


def _format_relationships(type_by_path: Mapping[str, str], *, source_prefix: str) -> str:
    """Return a part that links to each path in `type_by_path`, relative to `source_prefix`."""
    relationships = "".join(
        f'<Relationship Id="rId{number}" Type="{RELATIONSHIP_NAMESPACE}/{relationship_type}"'
        f' Target="{path.removeprefix(source_prefix)}"/>'
        for number, (path, relationship_type) in enumerate(type_by_path.items(), start=1)
    )
    return (
        f'<Relationships xmlns="{PACKAGE_NAMESPACE}/relationships">{relationships}</Relationships>'
    )


def _format_workbook(sheets: Mapping[str, pl.DataFrame]) -> str:
    """Return the part that lists the worksheets, with their filter ranges and print titles."""
    sheet_elements, defined_names = [], []
    for index, (name, table) in enumerate(sheets.items()):
        title = html.escape(name.capitalize())
        sheet_elements.append(
            f'<sheet name="{title}" sheetId="{index + 1}" r:id="rId{index + 1}"/>'
        )
        if table.width:
            defined_names.append(
                f'<definedName name="_xlnm._FilterDatabase" localSheetId="{index}" hidden="1">'
                f"'{title}'!{format_table_range(table, is_absolute=True)}</definedName>"
            )
        # The header row is repeated on every printed page.
        defined_names.append(
            f'<definedName name="_xlnm.Print_Titles" localSheetId="{index}">'
            f"'{title}'!$1:$1</definedName>"
        )
    return (
        f'<workbook xmlns="{SPREADSHEET_NAMESPACE}" xmlns:r="{RELATIONSHIP_NAMESPACE}">'
        "<bookViews><workbookView/></bookViews>"
        f"<sheets>{''.join(sheet_elements)}</sheets>"
        f"<definedNames>{''.join(defined_names)}</definedNames>"
        "</workbook>"
    )
