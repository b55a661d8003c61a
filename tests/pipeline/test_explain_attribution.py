"""The contributions, importances, what-if scenarios and report of explain."""

import numpy as np
import polars as pl
import pytest
from pytest import approx
from support.analysis_sales import (
    EXPLAIN_HORIZON,
    EXPLAIN_OPTIONS,
    HTML_ID,
    PROMOTION_LIFT,
    ROW_KEYS,
    make_price_and_promotion_inputs,
    sum_contributions,
)
from support.factories import get_date, make_poisson_sales

import shelfcast

CLOSURE_CALENDAR = pl.DataFrame({"date": [get_date(1)], "closed": [True]})
PAST_FORECAST_OPTIONS = {"known": "promo,price", "horizon": EXPLAIN_HORIZON, **EXPLAIN_OPTIONS}


@pytest.fixture(scope="module")
def inputs():
    return make_price_and_promotion_inputs()


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("explain")


@pytest.fixture(scope="module")
def explanation(inputs, output_directory):
    return shelfcast.explain(**inputs, out=output_directory / "default")


@pytest.fixture(scope="module")
def report_path(explanation, output_directory):
    return output_directory / "default" / "report.html"


def assert_contributions_sum_to_forecast(explanation, forecast):
    totals, forecast = sum_contributions(explanation), forecast.sort(ROW_KEYS)
    assert totals.select(ROW_KEYS).equals(forecast.select(ROW_KEYS))
    expected = forecast["mean"].to_numpy()
    assert totals["contribution"].to_numpy() == approx(expected, rel=1e-4, abs=1e-3)


def test_contributions_sum_to_forecast(inputs, explanation):
    assert_contributions_sum_to_forecast(explanation, shelfcast.forecast(**inputs))


def test_contributions_name_every_cause(explanation):
    causes = set(explanation.contributions["cause"])
    assert {"base", "recent level", "weekday", "promo", "price"} <= causes
    assert "other" not in causes


def test_contributions_recover_promotion_and_weekday_effects(inputs, explanation):
    rows = explanation.contributions.pivot("cause", index=ROW_KEYS)
    rows = rows.join(sum_contributions(explanation), on=ROW_KEYS)
    # Convert the units to logarithms, in which the true effects are additive.
    mean, base = pl.col("contribution"), pl.col("base")
    rows = rows.with_columns(pl.col("promo", "weekday") * (mean / base).log() / (mean - base))
    rows = rows.join(inputs["future"].rename({"promo": "promo_flag"}), on=ROW_KEYS)

    def compute_lift(cause, is_exposed, is_control):
        return np.expm1(
            rows.filter(is_exposed)[cause].mean() - rows.filter(is_control)[cause].mean()
        )

    flag, day, saturday = pl.col("promo_flag"), pl.col("date"), get_date(5)
    assert compute_lift("promo", flag == 1, flag == 0) == approx(PROMOTION_LIFT, rel=0.2)
    assert compute_lift("weekday", day == saturday, day < saturday) == approx(0.5, rel=0.2)


def test_explain_of_stored_model_equals_fresh_fit(inputs, explanation, tmp_path):
    stored = shelfcast.explain(**inputs, model_file=shelfcast.fit(**inputs, out=tmp_path / "model"))
    assert stored.contributions.equals(explanation.contributions)
    assert stored.importance["splits"].equals(explanation.importance["splits"])


def test_default_scenarios_recover_promotion_and_price_effects(inputs, explanation):
    rows = explanation.what_if.join(inputs["future"], on=ROW_KEYS)
    promoted = rows.filter(change="promo=1", promo=0)
    assert promoted["lift"].sum() / promoted["mean"].sum() == approx(PROMOTION_LIFT, rel=0.2)
    discounted = rows.filter(change="price=-10%")
    assert discounted["lift"].sum() / discounted["mean"].sum() == approx(1 / 0.9 - 1, rel=0.2)


def test_what_if_equals_forecast_with_changed_covariates(inputs):
    rows = shelfcast.explain(**inputs, what_if=["Price=4.5", "promo=+0%"]).what_if
    forecast = shelfcast.forecast(**inputs | {"future": inputs["future"].with_columns(price=4.5)})
    changed_mean = rows.filter(change="price=4.5").sort(ROW_KEYS)["changed_mean"]
    assert changed_mean.to_numpy() == approx(forecast.sort(ROW_KEYS)["mean"].to_numpy(), abs=1e-3)
    assert set(rows.filter(change="promo=+0%")["lift"]) == {0}


@pytest.fixture(scope="module")
def inverted_price_inputs(inputs):
    """Inputs in which sales rise with the price."""
    price = 10 - pl.col("price")
    return inputs | {name: inputs[name].with_columns(price=price) for name in ("sales", "future")}


def test_findings_flag_extrapolated_price(inverted_price_inputs):
    findings = shelfcast.explain(**inverted_price_inputs, what_if="price=-10%,price=50").findings
    assert "fall" not in findings[-2]  # the default model is monotone in the price
    assert "this is a guess" in findings[-1]


def test_findings_flag_price_effect_with_wrong_sign(inverted_price_inputs):
    result = shelfcast.explain(**inverted_price_inputs, what_if="price=-10%", model="linear")
    assert "do not set prices by it" in result.findings[-1]


def test_findings_do_not_flag_plausible_scenarios(explanation):
    assert not any("do not set" in text or "guess" in text for text in explanation.findings)


@pytest.fixture(scope="module")
def sales_with_spike(inputs):
    is_spike = (
        (pl.col("date") == get_date(-18))
        & (pl.col("item") == "soup")
        & (pl.col("store") == "south")
    )
    return inputs["sales"].with_columns(units=pl.when(is_spike).then(500).otherwise("units"))


@pytest.fixture(scope="module")
def past_explanation(sales_with_spike, output_directory):
    return shelfcast.explain(
        sales_with_spike,
        as_of=get_date(-21),
        out=output_directory / "past",
        **PAST_FORECAST_OPTIONS,
    )


def test_explain_as_of_matches_forecast_on_that_date(sales_with_spike, past_explanation):
    forecast = shelfcast.forecast(sales_with_spike, today=get_date(-20), **PAST_FORECAST_OPTIONS)
    assert_contributions_sum_to_forecast(past_explanation, forecast)


def test_explain_as_of_matches_backtest(sales_with_spike, past_explanation):
    result = shelfcast.backtest(sales_with_spike, test_from=get_date(-20), **PAST_FORECAST_OPTIONS)
    forecast = result.forecasts.filter(model="lightgbm", cutoff=get_date(-21))
    assert_contributions_sum_to_forecast(past_explanation, forecast)


def test_explain_as_of_report_opens_on_largest_error(
    past_explanation, output_directory, open_report
):
    with open_report(output_directory / "past" / "report.html") as page:
        findings = page.inner_text(".findings")
        assert "The worst miss was store south, item soup, on Thu 15 May" in findings
        assert "It sold 500." in page.inner_text("#forecast-description")


def test_closure_cancels_base_contribution(rng):
    sales = make_poisson_sales(rng, (20,))
    result = shelfcast.explain(sales, calendar=CLOSURE_CALENDAR, horizon=3, **EXPLAIN_OPTIONS)
    rows = result.contributions.filter(date=get_date(1))
    units_by_cause = dict(rows.select("cause", "contribution").rows())
    assert units_by_cause.pop("base") == -units_by_cause.pop("closed") == approx(20, rel=0.15)
    assert set(units_by_cause.values()) == {0}


def test_ablation_distinguishes_closure_from_end_of_menu(rng):
    menu = pl.DataFrame({"item": ["a"], "first_day": get_date(-200), "last_day": get_date(1)})
    options = {"calendar": CLOSURE_CALENDAR, "menu": menu, "horizon": 3, "model": "seasonal-naive"}
    result = shelfcast.explain(make_poisson_sales(rng, (20,)), **options, **EXPLAIN_OPTIONS)
    rows = result.contributions.filter(pl.col("date") > get_date(0), pl.col("contribution") < 0)
    expected = [(get_date(1), "closed"), (get_date(2), "off the menu")]
    assert rows.select("date", "cause").rows() == expected


def assert_contributions_are_subset(contributions, explanation):
    rows = contributions.join(explanation.contributions, on=[*ROW_KEYS, "cause"], how="left")
    assert rows["contribution"].to_numpy() == approx(rows["contribution_right"], abs=1e-4)


def test_row_limit_samples_series_without_changing_contributions(inputs, explanation, capsys):
    sample = shelfcast.explain(**inputs | {"quiet": False}, most_rows=2 * EXPLAIN_HORIZON)
    assert "2 of 6 series" in capsys.readouterr().err
    assert HTML_ID in sample.contributions["item"]
    assert_contributions_are_subset(sample.contributions, explanation)


def test_series_filters_do_not_change_contributions(inputs, explanation):
    rows = shelfcast.explain(**inputs, only_stores="North", only_items="soup").contributions
    assert set(rows.select("store", "item").rows()) == {("north", "soup")}
    assert_contributions_are_subset(rows, explanation)


@pytest.fixture(scope="module")
def naive_explanation(inputs, output_directory):
    return shelfcast.explain(**inputs, model="seasonal-naive", out=output_directory / "naive")


def test_ablation_contributions_sum_to_forecast(inputs, naive_explanation):
    forecast = shelfcast.forecast(**inputs, model="seasonal-naive")
    assert_contributions_sum_to_forecast(naive_explanation, forecast)


def test_permutation_importance_is_zero_for_unused_covariates(naive_explanation):
    importance = dict(naive_explanation.importance.select("cause", "units").rows())
    assert importance["weekday"] > 1
    assert importance["promo"] == importance["price"] == 0


def test_explain_report_shows_permutation_importance(
    naive_explanation, output_directory, open_report
):
    with open_report(output_directory / "naive" / "report.html") as page:
        page.select_option("#measure", "units")
        assert "order of the days" in page.text_content("#importance")


def test_model_agnostic_explanation_detects_promotion_in_blend(inputs):
    result = shelfcast.explain(**inputs, model="lightgbm+seasonal-naive")
    assert result.importance.filter(cause="promo")["error_increase"].item() > 1
    rows = result.contributions.filter(cause="promo").join(inputs["future"], on=ROW_KEYS)
    thresholds = rows["item"].replace_strict({"soup": 0.5, "salad": 1.0, HTML_ID: 3.0})
    assert ((rows["contribution"] > thresholds) == rows["promo"].cast(bool)).all()


@pytest.mark.parametrize(
    ("option", "value", "code", "message"),
    [
        ("what_if", "price=10%", "invalid_option", "price=-10%"),
        ("what_if", "price=-10", "invalid_option", "has been between 4 and 6.*price=-10%"),
        ("what_if", "price=0", "invalid_option", "price=-10%"),
        ("what_if", "price=-100%", "invalid_option", "cannot change by so much"),
        ("what_if", "promo=5", "invalid_option", "0 or 1"),
        ("what_if", "promo=1 and promo=0", "invalid_option", "twice"),
        ("what_if", "rain=1", "invalid_option", "rain, but the columns known in advance are"),
        ("as_of", get_date(30), "date_out_of_range", "`as_of` is 2025-07-02"),
        ("as_of", get_date(-400), "date_out_of_range", "the sales run from"),
        ("only_items", "stew", "unknown_id", "`only_items` names stew"),
    ],
)
def test_explain_rejects_invalid_option(inputs, tmp_path, option, value, code, message):
    with pytest.raises(shelfcast.InputError, match=message) as raised:
        shelfcast.explain(**inputs, **{option: value}, out=tmp_path)
    assert (raised.value.code, raised.value.option) == (code, option)
    assert not list(tmp_path.iterdir())


def test_explain_rejects_what_if_without_value(inputs, tmp_path):
    with pytest.raises(shelfcast.InputError, match="promotion=1"):
        shelfcast.explain(**inputs, what_if="promo", out=tmp_path)
    assert not list(tmp_path.iterdir())


def test_explain_report_decomposes_selected_forecast(explanation, report_path, open_report):
    totals = sum_contributions(explanation)
    mean = totals.filter(store="south", item="salad", date=get_date(5))["contribution"].item()
    with open_report(report_path, width=800) as page:
        assert HTML_ID in page.inner_text("#forecast-description")
        for control, choice in {"key-0": "south", "key-1": "salad", "day": "5"}.items():
            page.select_option(f"#{control}", choice)
        *steps, total = page.evaluate("getElement('waterfall').data[0].x")
        assert (sum(steps), total) == approx((mean, mean), abs=0.06)
        assert f"forecast {mean:.0f}" in page.text_content("#force")
        assert page.evaluate("getElement('stack').data[0].y.length") == 3 * EXPLAIN_HORIZON
        page.select_option("#series-scope", "all")
        page.select_option("#order", "mean")
        assert page.evaluate("getElement('stack').data[0].y.length") == 6 * EXPLAIN_HORIZON
        page.locator("#stack").scroll_into_view_if_needed()
        page.locator("#stack .trace.bars .point").first.click(force=True)
        assert HTML_ID in page.inner_text("#forecast-description")


def test_explain_report_shows_scenarios_and_feature_charts(report_path, open_report):
    with open_report(report_path, width=800) as page:
        assert "not the result of an experiment" in page.inner_text("header")
        page.select_option("#scenario", label="promo=1")
        page.select_option("#lift-key", "store")
        assert page.locator("#lifts tbody tr").count() == 2
        page.select_option("#scale", "units")
        page.select_option("#feature", index=2)
        assert page.locator("#dependence .point").count() == 6 * EXPLAIN_HORIZON
        assert page.locator("#swarm .trace").count() == 14
        assert page.evaluate("document.documentElement.scrollWidth") <= 800
