"""The findings of `explain`, as sentences for its report and its result."""

import numpy as np

from shelfcast.analysis.explanation.attribution import ForecastExplanation
from shelfcast.analysis.explanation.linked_covariates import LinkedCovariate
from shelfcast.analysis.explanation.what_if import ScenarioPredictor, WhatIfScenario
from shelfcast.analysis.known_covariates import KnownCovariate
from shelfcast.arrays import Floats, Ints
from shelfcast.formatting import format_count
from shelfcast.reports.rendering import format_column_label, format_number, format_short_date

# A cause is reported if its absolute contributions, as a fraction of the total forecast, lie in
# this range. The upper limit is reached only when the forecast is close to zero.
MIN_REPORTED_CAUSE_FRACTION = 0.005
MAX_REPORTED_CAUSE_FRACTION = 100
# The maximum number of causes that the findings name.
MAX_REPORTED_CAUSES = 4
# A relative lift below this would be displayed as 0.0%, and is reported as no change.
MIN_REPORTED_LIFT = 0.0005


def describe_explanation(explanation: ForecastExplanation, target: str) -> list[str]:
    """Return the findings of `explanation`. `target` is "units" or "revenue"."""
    findings = [_describe_total(explanation, target), _describe_causes(explanation)]
    if largest_error := _describe_largest_error(explanation):
        findings.append(largest_error)
    for scenario in explanation.scenarios:
        findings.append(describe_scenario_lift(explanation, scenario))
    return findings


def _describe_total(explanation: ForecastExplanation, target: str) -> str:
    predictor = explanation.predictor
    period_unit = predictor.feature_context.panel.periods.unit
    series_count = len(predictor.series)
    scope = format_count(series_count, "series", "series")
    if series_count != explanation.candidate_count:
        scope = f"a sample of {scope}"
    target_noun = "units" if target == "units" else "in revenue"
    forecast_total = format_number(float(explanation.mean.sum()))
    base_total = format_number(float(explanation.contributions.base_units.sum()))
    return (
        f"The forecast for {scope} is {forecast_total} {target_noun} in "
        f"{format_count(predictor.horizon, period_unit)}. Recent sales alone, on ordinary "
        f"{period_unit}s, would make it {base_total}."
    )


def _describe_causes(explanation: ForecastExplanation) -> str:
    forecast_total = max(float(explanation.mean.sum()), 1e-9)
    cause_texts = []
    for cause, units in explanation.cause_contributions.items():
        fraction = np.abs(units).sum() / forecast_total
        if MIN_REPORTED_CAUSE_FRACTION <= fraction < MAX_REPORTED_CAUSE_FRACTION:
            cause_texts.append(f"{format_column_label(cause)} ({fraction:.0%})")
    if not cause_texts:
        return "No cause moves the forecast by as much as 1%."
    top_causes = ", ".join(cause_texts[:MAX_REPORTED_CAUSES])
    return f"What moves a single forecast most, up or down: {top_causes}."


def find_largest_error_row(explanation: ForecastExplanation) -> int | None:
    """Return the row of `explanation` with the largest absolute error, or None without sales."""
    if explanation.actual_sales is None or np.isnan(explanation.actual_sales).all():
        return None
    return int(np.nanargmax(np.abs(explanation.actual_sales - explanation.mean)))


def _describe_largest_error(explanation: ForecastExplanation) -> str | None:
    if explanation.actual_sales is None or (row := find_largest_error_row(explanation)) is None:
        return None
    keys = explanation.row_keys.row(row, named=True)
    forecast_date = keys.pop("date")
    series_label = "".join(f"{column} {value}, " for column, value in keys.items())
    return (
        f"The worst miss was {series_label}on {format_short_date(forecast_date)}: "
        f"{format_number(float(explanation.mean[row]))} forecast, "
        f"and {format_number(float(explanation.actual_sales[row]))} sold."
    )


def describe_scenario_lift(explanation: ForecastExplanation, scenario: WhatIfScenario) -> str:
    """Return the relative lift of `scenario` over the rows that it changes, with any caveats."""
    is_changed = scenario.is_changed.ravel()
    planned_total = float(explanation.mean.ravel()[is_changed].sum())
    scenario_total = float(scenario.mean.ravel()[is_changed].sum())
    if planned_total <= 0:
        return f"{scenario.name} changes nothing: it is already so, or nothing is on sale."
    lift = scenario_total / planned_total - 1
    if abs(lift) >= MIN_REPORTED_LIFT:
        outcome = f"{'rise' if lift > 0 else 'fall'} by {abs(lift):.1%}"
    else:
        outcome = "stay as it is"
    period_unit = explanation.predictor.feature_context.panel.periods.unit
    text = (
        f"With {scenario.name}, the forecast for the {period_unit}s that this changes "
        f"would {outcome}."
    )
    return " ".join([text, *_list_scenario_caveats(scenario, lift)])


def _list_scenario_caveats(scenario: WhatIfScenario, lift: float) -> list[str]:
    caveats = []
    if linked_covariates := scenario.linked_covariates:
        descriptions = ", ".join(map(_describe_linked_covariate, linked_covariates))
        example_column = linked_covariates[0].name.partition(": ")[0]
        caveats.append(
            f"That counts what came with it in the past: {descriptions}. "
            f'To choose that yourself, ask for "{scenario.name} and {example_column}=..." at once.'
        )
    if scenario.unchanged_promotions:
        promotion = scenario.unchanged_promotions[0]
        caveats.append(
            f"In the past that changed with {promotion}, which stays as planned here, so "
            f'this may be only a part. For both, ask for "{scenario.name} and {promotion}".'
        )
    if _has_positive_price_elasticity(scenario, lift):
        caveats.append("Shoppers rarely answer a price this way, so do not set prices by it.")
    if scenario.is_extrapolated:
        caveats.append("The past has no such value, so this is a guess.")
    return caveats


def _has_positive_price_elasticity(scenario: WhatIfScenario, lift: float) -> bool:
    """Return True if `scenario` only scales the price, and `lift` has the sign of that change."""
    change, *other_changes = scenario.changes
    is_price_change = not other_changes and change.column == "price" and change.is_relative
    return is_price_change and (change.number or 0) * lift > 0


def _describe_linked_covariate(covariate: LinkedCovariate) -> str:
    label = format_column_label(covariate.name)
    if covariate.is_factor:
        direction = "lower" if covariate.value < 1 else "higher"
        return f"{label} {abs(covariate.value - 1):.0%} {direction}"
    return f"{label} at {covariate.value:g}"


def describe_forecast_conditions(explanation: ForecastExplanation, rows: Ints) -> list[str]:
    """Return, for each of `rows`, one text with its known covariates and its holiday."""
    predictor = explanation.predictor
    panel = predictor.feature_context.panel
    text_columns = [
        _describe_covariate(covariate, predictor, rows)
        for covariate in explanation.conditions.covariates
    ]
    text_columns.append(
        [panel.holidays.get(panel.today_index + row % predictor.horizon, "") for row in rows]
    )
    return [", ".join(filter(None, texts)) for texts in zip(*text_columns, strict=True)]


def _describe_covariate(
    covariate: KnownCovariate, predictor: ScenarioPredictor, rows: Ints
) -> list[str]:
    """Return the value of `covariate` in each of `rows`, as text."""
    label = format_column_label(covariate.label)
    values_by_name = {
        name: predictor.get_future_values(array).ravel()[rows]
        for name, array in covariate.arrays.items()
    }
    if covariate.is_categorical:
        return _describe_categories(covariate, values_by_name, len(rows))
    values = values_by_name[covariate.label]
    if covariate.is_binary:
        state_texts = {0: f"no {label}", 1: f"{label} on"}
        return [state_texts.get(value, f"{label} on {value:.0%}") for value in values.tolist()]

    series_count = predictor.feature_context.panel.series_count
    baseline_by_series = np.broadcast_to(covariate.baseline_values[covariate.label], series_count)
    baseline_values = baseline_by_series[predictor.series][rows // predictor.horizon]
    format_spec = ",.2f" if covariate.label == "price" else ",.6g"
    texts = []
    for value, baseline in zip(values, baseline_values, strict=True):
        value_text, baseline_text = format(value, format_spec), format(baseline, format_spec)
        suffix = "" if value_text == baseline_text else f" (usually {baseline_text})"
        texts.append(f"{label} {value_text}{suffix}")
    return texts


def _describe_categories(
    covariate: KnownCovariate, indicators: dict[str, Floats], row_count: int
) -> list[str]:
    """Decode the one-hot `indicators` of a categorical `covariate` into one text per row."""
    label = format_column_label(covariate.label)
    texts = np.full(row_count, f"no {label}", object)
    has_category = indicators.get(f"any {covariate.label}", np.zeros(row_count)) > 0
    texts[has_category] = f"another {label}"
    for category, indicator_name in covariate.category_flag_names.items():
        texts[indicators[indicator_name] > 0] = f"{label} {category}"
    return list(texts)
