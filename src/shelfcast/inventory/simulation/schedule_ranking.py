"""Ranks, ties, savings and break-even delivery costs of a route's simulated weekly schedules.

A schedule is a bitmask of weekdays. All costs are per week.
"""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import polars as pl

from shelfcast.arrays import Bools, Floats, Ints
from shelfcast.config.parsers import DAILY_WEEKDAY_MASK, WEEKDAY_NAMES

# This many of the cheapest schedules of the screening round are simulated again in the final one.
FINALIST_COUNT = 5
# A schedule ties with the best if it costs at most this many standard errors more.
TIE_STANDARD_ERRORS = 2.0
# The measures are demand, lost units, wasted units, lost margin, and waste and holding cost.
SCHEDULE_COST_MEASURES = slice(3, None)
# An array [measure, week, schedule] for each store of a route.
type ScheduleResults = list[Floats]


@dataclass(frozen=True)
class DeliveryRoute:
    """Stores that must share a delivery schedule."""

    stores: pl.DataFrame  # A row of the problem's calendar table for each store.

    @cached_property
    def current_schedules(self) -> Ints:
        """The current schedule of each store."""
        return (self.stores["deliveries"] & ~self.stores["closed_days"]).to_numpy()

    @cached_property
    def candidate_schedules(self) -> Ints:
        """Every schedule that all stores allow, and the current ones even if they do not."""
        schedules = np.arange(1, DAILY_WEEKDAY_MASK + 1)
        return schedules[self._are_allowed(schedules) | np.isin(schedules, self.current_schedules)]

    @cached_property
    def delivery_counts(self) -> Ints:
        """The number of deliveries per week of each candidate."""
        return np.bitwise_count(self.candidate_schedules).astype(int)

    def select_finalists(self, screening_results: ScheduleResults) -> Ints:
        """Return the indices of the candidates to simulate again, given `screening_results`.

        They are the cheapest overall, the cheapest for each delivery count, and the current ones.
        """
        order = self._sort_candidates(_average_weeks(screening_results))
        best_by_count = order[np.unique(self.delivery_counts[order], return_index=True)[1]]
        current = np.flatnonzero(np.isin(self.candidate_schedules, self.current_schedules))
        return np.unique(np.r_[order[:FINALIST_COUNT], best_by_count, current])

    def build_ranking_table(
        self, screening_results: ScheduleResults, finalists: Ints, final_results: ScheduleResults
    ) -> pl.DataFrame:
        """Return a row for each store and candidate, by store and rank.

        `finalists` get their `final_results`. Any other candidate keeps its difference in
        `screening_results` from the finalists with the same delivery count.
        """
        has_same_count = self.delivery_counts[finalists, None] == self.delivery_counts
        finalist_weights = has_same_count / has_same_count.sum(0)  # [finalist, schedule]
        means, final_means = _average_weeks(screening_results), _average_weeks(final_results)
        means = (means + (final_means - means[..., finalists]) @ finalist_weights).clip(0)
        means[..., finalists] = final_means

        order = self._sort_candidates(means)
        best_index = order[np.isin(order, finalists)][0]
        final_errors = _compute_standard_errors(
            final_results, int(finalists.searchsorted(best_index))
        )
        standard_errors = final_errors @ finalist_weights
        standard_errors[finalists] = final_errors
        total_costs = self._compute_total_costs(means)
        extra_costs = total_costs.sum(0) - total_costs[:, best_index].sum()
        is_allowed = self._are_allowed(self.candidate_schedules)
        is_tie = is_allowed & (extra_costs <= TIE_STANDARD_ERRORS * standard_errors + 1e-9)
        inventory_costs = means[:, SCHEDULE_COST_MEASURES].sum(1).mean(0)
        best_from, best_until = compute_break_even_costs(
            self.delivery_counts, np.where(is_allowed, inventory_costs, np.inf)
        )

        tables = []
        for store_index, store in enumerate(self.stores.iter_rows(named=True)):
            demand, lost, wasted, lost_margin, waste_cost = means[store_index]
            costs = total_costs[store_index]
            is_current = self.candidate_schedules == self.current_schedules[store_index]
            current_cost = costs[is_current].sum() if is_current.any() else np.nan
            columns = {
                "store": store["store"],
                "days": [format_weekday_mask(mask) for mask in self.candidate_schedules.tolist()],
                "deliveries": self.delivery_counts,
                "waste": wasted.round(2),
                "fill_rate": (1 - lost / demand.clip(1e-9)).clip(0).round(4),
                "lost_margin": lost_margin.round(2),
                "waste_cost": waste_cost.round(2),
                "total_cost": costs.round(2),
                "saving": (current_cost - costs).round(2),
                "rank": order.argsort() + 1,
                "tie": is_tie,
                "current": is_current,
                "delivery_cost": (store["delivery_cost"] * self.delivery_counts).round(2),
                "best_from": best_from.round(2),
                "best_until": best_until.round(2),
            }
            table = pl.DataFrame(columns, nan_to_null=True).sort("rank")
            tables.append(table.with_columns(route=pl.lit(store["route"], pl.String)))
        return pl.concat(tables)

    def _are_allowed(self, schedules: Ints) -> Bools:
        store_days = (self.stores["allowed_days"] & ~self.stores["closed_days"]).to_numpy()
        return (schedules & ~np.bitwise_and.reduce(store_days)) == 0

    def _compute_total_costs(self, means: Floats) -> Floats:
        """Return [store, schedule] from `means` [store, measure, schedule], with delivery costs."""
        delivery_costs = np.outer(self.stores["delivery_cost"], self.delivery_counts)
        return means[:, SCHEDULE_COST_MEASURES].sum(1) + delivery_costs

    def _sort_candidates(self, means: Floats) -> Ints:
        """Return the candidates' indices: allowed ones first, then by cost and delivery count."""
        is_disallowed = ~self._are_allowed(self.candidate_schedules)
        route_costs = self._compute_total_costs(means).sum(0).round(6)
        return np.lexsort((self.delivery_counts, route_costs, is_disallowed))


def _average_weeks(results: ScheduleResults) -> Floats:
    """Return the means [store, measure, schedule]."""
    return np.stack([store_results.mean(1) for store_results in results])


def _compute_standard_errors(results: ScheduleResults, best_index: int) -> Floats:
    """Return the standard error of each schedule's cost difference from that at `best_index`."""
    variances = []
    for store_results in results:
        costs = store_results[SCHEDULE_COST_MEASURES].sum(0)
        variances.append(np.var(costs - costs[:, [best_index]], axis=0, ddof=1) / len(costs))
    return np.sqrt(sum(variances))


@cache
def format_weekday_mask(mask: int) -> str:
    """Return the abbreviated weekdays of `mask`, whose lowest bit is Monday.

    >>> format_weekday_mask(0b10101)
    'mon,wed,fri'
    """
    return ",".join(name[:3] for bit, name in enumerate(WEEKDAY_NAMES) if mask >> bit & 1)


def compute_break_even_costs(
    delivery_counts: Ints, inventory_costs: Floats
) -> tuple[Floats, Floats]:
    """Return the lowest and the highest cost per delivery at which each schedule is the best.

    Both arguments are [schedule]. Both bounds are NaN for a schedule that is never the best, and
    the upper one is NaN if it is infinite. Here a second delivery saves 47 and a third 24, so two
    are best at a cost from 24 to 47:

    >>> compute_break_even_costs(np.array([1, 2, 3]), np.array([100.0, 53.0, 29.0]))
    (array([47., 24.,  0.]), array([nan, 47., 24.]))
    """
    # These arrays are [schedule, other schedule].
    extra_deliveries = delivery_counts - delivery_counts[:, None]
    with np.errstate(all="ignore"):
        break_even = (inventory_costs[:, None] - inventory_costs) / extra_deliveries
    lower_bounds = np.where(extra_deliveries > 0, break_even, 0).max(1).clip(0)
    upper_bounds = np.where(extra_deliveries < 0, break_even, np.inf).min(1)
    ranks = np.lexsort((inventory_costs, delivery_counts)).argsort()
    is_dominated = ((extra_deliveries == 0) & (ranks < ranks[:, None])).any(1)
    is_never_best = is_dominated | ~(lower_bounds < upper_bounds) | np.isinf(inventory_costs)
    return (
        np.where(is_never_best, np.nan, lower_bounds),
        np.where(is_never_best | np.isinf(upper_bounds), np.nan, upper_bounds),
    )
