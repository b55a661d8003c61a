"""Random components of log demand: autoregressive noise, level shifts, seasonality and holidays.

The order of the random draws determines the prior's training data, so it must not change.
"""

from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter

from shelfcast.arrays import Bools, Floats, Ints
from shelfcast.panel.holiday_calendar import get_movable_holidays
from shelfcast.panel.periods import Periods

# Holiday effects are built on a day axis with this much padding at each end, so that a holiday just
# outside the history can affect it.
HOLIDAY_PADDING_DAYS = 40


def smooth_exponentially(values: Floats, time_constant_days: float) -> Floats:
    """Return the exponentially weighted moving average of `values` [day, column] from day 0."""
    decay = np.exp(-1 / max(time_constant_days, 1e-3))
    return lfilter([1 - decay], [1, -decay], values - values[0], axis=0) + values[0]


@dataclass(frozen=True)
class DemandComponentSampler:
    """Draws components of the shape [`day_count`, `column_count`] from `rng`."""

    rng: np.random.Generator
    periods: Periods
    day_count: int
    holiday_region: str

    def sample_log_uniform(self, low: float, high: float, probability: float = 1) -> float:
        """Return a log-uniform value from `low` to `high` with `probability`, and otherwise 0."""
        value = low * (high / low) ** self.rng.random()
        return float(value) if self.rng.random() < probability else 0.0

    def sample_item_effects(self, component: Floats, heterogeneity: float) -> Floats:
        """Return the [day, item] effects of `component` [day, 1 + item].

        Column 0 is the store's effect, on which each item has a random loading. `heterogeneity`
        scales both the spread of the loadings and each item's own column.
        """
        loadings = self.rng.normal(1, heterogeneity / 2, component.shape[1] - 1)
        return component[:, :1] * loadings + heterogeneity * component[:, 1:]

    def sample_ar1_process(
        self, column_count: int, time_constant_days: float, degrees_of_freedom: float = 30
    ) -> Floats:
        """Return AR(1) processes of about unit variance, with Student's t innovations."""
        decay = np.exp(-1 / time_constant_days)
        innovations = self.rng.standard_t(degrees_of_freedom, (self.day_count, column_count))
        innovations *= np.sqrt(1 - decay**2)
        innovations[0] = self.rng.normal(size=column_count)
        return lfilter([1], [1, -decay], innovations, axis=0)

    def sample_episodes(
        self, column_count: int, mean_interval_days: float, median_duration_days: float
    ) -> Floats:
        """Return 0, except during random episodes, each of which has one standard normal value."""
        rng = self.rng
        values = np.zeros((self.day_count, column_count))
        for _ in range(rng.poisson(column_count * self.day_count / mean_interval_days)):
            first_day = rng.integers(self.day_count)
            duration = int(median_duration_days * rng.lognormal(0, 0.6)) + 1
            value = rng.normal()
            values[first_day : first_day + duration, rng.integers(column_count)] = value
        return values

    def sample_level_shifts(self, column_count: int, mean_interval_days: float) -> Floats:
        """Return the sum of standard normal steps on random days, each of which decays slowly."""
        shape = (self.day_count, column_count)
        steps = self.rng.normal(size=shape)
        has_step = self.rng.random(shape) < 1 / mean_interval_days
        return lfilter([1], [1, -0.998], np.where(has_step, steps, 0), axis=0)

    def sample_annual_seasonality(
        self, column_count: int, has_abrupt_seasons: bool, phase_shift_days: float
    ) -> Floats:
        """Return standardized sums of harmonics, with smoothed steps if `has_abrupt_seasons`.

        The amplitude varies from year to year, and so does the timing, by about `phase_shift_days`.
        """
        rng = self.rng
        day_of_year = np.arange(365)[:, None]
        profile = np.zeros((365, column_count))
        for harmonic in range(1, rng.integers(2, 7)):
            angle = 2 * np.pi * (harmonic * day_of_year / 365 + rng.random(column_count))
            wave = np.sin(angle) * rng.normal(size=column_count)
            profile += wave / harmonic ** rng.uniform(0.7, 1.6)
        season_count = rng.integers(1, 7)
        for _ in range(season_count if has_abrupt_seasons else 0):
            half_width_days = self.sample_log_uniform(4, 55)
            transition_days = self.sample_log_uniform(0.3, 6)
            centres = rng.integers(365, size=column_count)
            distances = np.abs((day_of_year - centres + 182) % 365 - 182)
            plateau = 1 + np.tanh((half_width_days - distances) / transition_days)
            profile += rng.normal(size=column_count) * plateau
        profile = (profile - profile.mean(0)) / profile.std(0).clip(0.5)
        shifts = phase_shift_days * smooth_exponentially(self.sample_ar1_process(1, 90), 20)[:, 0]
        shifted_days = (np.arange(self.day_count) * 365 / 365.25 + shifts).round().astype(int)
        log_amplitude = self.sample_log_uniform(0.03, 0.5) * self.sample_ar1_process(1, 120)
        return profile[shifted_days % 365] * np.exp(log_amplitude)

    def sample_weekly_seasonality(self, column_count: int, drift: Floats) -> Floats:
        """Return a weekly pattern with a weekend, plus another scaled by `drift` [day, 1]."""
        rng = self.rng
        profile = rng.normal(size=(7, column_count)) * rng.uniform(0.1, 0.8)
        weekend = rng.integers(7) - np.arange(3)
        profile[weekend] += rng.normal(size=column_count) * rng.random((3, 1)) * 2
        weekdays = np.arange(self.day_count) % 7
        drifting_pattern = rng.normal(size=(7, column_count))[weekdays] * drift
        return (profile - profile.mean(0))[weekdays] + drifting_pattern

    def sample_holiday_effects(self, column_count: int) -> tuple[Floats, Bools]:
        """Return the effects of random holidays, and the [day] mask of closures on them."""
        rng, padding = self.rng, HOLIDAY_PADDING_DAYS
        days_by_holiday = self._sample_holiday_days()
        effects = np.zeros((self.day_count + 2 * padding, column_count))
        is_closed = np.zeros(len(effects), bool)
        yearly_std = self.sample_log_uniform(0.02, 0.4)
        for holiday_days in days_by_holiday:
            lead_days = int(self.sample_log_uniform(1, 12))
            duration_days = int(self.sample_log_uniform(1, 7))
            ramp = np.exp(np.arange(1 - lead_days, 1) / self.sample_log_uniform(1, 12))[:, None]
            eve_effect = rng.normal(0.6, 0.7, column_count)
            holiday_effect = rng.normal(-0.3, 0.9, column_count)
            daily_weights = rng.uniform(0.3, 1, (duration_days, 1))
            profile = np.vstack([ramp * eve_effect, holiday_effect * daily_weights])
            closes_store = rng.random() < 0.25
            is_in_range = (holiday_days > -20) & (holiday_days < self.day_count + 20)
            for day in holiday_days[is_in_range] + padding:
                effects[day - lead_days : day + duration_days] += profile * rng.normal(
                    1, yearly_std
                )
                is_closed[day] |= closes_store
        return effects[padding:-padding], is_closed[padding:-padding]

    def _sample_holiday_days(self) -> list[Ints]:
        """Return the day indices of each of three movable holidays, and of some on fixed dates."""
        rng = self.rng
        first_year = self.periods.to_date(0).year
        last_year = self.periods.to_date(self.day_count - 1).year
        years = range(first_year - 1, last_year + 2)
        movable_holidays = get_movable_holidays(self.holiday_region, years)
        indices = [int(rng.integers(len(movable_holidays))) for _ in range(3)]
        indices[0] = 0  # the region's first movable holiday is always included
        dates = [movable_holidays[index].start_dates for index in indices]
        year_starts = np.array([f"{year}-01-01" for year in years], "datetime64[D]")
        for _ in range(rng.integers(1, 8)):
            dates.append(year_starts + np.timedelta64(rng.integers(365), "D"))
        return [self.periods.to_index(holiday_dates) for holiday_dates in dates]
