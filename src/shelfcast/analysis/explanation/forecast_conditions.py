"""The conditions in each forecast period, which decide the cause that a contribution is given.

For example, the contribution of a promotion feature is labelled `promo` on a promoted day, and
`around promo` on any other.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shelfcast.analysis.explanation.what_if import ScenarioPredictor
from shelfcast.analysis.known_covariates import (
    KnownCovariate,
    list_known_covariates,
    replace_future_covariates,
)
from shelfcast.arrays import Bools, Floats
from shelfcast.features import availability
from shelfcast.features.feature_context import FeatureContext
from shelfcast.models.availability_rules import build_forecast_index
from shelfcast.models.default.contributions import (
    HOLIDAY_CAUSE_NAME,
    ON_SALE_CONTRIBUTION_NAME,
    FeatureContributions,
    is_event_feature,
)

CLOSED_CAUSE = "closed"
OFF_MENU_CAUSE = "off the menu"
NOT_LAUNCHED_CAUSE = "not yet on sale"
DISCONTINUED_CAUSE = "stopped selling"
UNAVAILABILITY_RISK_CAUSE = "chance of not being on sale"
TIME_WITHOUT_SALE_CAUSE = "time without a sale"
RECURRING_DATE_CAUSE = "this date in past years"
NEAR_HOLIDAY_CAUSE = f"around {HOLIDAY_CAUSE_NAME}"
# A day is near a public holiday from this many days before it to this many days after it.
HOLIDAY_LEAD_DAYS = 3
HOLIDAY_LAG_DAYS = 1


@dataclass(frozen=True)
class ForecastConditions:
    """The conditions of the forecasts of `predictor`.

    A row is one series in one period, ordered by series, then period.
    """

    predictor: ScenarioPredictor
    is_closed: Bools  # [series, horizon]: according to the locations or the calendar table

    @cached_property
    def covariates(self) -> list[KnownCovariate]:
        """The panel's input columns that are known in advance."""
        return list_known_covariates(self.predictor.feature_context.panel)

    @cached_property
    def baseline_context(self) -> FeatureContext:
        """The predictor's context, with every known covariate at its baseline from today on."""
        context = self.predictor.feature_context
        baseline_values: dict[str, Floats] = {}
        for covariate in self.covariates:
            baseline_values |= covariate.baseline_values
        panel = replace_future_covariates(context.panel, baseline_values)
        return FeatureContext(panel, context.groupings, context.global_aggregates)

    @cached_property
    def is_near_holiday(self) -> Bools:
        """[row]: the period has a holiday or, for daily periods, is close to one."""
        if self.predictor.feature_context.panel.periods.unit == "day":
            return self._flag_holiday_rows(range(-HOLIDAY_LAG_DAYS, HOLIDAY_LEAD_DAYS + 1))
        return self._flag_holiday_rows(range(1))

    @cached_property
    def unavailability_masks(self) -> dict[str, Bools]:
        """A [row] mask for each cause of not being on sale. A row has the first that applies."""
        predictor, context = self.predictor, self.predictor.feature_context
        origins = np.full(len(predictor.series), context.panel.today_index)
        rows = build_forecast_index(context, predictor.series, origins, predictor.horizon)
        overlapping_masks = {
            CLOSED_CAUSE: self.is_closed.ravel() | availability.is_certainly_closed(rows),
            OFF_MENU_CAUSE: context.panel.is_unavailable[rows.target_period, rows.series],
            NOT_LAUNCHED_CAUSE: ~rows.get_values_at_origin(context.activity.has_started),
            DISCONTINUED_CAUSE: rows.get_values_at_origin(context.activity.is_dormant),
        }
        masks = {}
        is_unassigned = np.ones(len(rows.series), bool)
        for cause, mask in overlapping_masks.items():
            masks[cause] = mask & is_unassigned
            is_unassigned &= ~mask
        return masks | {UNAVAILABILITY_RISK_CAUSE: is_unassigned}

    def flag_non_baseline_rows(self, covariate: KnownCovariate, offset: int = 0) -> Bools:
        """Return the [row] mask where `covariate` is off its baseline, `offset` periods later."""
        period_count = self.predictor.feature_context.panel.period_count
        periods = (np.arange(period_count) + offset).clip(0, period_count - 1)
        masks = (
            (values != covariate.baseline_values[name])[periods]
            for name, values in covariate.arrays.items()
        )
        return np.logical_or.reduce(
            [self.predictor.get_future_values(mask).ravel() for mask in masks]
        )

    def sum_contributions_by_cause(
        self, contributions: FeatureContributions, mean: Floats
    ) -> dict[str, Floats]:
        """Return the [row] units of `contributions` for each cause.

        Where `mean` [row] is 0 for a known reason, such as a closure, that reason cancels the base
        and every other cause is 0.
        """
        is_unavailable = (mean == 0) & ~self.unavailability_masks[UNAVAILABILITY_RISK_CAUSE]
        units_by_cause: dict[str, Floats] = {}
        features = contributions.feature_causes.items()
        for (feature, feature_cause), units in zip(features, contributions.units, strict=True):
            for cause, mask in self._assign_rows_to_causes(feature, feature_cause).items():
                cause_units = units.astype(float) * (mask & ~is_unavailable)
                units_by_cause[cause] = units_by_cause.get(cause, 0) + cause_units
        for cause, mask in self.unavailability_masks.items():
            cancelled_units = contributions.base_units * (mask & is_unavailable)
            units_by_cause[cause] = units_by_cause.get(cause, 0) - cancelled_units
        return units_by_cause

    @cached_property
    def _active_row_masks(self) -> dict[str, Bools]:
        """A [row] mask for each covariate's label, and for holidays, of where it applies."""
        masks = {
            covariate.label: self.flag_non_baseline_rows(covariate) for covariate in self.covariates
        }
        return masks | {HOLIDAY_CAUSE_NAME: self._flag_holiday_rows(range(1))}

    def _get_cause_label(self, feature_cause: str) -> str:
        for covariate in self.covariates:
            if feature_cause in covariate.arrays:
                return covariate.label
        if feature_cause == availability.AVAILABILITY_CAUSE:
            return TIME_WITHOUT_SALE_CAUSE
        return feature_cause

    def _assign_rows_to_causes(self, feature: str, feature_cause: str) -> dict[str, Bools]:
        """Return a [row] mask for each cause that the contribution of `feature` is split into."""
        if feature == ON_SALE_CONTRIBUTION_NAME:
            return self.unavailability_masks
        label = self._get_cause_label(feature_cause)
        if label not in self._active_row_masks:
            return {label: np.ones(self.is_closed.size, bool)}
        is_active = self._active_row_masks[label]
        known_covariates = self.predictor.feature_context.panel.known_covariates
        if feature_cause == HOLIDAY_CAUSE_NAME and not is_event_feature(
            feature, feature_cause, known_covariates
        ):
            return {
                label: is_active,
                NEAR_HOLIDAY_CAUSE: self.is_near_holiday & ~is_active,
                RECURRING_DATE_CAUSE: ~self.is_near_holiday,
            }
        return {label: is_active, f"around {label}": ~is_active}

    def _flag_holiday_rows(self, offsets: range) -> Bools:
        """Return the [row] mask of periods with a holiday at any of `offsets` periods later.

        A holiday in the user's own covariate counts only within one period.
        """
        panel = self.predictor.feature_context.panel
        periods = panel.today_index + np.arange(self.predictor.horizon)
        has_holiday = np.isin(periods[:, None] + np.array(offsets), list(panel.holidays)).any(1)
        row_mask = np.tile(has_holiday, len(self.predictor.series))
        for covariate in self.covariates:
            if covariate.label != HOLIDAY_CAUSE_NAME:
                continue
            for offset in offsets:
                if abs(offset) <= 1:
                    row_mask |= self.flag_non_baseline_rows(covariate, offset)
        return row_mask
