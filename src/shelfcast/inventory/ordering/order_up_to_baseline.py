"""The baseline policy: order up to the last four weeks' weekday average, plus safety stock.

It has all the information that a good spreadsheet would have: the menu, the closures, and the
inventory that will expire unsold (the EWA policy of Broekmeulen and van Donselaar, 2009).
"""

from dataclasses import dataclass

import numpy as np

from shelfcast.arrays import Floats, Ints
from shelfcast.features.feature_context import FeatureContext
from shelfcast.inventory.inventory_state import InventoryState
from shelfcast.inventory.ordering.policy import OrderingPolicy
from shelfcast.inventory.ordering.sample_paths import SamplePaths

# The number of past weeks in the average.
BASELINE_AVERAGE_WEEKS = 4
# With fewer degrees of freedom, the variance is assumed to equal the mean.
MIN_DEGREES_OF_FREEDOM = 3


@dataclass(frozen=True)
class WeekdayAverages:
    """The baseline's forecast from `planning_period` on, in units."""

    planning_period: int
    mean: Floats  # [period, series]
    standard_deviation: Floats  # [series]

    @classmethod
    def from_sales_history(
        cls, context: FeatureContext, sample_paths: SamplePaths
    ) -> WeekdayAverages:
        """Return the averages of the sales in `context` for the periods of `sample_paths`.

        A series that was not recently on sale, such as a new item, uses the mean of `sample_paths`.
        """
        panel = context.panel
        planning_period, cycle_length = sample_paths.planning_period, sample_paths.cycle_length
        periods = np.arange(
            planning_period - BASELINE_AVERAGE_WEEKS * cycle_length, planning_period
        )
        is_observed = context.activity.is_eligible[periods.clip(0)] & (periods >= 0)[:, None]
        sales = np.where(is_observed, np.nan_to_num(panel.units[periods.clip(0)]), 0)
        sales = sales.reshape(BASELINE_AVERAGE_WEEKS, cycle_length, -1)  # [week, weekday, series]
        is_observed = is_observed.reshape(sales.shape)
        week_counts, day_counts = is_observed.sum(0), is_observed.sum((0, 1))
        weekday_mean = np.where(
            week_counts > 0,
            sales.sum(0) / week_counts.clip(1),
            sales.sum((0, 1)) / day_counts.clip(1),
        )
        squared_error = ((sales - weekday_mean) ** 2 * is_observed).sum((0, 1))
        degrees_of_freedom = (week_counts - 1).clip(0).sum(0)

        model_mean = sample_paths.demand.mean[sample_paths.demand_row_index].T
        steps = np.arange(len(model_mean))
        mean = np.where(day_counts > 0, weekday_mean[steps % cycle_length], model_mean)
        variance = np.where(
            degrees_of_freedom >= MIN_DEGREES_OF_FREEDOM,
            squared_error / degrees_of_freedom.clip(1),
            mean.mean(0),
        )
        future_periods = (planning_period + steps).clip(max=panel.period_count - 1)
        mean = np.where(panel.is_unavailable[future_periods], 0, mean)
        return cls(planning_period, mean, np.sqrt(variance))


def place_baseline_orders(
    policy: OrderingPolicy,
    inventory: InventoryState,
    averages: WeekdayAverages,
    safety_factor: float,
) -> None:
    """Add to `inventory` the baseline's orders for the deliveries of `policy` that are due.

    `safety_factor` is the safety stock, in standard deviations of `averages`.
    """
    planning_period, items = averages.planning_period, policy.item_parameters
    for batches, next_delivery_period in policy.iter_due_orders(planning_period):
        series_indices: Ints = batches.series_index
        last_covered_period = np.minimum(next_delivery_period - 1, batches.expiry_period)
        projected_inventory = inventory.copy()
        requirement, covered_demand = np.zeros((2, len(series_indices)))
        period_count = last_covered_period.max() + 1 - planning_period
        for period, demand in enumerate(averages.mean[:period_count], planning_period):
            flows = projected_inventory.simulate_day(period, demand, policy.lifo_fraction)
            is_covered = (batches.arrival_period <= period) & (period <= last_covered_period)
            shortage = np.where(is_covered, (demand - flows.sold)[series_indices], 0)
            surplus = np.where(period == last_covered_period, flows.on_hand[series_indices], 0)
            requirement += shortage - surplus
            covered_demand += np.where(is_covered, demand[series_indices], 0)

        # Demand before the arrival is a risk only if units can be carried over.
        first_risk_period = np.where(
            items.shelf_life[series_indices] > 1, planning_period, batches.arrival_period
        )
        risk_period_count = (last_covered_period + 1 - first_risk_period).clip(0)
        standard_deviation = averages.standard_deviation[series_indices]
        requirement += safety_factor * standard_deviation * np.sqrt(risk_period_count)

        case_size = items.case_size[series_indices]
        requirement = np.minimum(requirement, items.shelf_capacity[series_indices]).clip(0)
        units = np.rint(requirement / case_size) * case_size
        min_units = np.ceil(items.min_order[series_indices] / case_size) * case_size
        units = np.where(units < min_units / 2, 0, np.maximum(units, min_units))
        inventory.add_batches(batches._replace(units=np.where(covered_demand > 0, units, 0)))
