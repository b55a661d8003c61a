import numpy as np
import pytest

from shelfcast.inventory.induced_sales import MarkdownSales, sample_induced_sales
from shelfcast.inventory.inventory_state import InventoryBatches, InventoryState, MarkdownOffers

SERIES_COUNT = 20_000


def make_column(value):
    """Return a [series] array filled with `value`."""
    return np.full(SERIES_COUNT, value)


@pytest.mark.parametrize(
    ("markdown_units", "fresher_units", "lifo_fraction"), [(3, 0, 0.0), (3, 99, 0.0), (4, 99, 0.6)]
)
def test_sample_induced_sales_matches_simulation(markdown_units, fresher_units, lifo_fraction):
    rng, series_indices, zeros = np.random.default_rng(0), np.arange(SERIES_COUNT), make_column(0)
    inventory = InventoryState(SERIES_COUNT)
    for units, expiry_day in ((markdown_units, 0), (fresher_units, 2)):
        inventory.add_batches(
            InventoryBatches(series_indices, make_column(units), zeros, make_column(expiry_day))
        )
    induced_demand = rng.poisson(1.5, SERIES_COUNT).astype(float)
    offers = MarkdownOffers(make_column(lifo_fraction), induced_demand, zeros)
    flows, _, expected = inventory.simulate_day_with_markdowns(
        0, rng.poisson(2, SERIES_COUNT), offers, rng.random(SERIES_COUNT)
    )
    sold_units = (flows.sold + expected).astype(int)
    sales = MarkdownSales(
        sold_units=sold_units,
        markdown_units=make_column(markdown_units),
        mean_regular_demand=make_column(2.0),
        mean_induced_demand=make_column(1.5),
        lifo_fraction=make_column(lifo_fraction),
        is_stockout=sold_units == markdown_units + fresher_units,
    )
    actual = sample_induced_sales(sales, rng.random(SERIES_COUNT))
    for total in range(1, 7):
        mask = sold_units == total
        assert actual[mask].sum() == pytest.approx(expected[mask].sum(), abs=0.06 * mask.sum())
