"""Assembly of the panel's sales and deliveries, and its size limits."""

from collections import Counter

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.factories import get_date, make_sales
from support.file_formats import SALES_HEADER, build_panel_and_log
from support.panel_data import SALES

from shelfcast import InputError

SALES_ROWS = st.tuples(
    st.sampled_from("abc"),
    st.sampled_from("xyz"),
    st.integers(-6, -1).map(get_date),
    st.integers(-2, 2),
)


@settings(max_examples=30)
@given(st.lists(SALES_ROWS, min_size=1, max_size=12))
def test_panel_units_are_net_sums_of_rows(rows):
    expected_sums = Counter()
    for store, item, sale_date, units in rows:
        expected_sums[store, item, sale_date] += units
    panel, _ = build_panel_and_log(pl.DataFrame(rows, SALES_HEADER, orient="row"))
    pairs = panel.series.select("store", "item").rows()
    assert pairs == sorted({key[:2] for key in expected_sums})
    for (period, series_index), units in np.ndenumerate(panel.units):
        key = (*pairs[series_index], panel.periods.to_date(period))
        assert np.isnan(units) or units == max(expected_sums.get(key, 0), 0)
        assert panel.has_sales_row[period, series_index] == (key in expected_sums)


def test_panel_excludes_sales_and_series_from_today_on():
    sales = pl.concat([SALES, make_sales([9] * 5, "new", "a")])
    panel, _ = build_panel_and_log(sales, today=get_date(-5))
    assert panel.units.tolist() == [[1, 2, 3, 4]] * 23
    assert panel.periods.to_date(panel.today_index) == get_date(-5)


@pytest.mark.parametrize(
    ("limit", "value"), [("MAX_LOCAL_SERIES", 3), ("MAX_LOCAL_PANEL_CELLS", 100)]
)
def test_panel_above_size_limit_is_rejected(monkeypatch, limit, value):
    monkeypatch.setattr(f"shelfcast.execution.partition_layout.{limit}", value)
    with pytest.raises(InputError, match=r"4 series.*the limit"):
        build_panel_and_log(SALES)


def test_delivered_units_prefer_received_to_sent():
    sales = make_sales([2] * 4, delivered=[None, 5.0, None, 0.0])
    sent = pl.DataFrame(
        {"delivery_date": [get_date(-4), get_date(-3), get_date(0)], "units": [7, 8, 9]}
    )
    panel, _ = build_panel_and_log(sales, sent=sent)
    assert panel.delivered_units[:, 0].tolist() == [7, 5, 0, 0]
