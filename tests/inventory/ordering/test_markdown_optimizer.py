"""Orders with markdowns, compared with the exact optimum from value iteration."""

import pytest
from markdown_optimum import MarkdownCase


def test_markdown_policy_is_near_optimum_and_beats_no_markdowns():
    case = MarkdownCase(1.5, 2, 0.5, 3, max_order=7)
    optimal_cost = case.compute_daily_loss()
    policy_cost = case.compute_daily_loss(case.compute_policy_decisions(with_markdowns=True))
    no_markdown_cost = case.compute_daily_loss(case.compute_policy_decisions(with_markdowns=False))
    assert optimal_cost - 1e-4 <= policy_cost <= 1.08 * optimal_cost < no_markdown_cost


def test_required_markdowns_are_near_optimum_for_any_calibrated_discount():
    case = MarkdownCase(1.5, 2, 1, 2, max_order=7, lifo_switch_rate=0, is_markdown_required=True)
    case.base_problem.policy.leftover_cost_discount[:] = 0.1
    assert case.compute_daily_loss(
        case.compute_policy_decisions(with_markdowns=True)
    ) == pytest.approx(case.compute_daily_loss(), abs=0.05)
