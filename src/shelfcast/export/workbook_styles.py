"""The cell styles of a workbook, and the stylesheet that defines them (ECMA-376 Part 1, §18.8)."""

from enum import IntEnum

SPREADSHEET_NAMESPACE = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"


class CellStyle(IntEnum):
    """An index into the `cellXfs` element of `STYLESHEET_XML`."""

    GENERAL = 0
    HEADER = 1
    TEXT = 2
    DATE = 3
    PERCENT = 4


# Number formats 0 (General), 9 (0%) and 49 (@, which is text) are built in, and custom formats
# start at 164. Excel reserves the first two fills. The header is white on dark green (in ARGB).
STYLESHEET_XML = f"""\
<styleSheet xmlns="{SPREADSHEET_NAMESPACE}">
  <numFmts count="1"><numFmt numFmtId="164" formatCode="ddd yyyy-mm-dd"/></numFmts>
  <fonts count="2">
    <font><sz val="11"/><name val="Calibri"/><family val="2"/></font>
    <font><b/><sz val="11"/><color rgb="FFFFFFFF"/><name val="Calibri"/><family val="2"/></font>
  </fonts>
  <fills count="3">
    <fill><patternFill patternType="none"/></fill>
    <fill><patternFill patternType="gray125"/></fill>
    <fill><patternFill patternType="solid"><fgColor rgb="FF1F5F4A"/></patternFill></fill>
  </fills>
  <borders count="1"><border><left/><right/><top/><bottom/><diagonal/></border></borders>
  <cellStyleXfs count="1"><xf numFmtId="0" fontId="0" fillId="0" borderId="0"/></cellStyleXfs>
  <cellXfs count="5">
    <xf numFmtId="0" fontId="0" fillId="0" borderId="0" xfId="0"/>
    <xf numFmtId="0" fontId="1" fillId="2" borderId="0" xfId="0" applyFont="1" applyFill="1"/>
    <xf numFmtId="49" fontId="0" fillId="0" borderId="0" xfId="0" applyNumberFormat="1"/>
    <xf numFmtId="164" fontId="0" fillId="0" borderId="0" xfId="0" applyNumberFormat="1"/>
    <xf numFmtId="9" fontId="0" fillId="0" borderId="0" xfId="0" applyNumberFormat="1"/>
  </cellXfs>
  <cellStyles count="1"><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles>
</styleSheet>"""
