"""Saving a model to a file, and loading it for a forecast."""

import io
import json
import sys
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from support.factories import get_date, make_poisson_sales, make_products, make_sales
from support.file_formats import write_input_file

import shelfcast
from shelfcast import InputError
from shelfcast.config.models import MODEL_NAMES
from shelfcast.models.artifact import MODEL_MANIFEST_NAME, deserialize_model

BASE_OPTIONS = {"horizon": 7, "threads": 1, "quiet": True}
OPTIONS = BASE_OPTIONS | {"known": "promo"}
FIT_DATE = get_date(-14)


def make_promoted_sales(day_count=200):
    """Return three items in two stores, with an interaction of promotion, weekday and item."""
    rng = np.random.default_rng(3)
    is_early_weekday = np.arange(day_count) % 7 < 3
    tables = []
    for store in ("north", "south"):
        for item, level in (("a", 8), ("b", 16), ("c", 24)):
            is_promoted = rng.random(day_count) < 0.3
            uplift = np.where(is_promoted & is_early_weekday & (item != "b"), 3, 1)
            units = rng.poisson(level * uplift)
            tables.append(make_sales(units, item, store, promo=is_promoted.astype(int)))
    return pl.concat(tables)


def load_model(path, **options):
    return deserialize_model(path.read_bytes(), str(path), options.get("threads")).model


def copy_archive(source_path, destination_path, transform_member):
    """Copy a ZIP archive, replacing each member's content by `transform_member(name, content)`."""
    with zipfile.ZipFile(source_path) as source, zipfile.ZipFile(destination_path, "w") as copy:
        for name in source.namelist():
            copy.writestr(name, transform_member(name, source.read(name)))
    return destination_path


@pytest.fixture(scope="module")
def model_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "chain.model"
    return shelfcast.fit(make_promoted_sales(), today=FIT_DATE, out=path, **OPTIONS)


@pytest.fixture(scope="module")
def forecast_from_newer_sales(model_path):
    """The stored model's forecast, after `b` rose from 16 to 40 a day and a new series began."""
    is_raised = (pl.col("date") >= FIT_DATE) & (pl.col("item") == "b")
    sales = make_promoted_sales().with_columns(
        units=pl.when(is_raised).then(40.0).otherwise("units")
    )
    new_series = make_sales(np.random.default_rng(7).poisson(100, 12), "a new one", "east", promo=0)
    sales = pl.concat([sales, new_series], how="vertical_relaxed")
    return shelfcast.forecast(sales, model_file=model_path, **OPTIONS)


@pytest.mark.parametrize(
    "model_name", [*(name for name in MODEL_NAMES if name != "chronos"), "linear+seasonal-naive"]
)
def test_stored_model_matches_newly_fitted_model(tmp_path, model_name):
    sales = make_promoted_sales(100)
    options = OPTIONS | {"sample": 2000, "epochs": 1, "look_back": 7}
    path = shelfcast.fit(sales, model=model_name, out=tmp_path / "model", **options)
    expected = shelfcast.forecast(sales, model=model_name, **options)
    assert_frame_equal(shelfcast.forecast(sales, model_file=path, **options), expected)


def test_model_file_is_reproducible(model_path, tmp_path):
    path = shelfcast.fit(make_promoted_sales(), today=FIT_DATE, out=tmp_path / "model", **OPTIONS)
    assert path.read_bytes() == model_path.read_bytes()


def test_model_file_contains_only_data(model_path):
    with zipfile.ZipFile(model_path) as archive:
        assert {Path(name).suffix for name in archive.namelist()} == {".json", ".npy", ".txt"}


def test_stored_model_needs_neither_bundled_prior_nor_lightgbm(model_path, monkeypatch):
    sales = make_promoted_sales()
    expected = shelfcast.forecast(sales, model_file=model_path, **OPTIONS)
    monkeypatch.setattr("shelfcast.models.default.model.load_bundled_prior", None)
    monkeypatch.setitem(sys.modules, "lightgbm", None)
    assert_frame_equal(shelfcast.forecast(sales, model_file=model_path, **OPTIONS), expected)


def test_loaded_model_takes_thread_count_from_settings(model_path):
    assert load_model(model_path, threads=3).thread_count == 3


def test_stored_model_forecasts_from_newer_sales(forecast_from_newer_sales):
    assert forecast_from_newer_sales["date"].min() == get_date(0)
    assert forecast_from_newer_sales.filter(item="b")["mean"].mean() > 24


def test_stored_model_forecasts_new_series(forecast_from_newer_sales):
    means = forecast_from_newer_sales.filter(store="east")["mean"]
    assert means.mean() == pytest.approx(100, rel=0.4)


@pytest.mark.parametrize(
    ("function_name", "arguments"),
    [
        ("forecast", {"today": get_date(-15)}),
        ("replay", {"products": make_products("a", "b", "c"), "start": get_date(-15)}),
        ("explain", {"as_of": get_date(-16)}),
    ],
)
def test_stored_model_is_rejected_within_its_training_period(model_path, function_name, arguments):
    function = getattr(shelfcast, function_name)
    with pytest.raises(InputError, match=f"fitted on sales up to {get_date(-15)}"):
        function(make_promoted_sales(), model_file=model_path, **arguments, **OPTIONS)


def test_stored_model_is_rejected_in_overlapping_backtest(model_path):
    with pytest.raises(InputError, match=r"model[-_]file"):
        shelfcast.backtest(make_promoted_sales(), windows=3, model_file=model_path, **OPTIONS)


def test_stored_model_is_accepted_from_its_fit_date(model_path):
    sales = make_promoted_sales()
    forecast = shelfcast.forecast(sales, today=FIT_DATE, model_file=model_path, **OPTIONS)
    assert forecast["date"].min() == FIT_DATE


@pytest.mark.parametrize(
    ("options", "expected_pattern"),
    [
        ({"frequency": "week"}, r"with \W+frequency\W+day"),
        ({"by": "store"}, r"without \W+by"),
        ({"model": "linear"}, r"with \W+model\W+lightgbm"),
    ],
)
def test_stored_model_is_rejected_with_different_options(model_path, options, expected_pattern):
    with pytest.raises(InputError, match=expected_pattern):
        shelfcast.forecast(make_promoted_sales(), model_file=model_path, **options, **BASE_OPTIONS)


def test_stored_model_warns_of_missing_covariate_and_longer_horizon(
    model_path, run_command, tmp_path, rng
):
    sales_path = write_input_file(tmp_path / "sales.csv", make_poisson_sales(rng, [9]).write_csv())
    stderr = run_command("forecast", sales_path, "--model-file", model_path, "--out", "-").err
    assert "this run lacks: promo" in stderr
    assert "7 days ahead, not 14" in stderr


def test_load_rejects_newer_format(model_path, tmp_path):
    def set_newer_format(name, content):
        if name != MODEL_MANIFEST_NAME:
            return content
        return json.dumps(json.loads(content) | {"format": 99, "version": "9.0"})

    with pytest.raises(InputError, match=r"saved by shelfcast 9\.0.*Upgrade"):
        load_model(copy_archive(model_path, tmp_path / "model", set_newer_format))


def test_load_rejects_pickled_array(model_path, tmp_path):
    buffer = io.BytesIO()
    np.save(buffer, np.array([{}]), allow_pickle=True)

    def replace_arrays(name, content):
        return buffer.getvalue() if name.endswith(".npy") else content

    with pytest.raises(InputError, match="damaged"):
        load_model(copy_archive(model_path, tmp_path / "model", replace_arrays))


def test_load_rejects_unlisted_class(model_path, tmp_path):
    def replace_tag(_name, content):
        return content.replace(b'"Shape"', b'"shelfcast.run_log.RunLog"')

    with pytest.raises(InputError, match="damaged"):
        load_model(copy_archive(model_path, tmp_path / "model", replace_tag))


@settings(max_examples=40)
@given(st.floats(0, 1, exclude_max=True), st.booleans())
def test_load_rejects_corruption_unless_harmless(model_path, relative_offset, should_truncate):
    content = bytearray(model_path.read_bytes())
    offset = int(relative_offset * len(content))
    content[offset] ^= 0x55
    if should_truncate:
        content = content[:offset]
    path = write_input_file(model_path.with_name("corrupt"), bytes(content))
    try:
        model = load_model(path)
    except InputError as error:
        assert "damaged" in str(error)
    else:
        expected = load_model(model_path).residual_table.quantiles
        assert (model.residual_table.quantiles == expected).all()
