"""Rows that are dated after a forecast's horizon must not change the forecast."""

import numpy as np
import polars as pl
import pytest
from support.factories import get_date
from support.model_inputs import build_feature_context, fit_before_period, make_identical_items


def test_forecast_ignores_later_covariate_values(rng):
    offer = (np.arange(70) % 5 == 0).astype(float)
    sales = make_identical_items(rng, [20] * 70, 3, offer=offer, kind="a")
    sales = sales.with_columns(area=pl.col("item").cast(float))
    is_late = pl.col("date") >= get_date(-2)
    changed_sales = sales.with_columns(
        pl.col("area") + is_late,
        pl.col("offer") + 2 * is_late,
        kind=pl.when(is_late).then(pl.lit("b")).otherwise("kind"),
    )

    def predict_mean(table):
        model, context = fit_before_period(table, 60, horizon=3, known="offer,kind")
        return model.predict(context, np.arange(3), np.full(3, 63), 3).mean

    np.testing.assert_array_equal(predict_mean(sales), predict_mean(changed_sales))


@pytest.mark.parametrize("new_key", [{"item": "00"}, {"store": "a"}])
@pytest.mark.parametrize("stores", [["n"], ["n", "s"]])
def test_forecast_ignores_later_item_or_store(rng, stores, new_key):
    sales = pl.concat(
        make_identical_items(rng, [20] * 60, store=store, stockout=rng.random(60) < 0.2)
        for store in stores
    )
    new_row = sales.filter(store="n", item="0", date=get_date(-1))
    new_row = new_row.with_columns(pl.lit(value).alias(key) for key, value in new_key.items())

    def predict_mean(table):
        model, context = fit_before_period(table, 50, horizon=3, sample=2000)
        series = np.flatnonzero(context.panel.has_sales_row[0])
        return model.predict(context, series, np.full(len(series), 53), 3).mean

    extended_sales = pl.concat([sales, new_row])
    np.testing.assert_allclose(predict_mean(sales), predict_mean(extended_sales), rtol=1e-4)


def test_item_ids_ignore_later_size_change(rng):
    size = 1.0 + (pl.col("date") >= get_date(-3))
    sales = make_identical_items(rng, [20] * 30, 2).with_columns(size=size)
    assert set(build_feature_context(sales).panel.series["item"]) == {"0", "1"}
