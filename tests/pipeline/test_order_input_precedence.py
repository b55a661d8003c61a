"""How `order` resolves replacements, lead times and the files of sent orders."""

import polars as pl
import pytest
from support.factories import get_date, make_products, make_sales

import shelfcast
from shelfcast import InputError

FAST_OPTIONS = {"model": "seasonal-naive", "quiet": True, "threads": 1}
SALES = make_sales([10] * 56)


@pytest.mark.parametrize(
    ("replaces", "message"), [(["b", "a", None], "circle|cycle"), ([None, "a", "a"], "Only one")]
)
def test_invalid_replacements_are_rejected(replaces, message):
    products = make_products(*"abc", replaces=replaces)
    with pytest.raises(InputError, match=message):
        shelfcast.order(make_sales([9] * 30, "a"), products, **FAST_OPTIONS)


def test_item_lead_time_overrides_store_lead_time():
    sales = pl.concat(make_sales([10] * 56, item) for item in "ab")
    products = make_products(*"ab", lead_time=[None, 4])
    orders = shelfcast.order(sales, products, lead_time=2, **FAST_OPTIONS)
    assert orders.filter("firm")["delivery_date"].to_list() == [get_date(2), get_date(4)]


def test_sent_files_resolve_to_latest_firm_order(tmp_path):
    header = "order_date,delivery_date,firm,units\n"
    sent_directory = tmp_path / "sent"
    sent_directory.mkdir()
    (sent_directory / "b.csv").write_text(f"{header}{get_date(-2)},{get_date(0)},true,5\n")
    (sent_directory / "a.csv").write_text(
        f"{header}{get_date(-1)},{get_date(0)},TRUE,7\n{get_date(-1)},{get_date(0)},FALSE,9\n"
    )
    (sent_directory / "no orders.csv").write_text(header)
    orders = shelfcast.order(SALES, make_products(), sent=sent_directory, **FAST_OPTIONS)
    assert orders["incoming"].item() == 7


def test_missing_directory_named_sent_is_accepted(tmp_path):
    assert not shelfcast.check(SALES, sent=tmp_path / "sent", quiet=True).warnings


def test_missing_sent_directory_with_other_name_is_rejected(tmp_path):
    with pytest.raises(InputError, match="snet: No such file"):
        shelfcast.check(SALES, sent=tmp_path / "snet")
