"""The tables that `check` prints on the terminal."""

from typing import Any

import polars as pl

from shelfcast.tables.sales import SalesSummary

LATEST_DAY_COUNT = 7  # The number of days whose totals are printed.
MAX_PRINTED_ROWS = 14  # A longer table ends with the number of omitted rows.
MONEY_COLUMNS = ("price", "takings")


def format_check_report(summary: SalesSummary, dropped_lines: pl.DataFrame) -> str:
    """Return the first rows, the dropped lines and the totals of the sales, as aligned text."""
    daily_totals, store_totals = summary.daily_totals, summary.store_totals
    first_date, last_date = daily_totals["date"][0], daily_totals["date"][-1]
    if dropped_lines["file"].n_unique() < 2:
        dropped_lines = dropped_lines.drop("file")
    table_by_title = {
        "The first rows, as understood": summary.first_rows,
        "Left out": dropped_lines,
        "The latest days": daily_totals.tail(LATEST_DAY_COUNT),
        "By store": store_totals if len(store_totals) > 1 else store_totals.clear(),
        f"In all, from {first_date} to {last_date}": daily_totals.drop("date").sum(),
    }
    return "".join(
        f"\n{title}:\n{_format_table(table)}\n"
        for title, table in table_by_title.items()
        if len(table)
    )


def _format_table(table: pl.DataFrame) -> str:
    columns = [_format_column(column) for column in table.head(MAX_PRINTED_ROWS)]
    lines = ["  " + "  ".join(cells).rstrip() for cells in zip(*columns, strict=True)]
    if len(table) > MAX_PRINTED_ROWS:
        lines.append(f"  and {len(table) - MAX_PRINTED_ROWS:,} more")
    return "\n".join(lines)


def _format_column(column: pl.Series) -> list[str]:
    """Return the header and the cells at one width. Numbers are aligned to the right."""
    texts = [column.name, *(_format_cell(cell, column) for cell in column)]
    width = max(map(len, texts))
    align = str.rjust if column.dtype.is_numeric() else str.ljust
    return [align(text, width) for text in texts]


def _format_cell(cell: Any, column: pl.Series) -> str:
    if cell is None:
        return ""
    if not column.dtype.is_numeric():
        return str(cell)
    if column.name in MONEY_COLUMNS:
        return f"{cell:,.2f}"
    return f"{cell:,.3f}".rstrip("0").rstrip(".")
