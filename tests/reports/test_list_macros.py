"""The macros of lists.html, which render the plan's lists."""

from datetime import date

import polars as pl

from shelfcast.reports.rendering import get_jinja_environment

ROW_COUNT = 1500
TEMPLATE_SOURCE = (
    '{% import "lists.html" as lists %}'
    '{% call(row) lists.render_pack_list(table, max_rows=max_rows, extra_column_title="Got") %}'
    '<input name="{{ row.item }}">{% endcall %}'
)


def render_pack_list(max_rows):
    table = pl.DataFrame(
        {
            "kitchen": "k",
            "delivery_date": date(2025, 6, 3),
            "item": list(map(str, range(ROW_COUNT))),
            "name": "<b>",
            "units": 1.5,
            "expires": None,
        }
    )
    template = get_jinja_environment().from_string(TEMPLATE_SOURCE)
    return template.render(table=table, max_rows=max_rows)


def test_pack_list_renders_extra_cell_for_every_row():
    html = render_pack_list(max_rows=None)
    assert html.count("<input") == ROW_COUNT
    assert ">2,250<" in html


def test_pack_list_escapes_item_names():
    assert "<b>" not in render_pack_list(max_rows=None)


def test_pack_list_reports_truncation_to_max_rows():
    html = render_pack_list(max_rows=2)
    assert html.count("<input") == 2
    assert "holds 2 of 1,500" in html
