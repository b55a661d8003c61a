"""The inventory on the planning date, as the journal now stands."""

from dataclasses import dataclass
from typing import Generic

import numpy as np

from shelfcast.api.data import Data
from shelfcast.api.selection import build_id_mask
from shelfcast.config.argument_types import Frame, Names
from shelfcast.errors import InputError
from shelfcast.formatting import format_count
from shelfcast.pipeline.diagnostics import build_batch_table
from shelfcast.pipeline.session import InventoryEstimate
from shelfcast.reports.notebook import render_result_html
from shelfcast.runtime.blas import limit_blas_threads


@dataclass(frozen=True, eq=False, repr=False)
class Stock(Generic[Frame]):
    """The inventory on hand in some stores, and in transit to them."""

    data: Data[Frame]
    estimate: InventoryEstimate

    def table(self) -> Frame:
        """Return a row for each batch, with `arrives` (null if on hand), `expires` and `units`."""
        panel_index = self.estimate.prepared.panel_index
        with limit_blas_threads():
            inventory = self.estimate.opening_inventory
        is_requested = self.estimate.is_requested[inventory.batches.series_index]
        batches = inventory.batches.filter_batches(is_requested)
        table = build_batch_table(batches, panel_index)
        table = table.with_columns(inventory.stock_source.gather(batches.series_index))
        convert_frame = self.data.session.context.frame_converter
        return convert_frame(table.sort(*panel_index.key_columns, "expires"))

    def __repr__(self) -> str:
        series_count = self.estimate.is_requested.sum()
        return f"Stock of {format_count(series_count, 'series', 'series')} on {self.data.today}"

    def _repr_html_(self) -> str:
        return render_result_html(repr(self), {"batches": self.table()})


def estimate_stock(data: Data[Frame], stores: Names | None = None) -> Stock[Frame]:
    """Return the inventory of `stores` (default: all) in `data`, with the latest entries."""
    if not isinstance(data, Data):
        raise InputError(
            "invalid_argument",
            "estimate_stock takes what shelfcast.read(sales, products) returned.",
        )
    series = data.session.initial_state.prepared.panel_index.series
    is_requested = np.ones(len(series), bool)
    if stores is not None:
        is_requested = build_id_mask(series, "store", stores, "The data")
    with limit_blas_threads():
        return Stock(data, data.session.estimate_inventory(is_requested))
