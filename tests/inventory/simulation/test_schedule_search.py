"""The schedule search, against the exact costs from value iteration."""

from dataclasses import replace

import polars as pl
import pytest
from optimum import DAILY_PERIODS, build_meal_kit_case
from pytest import approx

from shelfcast.config.parsers import DAILY_WEEKDAY_MASK, parse_weekday_mask
from shelfcast.inventory.replenishment_problem import ReplenishmentProblem
from shelfcast.inventory.simulation.schedule_search import ScheduleRanker

# The best schedule of each delivery count and its weekly cost, at a mean of 4 and shelf life of 3.
OPTIMAL_COSTS = {"thu": 99.74, "mon,thu": 52.74, "tue,thu,sat": 28.98, "mon,wed,thu,sat": 21.94}


@pytest.mark.parametrize(
    ("optimal_days", "delivery_cost"),
    [("thu", 55.0), ("mon,thu", 35.0), ("tue,thu,sat", 14.0), ("mon,wed,thu,sat", 4.5)],
)
def test_rank_schedules_finds_optimal_schedule(optimal_days, delivery_cost):
    case = build_meal_kit_case(4, 3)
    calendars = case.calendars.with_columns(
        store=pl.lit("s"),
        route=pl.lit(None, pl.String),
        allowed_days=DAILY_WEEKDAY_MASK,
        delivery_cost=delivery_cost,
    )
    problem = ReplenishmentProblem(case.build_policy(), pl.DataFrame({"store": ["s"]}), calendars)

    ranking = ScheduleRanker(problem, case.weekly_demand, DAILY_PERIODS, 0, None).rank_schedules()

    optimum = ranking.row(by_predicate=pl.col("days") == optimal_days, named=True)
    assert optimum["tie"]
    assert ranking["deliveries"][0] == optimum["deliveries"]
    inventory_cost = optimum["lost_margin"] + optimum["waste_cost"]
    assert inventory_cost == approx(OPTIMAL_COSTS[optimal_days], rel=0.05)
    assert len(ranking) == 127
    assert ranking["tie"].sum() < 12


def test_optimal_costs_match_value_iteration():
    case = replace(
        build_meal_kit_case(4, 3),
        delivery_weekday_mask=parse_weekday_mask("tue,thu,sat"),
        max_order=30,
    )
    assert 7 * case.compute_daily_costs().optimal == approx(OPTIMAL_COSTS["tue,thu,sat"], abs=0.01)
