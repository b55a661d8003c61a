"""Render results as HTML for a notebook."""

from collections.abc import Mapping
from html import escape
from typing import Any

import polars as pl

from shelfcast.ingest.formats.dataframes import is_pandas_frame

MAX_TABLE_ROWS = 14  # The rows of a table that a notebook cell shows.
MAX_LIST_ITEMS = 42  # The items of a list that a notebook cell shows.


def render_result_html(title: str, sections: Mapping[str, Any]) -> str:
    """Return `title` and a collapsible element for each section. The first table is expanded."""
    elements = []
    has_shown_table = False
    for name, value in sections.items():
        if _is_table(value):
            is_expanded, has_shown_table = not has_shown_table, True
        else:
            is_expanded = not isinstance(value, Mapping)
        size = f" ({len(value):,})" if _is_table(value) or isinstance(value, list) else ""
        opening_tag = "<details open>" if is_expanded else "<details>"
        summary = f"<summary>{escape(name)}{size}</summary>"
        elements.append(f"{opening_tag}{summary}{_render_value(value)}</details>")
    return f"<div><b>{escape(title)}</b>{''.join(elements)}</div>"


def _is_table(value: Any) -> bool:
    return isinstance(value, pl.DataFrame) or is_pandas_frame(value)


def _render_value(value: Any) -> str:
    if _is_table(value):
        return _render_table(value.head(MAX_TABLE_ROWS))
    if isinstance(value, Mapping):
        items = [f"{escape(str(key))}: {_render_value(item)}" for key, item in value.items()]
    elif isinstance(value, list):
        items = [_render_value(item) for item in value[:MAX_LIST_ITEMS]]
    else:
        return _render_scalar(value)
    return "<ul>" + "".join(f"<li>{item}</li>" for item in items) + "</ul>"


def _render_table(table: Any) -> str:
    rows = table.itertuples(index=False) if is_pandas_frame(table) else table.rows()
    header_cells = "".join(f"<th>{escape(str(name))}</th>" for name in table.columns)
    row_cells = ["".join(f"<td>{_render_scalar(cell)}</td>" for cell in row) for row in rows]
    body = "".join(f"<tr>{cells}</tr>" for cells in [header_cells, *row_cells])
    return f'<div style="overflow-x:auto"><table style="white-space:nowrap">{body}</table></div>'


def _render_scalar(value: Any) -> str:
    if value is None or str(value) in ("nan", "NaT"):
        return ""
    text = f"{round(value, 4):.10g}" if isinstance(value, float) else str(value)
    return escape(text.removesuffix(" 00:00:00"))
