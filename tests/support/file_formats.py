"""Serializers of a sales table in common file formats, and helpers that read one with shelfcast.

The serializers share no code with shelfcast. Each takes rows of (store, item, date, units).
"""

import csv
import gzip
import io
from datetime import date, datetime, time
from functools import partial

import openpyxl
import polars as pl

from shelfcast.execution.panel_builder import build_partitioned_panel
from shelfcast.panel.sales_aggregation import aggregate_inputs
from shelfcast.pipeline.context import create_context
from shelfcast.pipeline.inputs import load_inputs

SALES_HEADER = ["store", "item", "date", "units"]
EXCEL_EPOCH = date(1899, 12, 30)


def write_input_file(path, content):
    """Write `content` (bytes, or text as UTF-8) to `path`, and return `path`."""
    path.parent.mkdir(exist_ok=True, parents=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def read_sales_inputs(sales, command="check", **options):
    """Return the input tables that `command` reads from `sales` and `options`."""
    return load_inputs(create_context(command, {"sales": sales, "quiet": True} | options)).inputs


def build_panel_and_log(sales, **options):
    """Return the panel of `sales`, and all log messages joined into one string."""
    context = create_context("check", {"sales": sales, "quiet": True} | options)
    inputs = aggregate_inputs(load_inputs(context).inputs, context.settings, context.log)
    partitioned_panel, *_ = build_partitioned_panel(inputs, context.settings, context.log)
    return partitioned_panel.collect_panel(), " ".join(context.log.facts + context.log.warnings)


def read_unit_totals(sales, **options):
    """Return the total units that shelfcast reads from `sales`, by (store, item, date)."""
    rows = read_sales_inputs(sales, **options).sales.collect_rows().drop_nulls("units")
    totals = rows.group_by("store", "item", "date").agg(pl.col("units").sum().round(6))
    return {tuple(key): units for *key, units in totals.rows()}


def format_sales_csv(
    rows, header=SALES_HEADER, format_date=str, format_number="{:.10g}".format, **dialect
):
    """Return `rows` as CSV text. `dialect` holds keyword arguments of `csv.writer`."""
    buffer = io.StringIO()
    writer = csv.writer(buffer, **({"lineterminator": "\n"} | dialect))
    writer.writerow(header)
    writer.writerows(
        [store, item, format_date(day), format_number(units)] for store, item, day, units in rows
    )
    return buffer.getvalue()


def make_workbook_bytes(rows_by_sheet, merged_ranges=(), **values_by_cell):
    """Return an .xlsx file. `merged_ranges` and `values_by_cell` apply to its last sheet."""
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for sheet_name, rows in rows_by_sheet.items():
        sheet = workbook.create_sheet(sheet_name)
        for row in rows:
            sheet.append(list(row))
    for cell_range in merged_ranges:
        sheet.merge_cells(cell_range)
    for cell_reference, value in values_by_cell.items():
        sheet[cell_reference] = value
    buffer = io.BytesIO()
    workbook.save(buffer)
    return buffer.getvalue()


def _format_german_number(number):
    return f"{number:,.2f}".translate(str.maketrans(",.", ".,"))


def _format_space_grouped_number(number):
    return _format_german_number(number).replace(".", "\N{NO-BREAK SPACE}")


def _format_accounting_number(number):
    return f"(${-number})" if number < 0 else f" ${number} "


def _format_trailing_minus_number(number):
    return f"{-number}-" if number < 0 else f"{number}"


def _make_date_format_serializer(date_format):
    return partial(format_sales_csv, format_date=lambda day: day.strftime(date_format))


def _pivot_to_wide_rows(rows, format_date=lambda day: day):
    """Return a header and one row per series, with a column per date and a Total column."""
    days = sorted({day for _, _, day, _ in rows})
    series_keys = sorted({(store, item) for store, item, _, _ in rows})
    units_by_key = {(store, item, day): units for store, item, day, units in rows}
    wide_rows = [
        [store, item, *(units_by_key.get((store, item, day)) for day in days), 999]
        for store, item in series_keys
    ]
    return [["Store", "Item", *map(format_date, days), "Total"], *wide_rows]


def _format_wide_csv(rows):
    buffer = io.StringIO()
    csv.writer(buffer).writerows(_pivot_to_wide_rows(rows, "{:%d/%m/%Y}".format))
    return buffer.getvalue()


def _format_csv_with_sep_directive(rows):
    return "sep=;\n" + format_sales_csv(rows, format_number=_format_german_number, delimiter=";")


def _format_csv_with_trailing_commas(rows):
    header, body = format_sales_csv(rows).split("\n", 1)
    return header + "\n" + body.replace("\n", ",,\n")


def _format_csv_with_non_data_rows(rows):
    header, *lines = format_sales_csv(rows).splitlines()
    midpoint = len(lines) // 2
    title = ["Sales, by item", ""]
    page_break = ["", ",,,", "north Total,,,7", header]
    footer = ["Grand Total:,,,99", "", "Printed by the till on 3 May,,,", "(40 rows affected)"]
    return "\n".join([*title, header, *lines[:midpoint], *page_break, *lines[midpoint:], *footer])


def _make_utf16_bytes(rows):
    return format_sales_csv(rows, delimiter="\t", lineterminator="\r\n").encode("utf-16")


def _make_parquet_bytes(rows):
    buffer = io.BytesIO()
    pl.DataFrame(rows, SALES_HEADER, orient="row").write_parquet(buffer)
    return buffer.getvalue()


def _make_two_sheet_workbook_bytes(rows):
    return make_workbook_bytes(
        {"Notes": [["Hello"]], "Export": [["Title"], [], SALES_HEADER, *rows]}
    )


def _make_datetime_workbook_bytes(rows):
    datetime_rows = [
        (store, item, datetime.combine(day, time.min), units) for store, item, day, units in rows
    ]
    return make_workbook_bytes({"Export": [SALES_HEADER, *datetime_rows, ["Total"]]})


SERIALIZERS_BY_FORMAT = {
    # CSV dialects
    "csv": format_sales_csv,
    "tab_delimited": partial(format_sales_csv, delimiter="\t"),
    "pipe_delimited": partial(format_sales_csv, delimiter="|"),
    "all_quoted": partial(format_sales_csv, quoting=csv.QUOTE_ALL, lineterminator="\r\n"),
    "cr_line_endings": partial(format_sales_csv, lineterminator="\r"),
    "german_locale": partial(
        format_sales_csv,
        format_date="{:%d.%m.%Y}".format,
        format_number=_format_german_number,
        delimiter=";",
    ),
    "sep_directive": _format_csv_with_sep_directive,
    "trailing_commas": _format_csv_with_trailing_commas,
    # Number notations
    "comma_grouping": partial(format_sales_csv, format_number="{:,.2f}".format),
    "space_grouping": partial(format_sales_csv, format_number=_format_space_grouped_number),
    "accounting": partial(format_sales_csv, format_number=_format_accounting_number),
    "trailing_minus": partial(format_sales_csv, format_number=_format_trailing_minus_number),
    # Date notations
    "month_first": _make_date_format_serializer("%m/%d/%Y"),
    "day_first": _make_date_format_serializer("%d/%m/%y"),
    "month_name": _make_date_format_serializer("%A, %B %d, %Y"),
    "oracle_date": _make_date_format_serializer("%d-%b-%y"),
    "compact_date": _make_date_format_serializer("%Y%m%d"),
    "utc_offset": _make_date_format_serializer("%Y-%m-%dT23:30:00-06:00"),
    "twelve_hour_time": _make_date_format_serializer("%m/%d/%Y 11:59 PM"),
    "serial_date": partial(format_sales_csv, format_date=lambda day: (day - EXCEL_EPOCH).days),
    # Table layouts
    "header_aliases": partial(
        format_sales_csv, header=[" Location No ", "PRODUCT_ID", "Sale\nDate", "Qty."]
    ),
    "non_data_rows": _format_csv_with_non_data_rows,
    "wide_csv": _format_wide_csv,
    # Text encodings
    "utf8_bom": lambda rows: format_sales_csv(rows).encode("utf-8-sig"),
    "utf16": _make_utf16_bytes,
    "cp1252": lambda rows: format_sales_csv(rows).encode("cp1252"),
    # Binary formats
    "gzip": lambda rows: gzip.compress(format_sales_csv(rows).encode()),
    "parquet": _make_parquet_bytes,
    "excel": _make_two_sheet_workbook_bytes,
    "excel_datetimes": _make_datetime_workbook_bytes,
    "wide_excel": lambda rows: make_workbook_bytes({"Export": _pivot_to_wide_rows(rows)}),
}
