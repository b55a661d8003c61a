"""Reading sales from Polars and pandas data frames."""

from datetime import datetime, time
from zoneinfo import ZoneInfo

import pandas as pd
import polars as pl
import pytest
from support.file_formats import SALES_HEADER, read_unit_totals
from support.ingest_harness import SALES_ROWS, index_units_by_key

EXPECTED_TOTALS = index_units_by_key(SALES_ROWS)
# Late-evening timestamps in this time zone fall on the next date in UTC.
TIME_ZONE = "America/Chicago"


@pytest.fixture
def polars_sales():
    return pl.DataFrame(SALES_ROWS, SALES_HEADER, orient="row")


def add_categorical_and_list_columns(frame):
    tags = pl.Series([["a"]] * frame.height)
    return frame.with_columns(pl.col("item").cast(pl.Categorical), tags=tags)


def convert_polars_dates_to_zoned_times(frame):
    timestamps = [datetime.combine(day, time(23), ZoneInfo(TIME_ZONE)) for day in frame["date"]]
    return frame.with_columns(date=pl.Series(timestamps))


def make_evening_timestamps(frame):
    return pd.to_datetime(frame["date"]) + pd.Timedelta(hours=22)


def set_multi_index_and_extension_dtypes(frame):
    return frame.astype({"item": "category", "units": "Int64"}).set_index(["store", "item"])


def set_unnamed_datetime_index(frame):
    index = pd.DatetimeIndex(make_evening_timestamps(frame).to_numpy())
    return frame.drop(columns="date").set_index(index)


def convert_pandas_dates_to_zoned_times(frame):
    return frame.assign(date=make_evening_timestamps(frame).dt.tz_localize(TIME_ZONE))


def pivot_dates_to_columns(frame):
    return frame.pivot(index=["store", "item"], columns="date", values="units")


@pytest.mark.parametrize(
    "transform", [add_categorical_and_list_columns, convert_polars_dates_to_zoned_times]
)
def test_reader_reads_polars_frame_without_modifying_it(polars_sales, transform):
    frame = transform(polars_sales)
    original = frame.clone()
    assert read_unit_totals(frame) == EXPECTED_TOTALS
    assert frame.equals(original)


def test_reader_reads_polars_lazy_frame(polars_sales):
    assert read_unit_totals(polars_sales.lazy()) == EXPECTED_TOTALS


@pytest.mark.parametrize(
    "transform",
    [
        pytest.param(lambda frame: frame, id="default_index"),
        set_multi_index_and_extension_dtypes,
        set_unnamed_datetime_index,
        convert_pandas_dates_to_zoned_times,
        pivot_dates_to_columns,
    ],
)
def test_reader_reads_pandas_frame_without_modifying_it(transform):
    frame = transform(pd.DataFrame(SALES_ROWS, columns=SALES_HEADER))
    original = frame.copy(deep=True)
    assert read_unit_totals(frame) == EXPECTED_TOTALS
    assert frame.equals(original)
