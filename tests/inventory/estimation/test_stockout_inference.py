"""The stockouts that are inferred from the deliveries and the sales."""

import numpy as np
from support.factories import get_date, make_products, make_sales
from support.planning_harness import make_table

from shelfcast.pipeline.context import create_context
from shelfcast.pipeline.inputs import load_inputs
from shelfcast.pipeline.panel import build_panel


def infer_stockout_days(sales, deliveries, shelf_life=1, get_test_start=None):
    """Return the stockout days as offsets from today. Both lists of units end yesterday."""
    rows = [(get_date(day), units) for day, units in enumerate(deliveries, -len(deliveries))]
    run = create_context(
        "forecast",
        {
            "sales": make_sales(sales),
            "products": None if shelf_life is None else make_products(shelf_life=shelf_life),
            "sent": make_table("delivery_date units", *rows),
        },
    )
    prepared = build_panel(run, load_inputs(run).inputs, select_test_start=get_test_start)
    panel = prepared.partitioned_panel.collect_panel(np.arange(1))
    return (np.flatnonzero(panel.stockout_fraction[:, 0]) - panel.today_index).tolist()


def test_infer_stockouts_marks_sellout_and_lost_deliveries_but_not_low_demand(rng):
    sales = [*rng.poisson(20, 50).tolist(), 19, 26, 0, 0, 21, 17]
    assert infer_stockout_days(sales, [26] * 6) == [-5, -4, -3]


def test_infer_stockouts_ignores_orders_that_sales_contradict(rng):
    stockout_days = infer_stockout_days(rng.poisson(20, 90), [19] * 30)
    assert not [day for day in stockout_days if day > -26]


def test_infer_stockouts_infers_shelf_life_without_later_sales(rng):
    sales = rng.poisson(20, 60).clip(max=21)
    after_normal_day, after_peak_day = (
        infer_stockout_days(
            [*sales, last_sales],
            [21] * 61,
            shelf_life=None,
            get_test_start=lambda timeline: timeline.today_index - 9,
        )
        for last_sales in (20, 45)
    )
    assert after_normal_day == after_peak_day
    assert len(after_normal_day) > 15
