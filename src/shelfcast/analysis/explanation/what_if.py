"""What-if scenarios: validate changes to the known covariates, and forecast with them applied."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from shelfcast.analysis.explanation.linked_covariates import LinkedCovariate, find_linked_covariates
from shelfcast.analysis.known_covariates import (
    KnownCovariate,
    list_known_covariates,
    replace_future_covariates,
)
from shelfcast.arrays import Bools, Floats, Ints
from shelfcast.config.analysis import CovariateChange
from shelfcast.distributions.demand_distribution import DemandDistribution
from shelfcast.errors import InputError, OptionName
from shelfcast.features.feature_context import FeatureContext
from shelfcast.formatting import format_truncated_list
from shelfcast.models import FittedModel
from shelfcast.panel.panel import Panel
from shelfcast.tables.keys import normalize_header

# The number of scenarios to run if none is requested. Each costs one forecast.
MAX_DEFAULT_SCENARIOS = 3
# A price that is this many times above or below every past price is taken for a typing error.
MAX_PRICE_CHANGE_FACTOR = 10
# The values that stand for "no category" in a categorical covariate.
BLANK_CATEGORY_VALUES = ("", "none", "no", "off", "false", "0")


@dataclass(frozen=True)
class ScenarioPredictor:
    """The forecast of `series` from today by one fitted `model`, repeatable on a changed panel."""

    model: FittedModel
    feature_context: FeatureContext
    series: Ints
    horizon: int

    def predict_demand(self, panel: Panel | None = None) -> DemandDistribution:
        """Return the [series, horizon] forecast, on `panel` if it is set."""
        context = self.feature_context
        if panel is not None:
            context = FeatureContext(panel, context.groupings, context.global_aggregates)
        origins = np.full(len(self.series), context.panel.today_index)
        return self.model.predict(context, self.series, origins, self.horizon)

    def get_future_values(self, values: Floats) -> Floats:
        """Return the [series, horizon] forecast cells of `values` [period, panel series or 1]."""
        panel = self.feature_context.panel
        future_values = values[panel.today_index : panel.today_index + self.horizon]
        return np.broadcast_to(future_values, (self.horizon, panel.series_count))[:, self.series].T


@dataclass(frozen=True)
class WhatIfScenario:
    """The forecast with `changes` applied."""

    changes: tuple[CovariateChange, ...]
    mean: Floats  # [series, horizon]
    is_changed: Bools  # [series, horizon]: a requested value differs from the planned one
    is_extrapolated: bool  # most changed values are outside the range of the past values
    # The covariates that were changed too, because they accompany a requested promotion.
    linked_covariates: list[LinkedCovariate]
    # The promotions that accompanied a changed numeric covariate in the past, but stay as planned.
    unchanged_promotions: list[CovariateChange]

    @property
    def name(self) -> str:
        """The scenario's changes as text, joined by "and"."""
        return _format_changes(self.changes)


def resolve_what_if_changes(
    requested_scenarios: Iterable[Sequence[CovariateChange]], panel: Panel
) -> list[tuple[CovariateChange, ...]]:
    """Return `requested_scenarios`, validated and spelled as the covariates of `panel` are.

    If none is requested, return the defaults: a 10% price reduction, and each promotion enabled.
    """
    covariates = list_known_covariates(panel)
    scenarios = [
        tuple(_normalize_change(change, covariates) for change in changes)
        for changes in requested_scenarios
    ]
    covariate_by_label = {covariate.label: covariate for covariate in covariates}
    for changes in scenarios:
        if len({change.column for change in changes}) < len(changes):
            raise InputError(
                "invalid_option",
                t"{OptionName('what_if', _format_changes(changes))} changes one column twice.",
                option="what_if",
                hint=t"To compare two values, give each as a separate {OptionName('what_if')}.",
            )
        for change in changes:
            _validate_change(change, covariate_by_label[change.column])
    if scenarios:
        return scenarios
    default_changes = []
    if "price" in panel.known_covariates:
        default_changes.append(CovariateChange("price", "-10%"))
    for covariate, flag_name in _iter_promotion_flags(covariates):
        default_changes.append(_build_enabling_change(covariate, flag_name))
    return [(change,) for change in default_changes[:MAX_DEFAULT_SCENARIOS]]


def predict_scenario(
    predictor: ScenarioPredictor, changes: tuple[CovariateChange, ...]
) -> WhatIfScenario:
    """Return the forecast of `predictor` with `changes`, which `resolve_what_if_changes` gave.

    A model divides the lift of a promotion among all covariates that accompanied it in the past.
    Changing a promotion therefore changes those covariates too, unless `changes` sets them.
    """
    context = predictor.feature_context
    covariate_by_label = {
        covariate.label: covariate for covariate in list_known_covariates(context.panel)
    }
    changed_covariates = [covariate_by_label.pop(change.column) for change in changes]
    other_covariates = list(covariate_by_label.values())
    future_values: dict[str, Floats] = {}
    for change, covariate in zip(changes, changed_covariates, strict=True):
        future_values |= _compute_changed_values(change, covariate)
    links = _apply_linked_changes(future_values, changed_covariates, other_covariates, context)

    is_on_sale = context.activity.is_on_sale_in_hindsight
    numeric_covariates = [covariate for covariate in changed_covariates if not covariate.is_binary]
    unchanged_promotions = [
        _build_enabling_change(covariate, flag_name)
        for covariate, flag_name in _iter_promotion_flags(other_covariates)
        if flag_name not in future_values
        and numeric_covariates
        and find_linked_covariates(covariate, flag_name, numeric_covariates, is_on_sale)
    ]
    changed_panel = replace_future_covariates(context.panel, future_values)
    is_changed, is_extrapolated = _compare_with_plan(predictor, changed_panel, changed_covariates)
    mean = predictor.predict_demand(changed_panel).mean
    return WhatIfScenario(changes, mean, is_changed, is_extrapolated, links, unchanged_promotions)


def _format_changes(changes: Iterable[CovariateChange]) -> str:
    return " and ".join(map(str, changes))


def _iter_promotion_flags(
    covariates: Iterable[KnownCovariate],
) -> Iterator[tuple[KnownCovariate, str]]:
    """Yield the covariate and name of each indicator that is off at baseline, but not always."""
    for covariate in covariates:
        if not covariate.is_binary:
            continue
        for name in covariate.category_flag_names.values() or covariate.arrays:
            if not covariate.baseline_values[name].any() and covariate.arrays[name].any():
                yield covariate, name


def _build_enabling_change(covariate: KnownCovariate, flag_name: str) -> CovariateChange:
    if covariate.is_categorical:
        return CovariateChange(covariate.label, flag_name.removeprefix(f"{covariate.label}: "))
    return CovariateChange(covariate.label, "1")


def _normalize_change(change: CovariateChange, covariates: list[KnownCovariate]) -> CovariateChange:
    """Return `change` with its column, and its category if any, spelled as in `covariates`."""
    column = normalize_header(change.column)
    for covariate in covariates:
        for category, flag_name in covariate.category_flag_names.items():
            if column == normalize_header(flag_name) and change.number in (0, 1):
                return CovariateChange(covariate.label, category if change.number else "none")
        if column == normalize_header(covariate.label):
            matches = [
                category
                for category in covariate.category_flag_names
                if normalize_header(category) == normalize_header(change.value)
            ]
            if matches and change.value not in matches:
                return CovariateChange(covariate.label, matches[0])
            return CovariateChange(covariate.label, change.value)
    labels = format_truncated_list((covariate.label for covariate in covariates), 20) or "none"
    raise InputError(
        "invalid_option",
        t"{OptionName('what_if')} names {change.column}, but the columns known in advance are: "
        t"{labels}.",
        option="what_if",
        hint=t"Choose one of them, or declare {change.column} with {OptionName('known')}.",
    )


def _validate_change(change: CovariateChange, covariate: KnownCovariate) -> None:
    """Raise `InputError` if `covariate` cannot take the value of `change`."""
    label, number = covariate.label, change.number
    if covariate.is_categorical:
        categories = covariate.category_flag_names
        if change.value in categories or change.value.lower() in BLANK_CATEGORY_VALUES:
            return
        cause = f"the model knows {label} as {format_truncated_list(categories, 12)}"
        hint = "Choose one of these categories, or none."
    elif covariate.is_binary:
        if number is not None and (number == 0 if change.is_relative else 0 <= number <= 1):
            return
        cause = f"{label} is a binary indicator"
        hint = "Set it to 0 or 1."
    else:
        problem = _describe_invalid_number(change, covariate)
        if problem is None:
            return
        cause = f"{label} {problem}"
        hint = f"Give its new value, or a signed percentage, as in {label}=-10%."
    raise InputError(
        "invalid_option",
        t"{OptionName('what_if')} has {change}, but {cause}.",
        option="what_if",
        hint=hint,
    )


def _describe_invalid_number(change: CovariateChange, covariate: KnownCovariate) -> str | None:
    """Return why `change` is implausible for the numeric `covariate`, or None if it is valid."""
    number = change.number
    if number is None:
        return "holds numbers"
    is_price = covariate.label == "price"
    if change.is_relative:
        factor = 1 + number / 100
        is_plausible_for_price = 1 / MAX_PRICE_CHANGE_FACTOR <= factor <= MAX_PRICE_CHANGE_FACTOR
        if factor < 0 or (is_price and not is_plausible_for_price):
            return "cannot change by so much"
        return None
    past_values = covariate.arrays[covariate.label][: covariate.today_index]
    if is_price and (past_values > 0).any():
        min_price, max_price = past_values[past_values > 0].min(), past_values.max()
        if min_price / MAX_PRICE_CHANGE_FACTOR <= number <= max_price * MAX_PRICE_CHANGE_FACTOR:
            return None
        return f"has been between {min_price:g} and {max_price:g}"
    if number < 0 <= past_values.min():
        return "has never been below 0"
    return None


def _compute_changed_values(
    change: CovariateChange, covariate: KnownCovariate
) -> dict[str, Floats]:
    """Return the arrays of `covariate` from today on, with `change` applied."""
    planned = {name: values[covariate.today_index :] for name, values in covariate.arrays.items()}
    if covariate.is_categorical:
        flag_name = _find_category_flag(covariate, change.value)
        active_names = {flag_name, f"any {covariate.label}"} if flag_name else set()
        return {
            name: np.full_like(values, name in active_names) for name, values in planned.items()
        }
    values, number = planned[covariate.label], change.number or 0.0
    if change.is_relative:
        return {covariate.label: values * (1 + number / 100)}
    return {covariate.label: np.full_like(values, number)}


def _find_category_flag(covariate: KnownCovariate, category: str) -> str | None:
    """Return the indicator of `category`, or else of the user's own category for "no promotion"."""
    flag_names = covariate.category_flag_names
    if category in flag_names:
        return flag_names[category]
    blank_names = (
        flag_name
        for candidate, flag_name in flag_names.items()
        if candidate.lower() in BLANK_CATEGORY_VALUES
    )
    return next(blank_names, None)


def _apply_linked_changes(
    future_values: dict[str, Floats],
    changed_covariates: list[KnownCovariate],
    other_covariates: list[KnownCovariate],
    context: FeatureContext,
) -> list[LinkedCovariate]:
    """Add to `future_values` the changes that accompany each changed promotion.

    Return the links to report. Those of a promotion that is only replaced by another are omitted.
    """
    panel, is_on_sale = context.panel, context.activity.is_on_sale_in_hindsight
    covariate_by_array_name = {
        name: covariate for covariate in other_covariates for name in covariate.arrays
    }
    flags = list(_iter_promotion_flags(changed_covariates))
    has_active_promotion = any(future_values[flag_name].any() for _, flag_name in flags)
    reported_links = []
    for covariate, flag_name in flags:
        planned_flags = panel.known_covariates[flag_name][panel.today_index :]
        flag_change = future_values[flag_name] - planned_flags
        if not flag_change.any():
            continue
        for link in find_linked_covariates(covariate, flag_name, other_covariates, is_on_sale):
            planned_values = panel.known_covariates[link.name][panel.today_index :]
            values = future_values.get(link.name, planned_values)
            if link.is_factor:
                future_values[link.name] = values * link.value**flag_change
            else:
                # Where the promotion is removed, the covariate returns to its baseline, unless
                # another link has already changed it.
                baseline = covariate_by_array_name[link.name].baseline_values[link.name]
                values = np.where((flag_change == 0) | (values != planned_values), values, baseline)
                future_values[link.name] = np.where(flag_change > 0, link.value, values)
            if (flag_change > 0).any() or not has_active_promotion:
                reported_links.append(link)
    return reported_links


def _compare_with_plan(
    predictor: ScenarioPredictor, changed_panel: Panel, covariates: list[KnownCovariate]
) -> tuple[Bools, bool]:
    """Return the [series, horizon] mask of changed cells, and whether most are extrapolated."""
    is_changed, is_out_of_range = np.zeros((2, len(predictor.series), predictor.horizon), bool)
    for covariate in covariates:
        for name, planned_values in covariate.arrays.items():
            new_values = predictor.get_future_values(changed_panel.known_covariates[name])
            past_values = planned_values[: covariate.today_index]
            low, high = (
                _compute_price_range(past_values, predictor)
                if name == "price"
                else (past_values.min(), past_values.max())
            )
            is_changed |= predictor.get_future_values(planned_values) != new_values
            is_out_of_range |= (new_values < low) | (new_values > high)
    return is_changed, bool(2 * (is_out_of_range & is_changed).sum() > is_changed.sum())


def _compute_price_range(
    past_prices: Floats, predictor: ScenarioPredictor
) -> tuple[Floats, Floats]:
    """Return each series' lowest and highest past price, [series, 1], with a tolerance of 0.1%.

    The range is per series, because the prices of other items are no evidence for this one.
    """
    shape = (len(past_prices), predictor.feature_context.panel.series_count)
    prices = np.broadcast_to(past_prices, shape)[:, predictor.series]
    return 0.999 * prices.min(0)[:, None], 1.001 * prices.max(0)[:, None]
