"""Time each step of the Python API.

speed.py runs this script in a directory that holds a generated retailer and its plan.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import polars as pl

import shelfcast

RETAILER_OPTIONS: dict[str, Any] = {"settings": "chain.toml", "quiet": True}


class MovingAverageModel:
    """A user's model that predicts each series' mean of the last 28 days."""

    def fit(self, sales: pl.DataFrame) -> None:
        """Do nothing, since the model has no parameters."""
        pass

    def predict(self, sales: pl.DataFrame, future: pl.DataFrame) -> pl.DataFrame:
        """Return each row of `future` with its series' mean `sales` of the last 28 days."""
        recent_sales = sales.filter(pl.col("date") > pl.max("date") - pl.duration(days=28))
        means = recent_sales.group_by("store", "item").agg(mean=pl.mean("units"))
        future_keys = future.select("store", "item", "date")
        return future_keys.join(means, on=["store", "item"], how="left").fill_null(0)


@contextmanager
def print_duration(label: str) -> Iterator[None]:
    """Print `label` and the wall time of the block, in seconds."""
    start_time = time.perf_counter()
    yield
    print(f"  {label:34}{time.perf_counter() - start_time:8.3f}", flush=True)


def main() -> None:
    """Run each step of the Python API, and print its duration."""
    with print_duration("read, with the imports"):
        data = shelfcast.read(**RETAILER_OPTIONS)
    forecaster = shelfcast.Forecaster()
    with print_duration("Forecaster.fit"):
        forecaster.fit(data)
    with print_duration("predict"):
        forecast = forecaster.predict()
    with print_duration("save"):
        model_path = forecaster.save("steps.model")
    with print_duration("load"):
        loaded_forecaster = shelfcast.Forecaster.load(model_path)
    with print_duration("predict, loaded"):
        loaded_forecaster.predict(sales=data)

    with print_duration("table"):
        forecast_table = forecast.table()
    with print_duration("total, by date"):
        forecast.total("date")
    store = forecast_table["store"][0]
    store_forecast = forecast.select(store=store)
    with print_duration("paths, one store"):
        store_forecast.paths()
    with print_duration("plot, one store"):
        forecast.plot(store=store)
    with print_duration("from_table"):
        external_forecast = shelfcast.Forecast.from_table(forecast_table)

    with print_duration("estimate_stock"):
        stock = shelfcast.estimate_stock(data)
    with print_duration("choose_orders, from that table"):
        shelfcast.choose_orders(external_forecast, stock)
    with print_duration("choose_orders"):
        orders = shelfcast.choose_orders(forecast, stock)
    item = orders.table().filter(pl.col("units") > 0, store=store)["item"][0]
    with print_duration("outcome"):
        orders.outcome(5, store=store, item=item)
    count_table = pl.DataFrame({"store": [store], "item": item, "units": 99})
    shelfcast.record("count", count_table, journal="plan/journal.db", quiet=True)
    with print_duration("one store's orders, after a count"):
        shelfcast.choose_orders(forecast, shelfcast.estimate_stock(data, store)).table()

    with print_duration("order, from that table"):
        shelfcast.order(forecast=external_forecast, **RETAILER_OPTIONS)
    with print_duration("backtest, of a user's model"):
        shelfcast.backtest(model=MovingAverageModel(), windows=1, **RETAILER_OPTIONS)


if __name__ == "__main__":
    main()
