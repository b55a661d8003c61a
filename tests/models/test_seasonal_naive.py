"""The seasonal naive model."""

from support.factories import make_poisson_sales

import shelfcast


def test_seasonal_naive_repeats_last_week(rng):
    sales = make_poisson_sales(rng, [30])
    forecast = shelfcast.forecast(sales, model="seasonal-naive", quiet=True)
    assert forecast["mean"].to_list() == sales["units"].tail(7).to_list() * 2
