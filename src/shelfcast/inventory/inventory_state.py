"""The inventory of many series, as batches with an arrival and an expiry period."""

from copy import deepcopy
from typing import NamedTuple

import numpy as np

from shelfcast.arrays import Bools, Floats, Ints
from shelfcast.inventory.daily_transition import (
    QUANTITY_EPSILON,
    BatchArrays,
    DailyDemand,
    DemandSegments,
    FlowArrays,
    insert_batches,
    simulate_day_kernel,
)

# The batches that each series has room for at first. The arrays grow when more are added.
INITIAL_BATCH_CAPACITY = 4


class DailyFlows(NamedTuple):
    """The movements of one day. Each field is [series], in units."""

    delivered: Floats
    sold: Floats
    wasted: Floats
    on_hand: Floats  # After closing.


class MarkdownDayFlows(NamedTuple):
    """The movements of a day with markdowns. The arrays are [series], in units."""

    flows: DailyFlows  # `flows.sold` excludes `induced_sales`.
    sold_at_markdown: Floats
    induced_sales: Floats


class MarkdownOffers(NamedTuple):
    """One day's markdowns and the response to them.

    Each field is [series], but the last two are empty on a day without markdowns.
    """

    lifo_fraction: Floats  # The fraction of regular demand that takes the freshest unit.
    induced_demand: Floats  # Demand for marked-down units only.
    max_expiry_period: Ints  # Batches that expire by this period are marked down.


class InventoryBatches(NamedTuple):
    """A flat list of batches. Each field is [batch]."""

    series_index: Ints
    units: Floats
    arrival_period: Ints
    expiry_period: Ints  # The last selling period.

    @classmethod
    def create_empty(cls) -> InventoryBatches:
        """Return a list of no batches."""
        return cls(np.zeros(0, int), np.zeros(0), np.zeros(0, int), np.zeros(0, int))

    def filter_batches(self, batch_mask: Bools) -> InventoryBatches:
        """Return the batches for which `batch_mask` is true."""
        return InventoryBatches._make(column[batch_mask] for column in self)


class InventoryState:
    """The mutable inventory of `series_count` series, on hand or in transit.

    `units`, `arrival_period` and `expiry_period` are [series, batch]. The first `batch_counts`
    entries of each row are in use, and are sorted by expiry.
    """

    def __init__(self, series_count: int, batches: InventoryBatches | None = None) -> None:
        shape = series_count, INITIAL_BATCH_CAPACITY
        self.series_count = series_count
        self.units = np.zeros(shape)
        self.arrival_period = np.zeros(shape, int)
        self.expiry_period = np.zeros(shape, int)
        self.batch_counts = np.zeros(series_count, int)
        if batches is not None:
            self.add_batches(batches)

    @property
    def kernel_arrays(self) -> BatchArrays:
        """The state's own arrays, which compiled kernels read and modify."""
        return BatchArrays(self.units, self.arrival_period, self.expiry_period, self.batch_counts)

    @property
    def _batch_mask(self) -> Bools:
        """[series, batch]: the entry is in use."""
        return np.arange(self.units.shape[1]) < self.batch_counts[:, None]

    def compute_sellable_units(self, day: int) -> Floats:
        """Return [series]: the units that have arrived by `day` and have not expired."""
        is_sellable = self._batch_mask & (self.arrival_period <= day) & (self.expiry_period >= day)
        return np.where(is_sellable, self.units, 0.0).sum(1)

    def add_batches(self, batches: InventoryBatches) -> None:
        """Insert those of `batches` that are not empty."""
        batches = batches.filter_batches(batches.units > QUANTITY_EPSILON)
        added_counts = np.bincount(batches.series_index, minlength=self.series_count)
        self._ensure_capacity(int((self.batch_counts + added_counts).max(initial=0)))
        # Fixed dtypes keep the kernel to one compiled signature.
        batches = InventoryBatches(
            batches.series_index.astype(int),
            batches.units.astype(float),
            batches.arrival_period.astype(int),
            batches.expiry_period.astype(int),
        )
        insert_batches(self.kernel_arrays, batches)

    def _ensure_capacity(self, batch_count: int) -> None:
        missing_count = batch_count - self.units.shape[1]
        if missing_count > 0:
            padding = (0, 0), (0, missing_count + 1)
            self.units = np.pad(self.units, padding)
            self.arrival_period = np.pad(self.arrival_period, padding)
            self.expiry_period = np.pad(self.expiry_period, padding)

    def get_batches(self) -> InventoryBatches:
        """Return a copy of all batches, sorted by series and then by expiry."""
        batch_mask = self._batch_mask
        return InventoryBatches(
            batch_mask.nonzero()[0],
            self.units[batch_mask],
            self.arrival_period[batch_mask],
            self.expiry_period[batch_mask],
        )

    def copy(self) -> InventoryState:
        """Return a state that shares no array with this one."""
        return deepcopy(self)

    def simulate_day(
        self,
        day: int,
        demand: Floats,
        lifo_fraction: float = 0,
        uniform_variate: Floats | None = None,
    ) -> DailyFlows:
        """Serve `demand` [series] on `day`, discard the expired units, and return the movements.

        On average `lifo_fraction` of the demand takes the freshest unit. `uniform_variate`
        [series] determines the exact amount; by default it is drawn with `day` as the seed.
        """
        no_markdowns = MarkdownOffers(
            np.full(self.series_count, float(lifo_fraction)), np.zeros(0), np.zeros(0, int)
        )
        return self.simulate_day_with_markdowns(day, demand, no_markdowns, uniform_variate).flows

    def simulate_day_with_markdowns(
        self,
        day: int,
        demand: Floats,
        offers: MarkdownOffers,
        uniform_variate: Floats | None = None,
    ) -> MarkdownDayFlows:
        """Return the movements of `day` as `simulate_day` does, with the markdowns in `offers`."""
        if uniform_variate is None:
            if offers.lifo_fraction.any():
                uniform_variate = np.random.default_rng(day).random(self.series_count)
            else:
                uniform_variate = np.zeros(self.series_count)
        daily_demand = DailyDemand(
            demand.astype(float),
            offers.lifo_fraction,
            uniform_variate,
            offers.induced_demand,
            offers.max_expiry_period,
        )
        flows = FlowArrays(*np.zeros((len(FlowArrays._fields), self.series_count)))
        remaining_units = np.empty((self.units.shape[1], 1))
        segments = DemandSegments(np.empty(1), np.empty(1), np.empty(1))
        simulate_day_kernel(self.kernel_arrays, day, daily_demand, flows, remaining_units, segments)
        return MarkdownDayFlows(
            DailyFlows(flows.delivered, flows.sold, flows.wasted, flows.on_hand),
            flows.sold_at_markdown,
            flows.induced_sales,
        )
