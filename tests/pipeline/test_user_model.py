"""A user's model in a backtest and in a replay."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from support.factories import get_date, make_products, make_sales

import shelfcast
from shelfcast import InputError

HAS_OFFER = np.arange(70) % 5 == 0
SALES = pl.concat(
    make_sales(level * (1 + HAS_OFFER), item, offer=HAS_OFFER.astype(int))
    for item, level in {"soup": 10, "stew": 25}.items()
)
OPTIONS = {"known": "offer", "quiet": True, "threads": 1}


class OracleModel:
    """Predicts `SALES` exactly, and asserts that it receives no future sales."""

    def fit(self, sales):
        self.last_training_date = sales["date"].max()

    def predict(self, sales, future):
        last_sales_date = sales["date"].max()
        assert self.last_training_date <= last_sales_date
        assert future["date"].min() == last_sales_date + timedelta(days=1)
        assert "units" not in future.columns
        levels = sales.group_by("item").agg(level=pl.min("units"))
        demand = pl.col("level") * (1 + pl.col("offer"))
        return future.join(levels, on="item").select("item", "date", q10=demand, q90=demand)


class IncompleteModel(OracleModel):
    """Omits one series, and has the name of a built-in model."""

    name = "linear"

    def predict(self, sales, future):
        return super().predict(sales, future).filter(item="soup")


@pytest.fixture(scope="module")
def oracle_model():
    return OracleModel()


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("backtest")


@pytest.fixture(scope="module")
def backtest_result(oracle_model, output_directory):
    return shelfcast.backtest(
        SALES, model=[oracle_model, "linear"], horizon=5, windows=2, out=output_directory, **OPTIONS
    )


def test_backtest_scores_user_model_beside_built_in_models(backtest_result):
    loss_by_model = dict(backtest_result.scores.filter(by="overall").select("model", "wql").rows())
    assert list(loss_by_model) == ["OracleModel", "linear", "seasonal-naive"]
    assert loss_by_model["OracleModel"] == 0
    assert loss_by_model["seasonal-naive"] > 0


@pytest.mark.usefixtures("backtest_result")
def test_backtest_does_not_mutate_user_model(oracle_model):
    assert not vars(oracle_model)


@pytest.mark.usefixtures("backtest_result")
def test_backtest_run_record_is_not_repeatable_without_user_model(output_directory):
    with pytest.raises(InputError, match="must be one of") as raised:
        shelfcast.backtest(SALES, settings=output_directory / "backtest.run.toml")
    assert (raised.value.code, raised.value.option) == ("invalid_option", "model")


def test_backtest_rejects_user_forecast_that_lacks_series():
    with pytest.raises(InputError, match="of linear lacks rows for high street stew"):
        shelfcast.backtest(SALES, model=IncompleteModel(), windows=1, **OPTIONS)


def test_replay_with_perfect_forecast_has_no_waste_or_lost_sales():
    products = make_products("soup", "stew", shelf_life=1)
    start_date = get_date(-9)
    replay = shelfcast.replay(SALES, products, model=OracleModel(), start=start_date, **OPTIONS)
    ledger = replay.ledger.filter(pl.col("date") > start_date)
    assert not ledger.is_empty()
    assert ledger["delivered"].to_list() == ledger["demand"].to_list()
    assert ledger["wasted"].sum() == 0


def test_order_rejects_user_model():
    with pytest.raises(InputError, match="pass its output as `forecast`") as raised:
        shelfcast.order(SALES, make_products(), model=OracleModel())
    assert (raised.value.code, raised.value.option) == ("invalid_option", "model")
