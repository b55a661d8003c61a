"""Order lines for the tests that call the newsvendor kernel directly."""

import numpy as np

from shelfcast.inventory.ordering.perishable_newsvendor import (
    ORDER_DECISION_DTYPE,
    ORDER_LINE_DTYPE,
    DemandPaths,
    optimize_order_lines,
)

UNCONSTRAINED_FIELDS = {
    "case_size": 1,
    "shelf_capacity": np.inf,
    "max_units": np.inf,
    "fixed_units": np.nan,
}


def make_order_lines(line_count, **fields):
    """Return one line for each of `line_count` series, unconstrained except by `fields`."""
    lines = np.zeros(line_count, ORDER_LINE_DTYPE)
    for name, value in (UNCONSTRAINED_FIELDS | fields).items():
        lines[name] = value
    lines["series_index"] = lines["path_row"] = np.arange(line_count)
    return lines


def optimize_lines(lines, inventory, demand, lifo_fraction=0.0):
    """Return the decisions for `lines` in period 0, given `demand` [series, day, scenario]."""
    paths = DemandPaths(np.ascontiguousarray(demand, np.float32), 0, 7)
    decisions = np.zeros(len(lines), ORDER_DECISION_DTYPE)
    optimize_order_lines(lines, inventory.kernel_arrays, paths, lifo_fraction, decisions)
    return decisions
