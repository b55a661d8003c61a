"""Generate panels of diverse synthetic stores, as training data for the prior.

The stores of a panel are independent, and share only the calendar. Log demand is a sum of
components. Each store draws the magnitude of each component, and its items load on it to varying
degrees. The numbers here are the hyperparameters of that generative model. The order of the random
draws determines the data of each seed, so it must not change.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from shelfcast.arrays import Bools, Floats
from shelfcast.panel.holiday_calendar import get_holidays_by_period
from shelfcast.panel.panel import Panel
from shelfcast.panel.periods import Periods, get_day_of_month, get_weekday
from shelfcast.synthetic.demand_components import DemandComponentSampler, smooth_exponentially

SYNTHETIC_HOLIDAY_REGIONS = ("US", "DE", "GB", "CN", "AE", "IN", "BR", "GR", "IL")
# The number of items of each synthetic store is drawn uniformly from these values.
ITEM_COUNT_CHOICES = (1, 2, 3, 5, 8, 12, 20, 35)
MEAN_ITEM_COUNT = 11  # of `ITEM_COUNT_CHOICES`, rounded


class StoreSales(NamedTuple):
    """What a store records, each [day, item]."""

    units: Floats
    has_stockout: Bools
    is_promoted: Bools


@dataclass(frozen=True)
class _StoreGenerator:
    """Draws the demand of one store. Effects are on the log scale, and arrays are [day, item]."""

    sampler: DemandComponentSampler
    item_count: int
    is_stationary: bool  # its demand changes only through rare level shifts
    is_resort: bool  # its demand is dominated by seasons and by large groups
    volatility: float  # a factor on the magnitude of most random components

    @property
    def column_count(self) -> int:
        """The width of a component, which has a column for the store and one for each item."""
        return self.item_count + 1

    def generate_sales(self) -> StoreSales:
        sampler, rng, log_uniform = self.sampler, self.sampler.rng, self.sampler.sample_log_uniform
        log_demand = self._sample_seasonal_effects()
        self._add_autoregressive_effects(log_demand)
        self._add_level_changes(log_demand)
        is_closed = self._add_calendar_effects(log_demand)
        promotion_column_count = self.item_count if rng.random() < 0.6 else 1
        promotions = sampler.sample_episodes(
            promotion_column_count, log_uniform(12, 80), log_uniform(1, 8)
        )
        is_promoted = np.broadcast_to(promotions != 0, log_demand.shape)
        promotion_effects = log_uniform(0.1, 0.8, 0.35) * rng.lognormal(0, 0.4, self.item_count)
        log_demand += np.where(is_promoted, promotion_effects, 0)
        log_demand -= log_demand.mean(0)
        is_on_sale = self._sample_availability(log_demand, is_closed)

        levels = log_uniform(0.4, 150) * rng.lognormal(0, rng.uniform(0, 1.3), self.item_count)
        bulk_factor = max(log_uniform(3, 200, 0.12), 1)
        mean = (levels * bulk_factor).clip(0.05) * np.exp(log_demand.clip(-5, 4))
        demand = np.where(is_on_sale, self._sample_demand(mean), 0)
        inventory: Floats = np.full(1, np.inf)
        if rng.random() < 0.12:
            inventory = np.ceil(smooth_exponentially(demand, 10) * rng.uniform(1, 1.8) + 1)
        unit_weight = log_uniform(0.05, 1, 0.08) or 1  # a few stores sell by weight
        records_stockouts = rng.random() < 0.7
        records_promotions = rng.random() < 0.6
        return StoreSales(
            units=np.minimum(demand, inventory) * unit_weight,
            has_stockout=(demand >= inventory) & records_stockouts,
            is_promoted=is_promoted & records_promotions,
        )

    def _scale_component(
        self, component: Floats, magnitude: float, heterogeneity: float | None = None
    ) -> Floats:
        """Return the item effects of `component` [day, `column_count`], times `magnitude`."""
        if heterogeneity is None:
            heterogeneity = self.sampler.sample_log_uniform(0.15, 1.5)
        return magnitude * self.sampler.sample_item_effects(component, heterogeneity)

    def _sample_seasonal_effects(self) -> Floats:
        """Return the annual and weekly effects, and a resort's daily noise from large groups."""
        sampler, rng, log_uniform = self.sampler, self.sampler.rng, self.sampler.sample_log_uniform
        has_abrupt_seasons = self.is_resort or rng.random() < 0.45
        phase_shift_days = log_uniform(3 if self.is_resort else 0.5, 12)
        annual = sampler.sample_annual_seasonality(
            self.column_count, has_abrupt_seasons, phase_shift_days
        )
        if self.is_resort:
            annual_magnitude = log_uniform(0.4, 1.3)
        else:
            annual_magnitude = log_uniform(0.04, 0.5, 0.8) * self.volatility
        effects = self._scale_component(annual, annual_magnitude)

        group_noise = sampler.sample_ar1_process(self.column_count, log_uniform(0.3, 2), 8)
        group_magnitude = log_uniform(0.15, 0.6, probability=1 if self.is_resort else 0)
        effects += self._scale_component(group_noise, group_magnitude, log_uniform(0.2, 1))

        drift_magnitude = log_uniform(0.05, 0.5, probability=0 if self.is_stationary else 1)
        drift = annual[:, :1] if rng.random() < 0.4 else sampler.sample_ar1_process(1, 80)
        weekly = sampler.sample_weekly_seasonality(self.column_count, drift_magnitude * drift)
        effects += self._scale_component(
            weekly, log_uniform(0.07, 0.6, 0.95), log_uniform(0.1, 0.8)
        )
        return effects

    def _add_autoregressive_effects(self, log_demand: Floats) -> None:
        """Add noise on the time scales of days, weeks and months, and a smooth trend."""
        sampler, log_uniform = self.sampler, self.sampler.sample_log_uniform
        volatility = self.volatility
        daily = sampler.sample_ar1_process(self.column_count, log_uniform(0.5, 4), 5)
        log_demand += self._scale_component(daily, log_uniform(0.02, 0.16) * volatility)
        weekly = sampler.sample_ar1_process(self.column_count, log_uniform(5, 40), 4)
        log_demand += self._scale_component(weekly, log_uniform(0.015, 0.2, 0.85) * volatility)
        monthly = sampler.sample_ar1_process(self.column_count, log_uniform(60, 600), 4)
        log_demand += self._scale_component(
            monthly, log_uniform(0.03, 0.35) * volatility, log_uniform(0.4, 2)
        )
        trend = smooth_exponentially(sampler.sample_ar1_process(self.column_count, 200), 60)
        log_demand += self._scale_component(trend, log_uniform(0.05, 0.5, 0.4) * volatility)

    def _add_level_changes(self, log_demand: Floats) -> None:
        """Add level shifts and episodes, for the store and for each item, and a linear trend."""
        sampler, rng, log_uniform = self.sampler, self.sampler.rng, self.sampler.sample_log_uniform

        def sample_unless_stationary(low: float, high: float, probability: float) -> float:
            return log_uniform(low, high, 0 if self.is_stationary else probability)

        for column_count, probability in ((1, 0.45), (self.item_count, 0.5)):
            interval_days = log_uniform(80, 300) if self.is_stationary else log_uniform(150, 1200)
            shifts = sampler.sample_level_shifts(column_count, interval_days)
            shifts = smooth_exponentially(shifts, sample_unless_stationary(1, 10, 0.35))
            if self.is_stationary:
                log_demand += shifts * log_uniform(0.4, 0.9, probability + 0.3)
            else:
                log_demand += shifts * log_uniform(0.15, 0.9, probability)
            episodes = sampler.sample_episodes(
                column_count, log_uniform(30, 400), log_uniform(1, 14)
            )
            episodes += np.where(episodes != 0, rng.uniform(-0.4, 0.8), 0)
            log_demand += episodes * sample_unless_stationary(0.1, 0.7, probability)
        decline = np.arange(sampler.day_count)[:, None] * sample_unless_stationary(2e-4, 3e-3, 0.25)
        log_demand -= decline * rng.normal(0.4, 1, self.item_count)

    def _add_calendar_effects(self, log_demand: Floats) -> Bools:
        """Add holidays and a lift at the start of each month. Return the [day] mask of closures."""
        sampler, log_uniform = self.sampler, self.sampler.sample_log_uniform
        holiday_effects, is_closed = sampler.sample_holiday_effects(self.column_count)
        log_demand += self._scale_component(
            holiday_effects, log_uniform(0.15, 1.2, 0.8), log_uniform(0.1, 0.8)
        )
        days_of_month = get_day_of_month(sampler.periods.to_dates(np.arange(sampler.day_count)))
        log_demand += log_uniform(0.03, 0.2, 0.2) * np.exp(days_of_month / -7)[:, None]
        return is_closed

    def _sample_availability(self, log_demand: Floats, is_closed: Bools) -> Bools:
        """Return the on-sale mask. Add the effects of launches and short days to `log_demand`."""
        sampler, rng, log_uniform = self.sampler, self.sampler.rng, self.sampler.sample_log_uniform
        day_count, item_count = log_demand.shape
        days = np.arange(day_count)[:, None]
        late_opening_day = rng.integers(day_count - 5)
        opening_day = late_opening_day if rng.random() < 0.2 else 0
        launch_probability = 0.5 * min(day_count / 100, 1)
        launches_late = rng.random(item_count) < log_uniform(0.05, 0.7, launch_probability)
        late_launch_days = rng.integers(opening_day, day_count, item_count)
        launch_days = np.where(launches_late, late_launch_days, opening_day)
        for age_days, probability in (
            (days - launch_days, np.where(launches_late, 0.6, 0)),
            (days - opening_day, 0.25),
        ):
            effects = rng.normal(0.1, 0.3, np.shape(probability))
            effects = np.where(rng.random(np.shape(probability)) < probability, effects, 0)
            log_demand += effects * np.exp(age_days.clip(0) / -log_uniform(3, 40))

        weekdays = get_weekday(sampler.periods.to_dates(days))
        closed_weekdays = (rng.integers(7) + np.arange(rng.choice([0, 0, 0, 1, 1, 2]))) % 7
        is_open = ~np.isin(weekdays, closed_weekdays) & ~is_closed[:, None]
        is_on_sale = (days >= launch_days) & is_open
        if rng.random() < 0.25:
            store_closures = sampler.sample_episodes(1, log_uniform(100, 600), log_uniform(2, 30))
            is_on_sale &= store_closures == 0
        if rng.random() < 0.4:
            pauses = sampler.sample_episodes(item_count, log_uniform(60, 600), log_uniform(3, 60))
            is_on_sale &= pauses == 0
        if rng.random() < 0.2:
            reduction = log_uniform(1, 3)
            is_short_day = weekdays == rng.integers(7)
            is_affected = rng.random(item_count) < rng.random()
            log_demand -= np.where(is_short_day & is_affected, reduction, 0)
        return is_on_sale

    def _sample_demand(self, mean: Floats) -> Floats:
        """Return compound Poisson demand around `mean`, plus occasional bulk orders."""
        rng, log_uniform = self.sampler.rng, self.sampler.sample_log_uniform
        item_count = self.item_count
        noise_scales = log_uniform(0.03, 0.28) * self.volatility * rng.lognormal(0, 0.3, item_count)
        log_noise = noise_scales * rng.standard_t(log_uniform(3, 20), mean.shape)
        mean = mean * np.exp(log_noise.clip(-3, 2))
        extra_units = log_uniform(0.1, 2, 0.55 if self.volatility > 0.3 else 0)
        basket_sizes: Floats = np.exp(rng.normal(0, 0.7, item_count)) * extra_units + 1
        is_lumpy = rng.random(item_count) < log_uniform(0.1, 0.6, 0.15)
        basket_sizes += np.where(is_lumpy, mean.mean(0) * log_uniform(0.3, 4), 0)
        shopper_counts = rng.poisson(mean / basket_sizes)
        extra_mean = rng.gamma(shopper_counts + 1e-9, basket_sizes - 1 + 1e-9)
        units = shopper_counts + rng.poisson(extra_mean)
        if rng.random() < 0.1:
            # Regular customers, as in a canteen, make demand underdispersed.
            units = np.rint(mean + (units - mean) * rng.uniform(0.2, 0.8))
        return units + self._sample_bulk_orders(mean)

    def _sample_bulk_orders(self, mean: Floats) -> Floats:
        """Return the units of rare large orders, a few of which recur daily or weekly."""
        rng, log_uniform = self.sampler.rng, self.sampler.sample_log_uniform
        has_order = rng.random(mean.shape) < log_uniform(0.003, 0.02, 0.4)
        interval_days = rng.choice([1, 7, 7])
        repeat_probabilities = [0.15] if interval_days == 1 else [0.04, 0.5, *[0.85] * 8]
        is_repeated = has_order.copy()
        for probability in repeat_probabilities:
            survives = rng.random(is_repeated[interval_days:].shape) < probability
            is_repeated[interval_days:] = is_repeated[:-interval_days] & survives
            is_repeated[:interval_days] = False
            has_order |= is_repeated
        relative_sizes = rng.lognormal(rng.uniform(0.5, 3.8), log_uniform(0.1, 0.8), mean.shape)
        return np.where(has_order, np.rint(mean * relative_sizes), 0)


def generate_store_sales(sampler: DemandComponentSampler, item_count: int) -> StoreSales:
    """Return the daily sales of one random store with `item_count` items, drawn by `sampler`."""
    is_stationary = sampler.rng.random() < 0.22
    volatility = sampler.sample_log_uniform(0.35, 2.2) * (0.05 if is_stationary else 1)
    is_resort = not is_stationary and sampler.rng.random() < 0.12
    generator = _StoreGenerator(sampler, item_count, is_stationary, is_resort, volatility)
    return generator.generate_sales()


def generate_store_panel(
    rng: np.random.Generator, period_unit: str, day_count: int, series_count: int
) -> Panel:
    """Return about `series_count` series of `day_count` days, summed by `period_unit`."""
    start_date = np.datetime64("2005-01-01") + np.timedelta64(rng.integers(5000), "D")
    holiday_region = str(rng.choice(SYNTHETIC_HOLIDAY_REGIONS))
    sampler = DemandComponentSampler(rng, Periods("day", start_date), day_count, holiday_region)
    item_counts = rng.choice(ITEM_COUNT_CHOICES, max(series_count // MEAN_ITEM_COUNT, 2))
    stores = [generate_store_sales(sampler, int(item_count)) for item_count in item_counts]

    if period_unit == "month":
        start_date = start_date.astype("datetime64[M]").astype("datetime64[D]")
    periods = Periods(period_unit, start_date)
    period_by_day = periods.to_index(sampler.periods.to_dates(np.arange(day_count)))
    # The last period, and the first week or month, may be incomplete and are dropped.
    first_days = np.flatnonzero(np.diff(period_by_day, prepend=-1))
    if period_unit != "day":
        first_days = first_days[1:]
    periods = periods.with_start_index(int(period_by_day[first_days[0]]))
    period_count = len(first_days) - 1

    def sum_by_period(store_arrays: list[Floats] | list[Bools]) -> Floats:
        return np.add.reduceat(np.hstack(store_arrays, dtype=float), first_days)[:-1]

    def average_by_period(store_masks: list[Bools]) -> Floats:
        return (sum_by_period(store_masks) / np.diff(first_days)[:, None]).astype(np.float32)

    units = sum_by_period([store.units for store in stores]).astype(np.float32)
    declared_region = holiday_region if rng.random() < 0.5 else None
    stockout_fraction = None
    if period_unit == "day" and rng.random() < 0.2:
        stockout_fraction = average_by_period([store.has_stockout for store in stores])[:-1]
    known_covariates = {}
    if rng.random() < 0.5:
        known_covariates["offer"] = average_by_period([store.is_promoted for store in stores])
    store_ids = np.arange(len(item_counts)).repeat(item_counts)
    all_false = np.zeros(units.shape, bool)
    return Panel(
        series=pl.DataFrame({"store": store_ids, "item": np.arange(len(store_ids)), "market": 0}),
        key_columns=("store", "item"),
        static_covariates={},
        periods=periods,
        today_index=period_count - 1,
        period_count=period_count,
        units=units[:-1],
        has_sales_row=~all_false[:-1],
        is_unavailable=all_false,
        is_on_menu=all_false,
        is_cold_start=all_false[0],
        analog_series=np.full(len(store_ids), -1),
        analog_scale=np.ones(len(store_ids), np.float32),
        stockout_fraction=stockout_fraction,
        known_covariates=known_covariates,
        holidays=get_holidays_by_period(declared_region, periods, period_count),
        holiday_region=declared_region,
    )
