"""The reasons that `order` gives for items that are not on sale."""

import polars as pl
from support.factories import get_date, make_products, make_sales

import shelfcast


def test_reason_names_cause_of_unavailability():
    tuesdays_closed = [0 if day % 7 == 1 else 10 for day in range(84)]
    sales = pl.concat(
        [
            make_sales([10] * 84, "soup", "a"),
            make_sales([10] * 84, "stew", "a"),
            make_sales([10] * 50 + [0] * 34, "pie", "a"),
            make_sales([0] * 84, "tart", "a"),
            make_sales(tuesdays_closed, "soup", "closed on tuesdays"),
            make_sales([10] * 40 + [0] * 44, "soup", "inactive"),
        ]
    )
    menu = pl.DataFrame({"item": "stew", "first_day": get_date(-84), "last_day": get_date(0)})
    products = make_products("soup", "stew", "pie", "tart", shelf_life=1)
    orders = shelfcast.order(sales, products, menu=menu, quiet=True)
    unavailable_lines = orders.filter(pl.col("reason").str.starts_with("Not on sale for Tue: "))
    cause = pl.col("reason").str.extract(": ([^.]*)")
    assert set(unavailable_lines.select("store", "item", cause).rows()) == {
        ("a", "stew", "it is off the menu"),
        ("a", "pie", "it has stopped selling"),
        ("a", "tart", "it has never sold here"),
        ("closed on tuesdays", "soup", "the store is usually closed then"),
        ("inactive", "soup", "the store has sold nothing for so long that it is taken as closed"),
    }


def test_reason_lists_causes_of_all_covered_days():
    orders = shelfcast.order(
        make_sales([10] * 84),
        make_products(),
        menu=pl.DataFrame({"item": "soup", "first_day": get_date(-84), "last_day": get_date(0)}),
        calendar=pl.DataFrame({"date": [get_date(2)], "closed": True}),
        deliveries="tue,thu",
        model="seasonal-naive",
        quiet=True,
    )
    assert "Tue to Wed: it is off the menu, and then the store is closed." in orders["reason"][0]
