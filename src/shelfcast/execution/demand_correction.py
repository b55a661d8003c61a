"""Correct each partition's demand for stockouts, markdowns and substitution.

The imputation of censored demand itself is in `shelfcast.features.censored_demand`.
In each function, `partition_inputs` holds the tables of each partition of `partitioned_panel`.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from shelfcast.arrays import Floats
from shelfcast.config.ordering import OrderSettings
from shelfcast.execution.executor import PartitionedCollection
from shelfcast.execution.partitioned_panel import PartitionedPanel
from shelfcast.inventory.estimation.discrepancy_rates import estimate_discrepancy_rates
from shelfcast.inventory.estimation.stockout_inference import (
    build_supply_history,
    infer_panel_stockouts,
    sample_discrepancy_evidence,
)
from shelfcast.inventory.markdown_history import MarkdownResponse, attach_markdown_history
from shelfcast.inventory.primary_demand import estimate_primary_demand
from shelfcast.tables.inputs import Inputs


class StockoutInferenceResult(NamedTuple):
    """A panel with its inferred stockouts marked, and the chain's estimated discrepancy rates."""

    partitioned_panel: PartitionedPanel
    discrepancy_rates: Floats
    stockout_count: int  # The number of cells (series × periods) with an inferred stockout.


def infer_partition_stockouts(
    partitioned_panel: PartitionedPanel,
    partition_inputs: PartitionedCollection[Inputs],
    lifo_fraction: float,
) -> StockoutInferenceResult:
    """Return `partitioned_panel` with the stockouts that its deliveries imply.

    `lifo_fraction` is the fraction of demand that takes the freshest unit. The discrepancy rates
    are estimated once, from a sample of all partitions.
    """
    panels = partitioned_panel.panels
    supply_histories = panels.map(build_supply_history, partition_inputs, lifo_fraction)
    evidence = panels.map_and_collect(
        sample_discrepancy_evidence, supply_histories, partitioned_panel.panel_index.series_count
    )
    discrepancy_rates = estimate_discrepancy_rates(list(filter(None, evidence)))
    panels = panels.map(infer_panel_stockouts, supply_histories, discrepancy_rates)
    stockout_counts = panels.map_and_collect(
        lambda panel: np.count_nonzero(panel.is_stockout_inferred)
    )
    return StockoutInferenceResult(
        replace(partitioned_panel, panels=panels), discrepancy_rates, int(sum(stockout_counts))
    )


def apply_partition_markdowns(
    partitioned_panel: PartitionedPanel,
    partition_inputs: PartitionedCollection[Inputs],
    settings: OrderSettings,
) -> PartitionedPanel:
    """Return `partitioned_panel` with its past markdowns, under the response in `settings`."""
    response = MarkdownResponse.from_settings(settings)
    panels = partitioned_panel.panels.map(attach_markdown_history, partition_inputs, response)
    return replace(partitioned_panel, panels=panels)


def estimate_partition_demand(
    partitioned_panel: PartitionedPanel,
    partition_inputs: PartitionedCollection[Inputs],
    settings: OrderSettings,
) -> PartitionedPanel:
    """Return `partitioned_panel` with its estimated substitution and markdown-induced sales."""
    response = MarkdownResponse.from_settings(settings)
    panels = partitioned_panel.panels.map(
        estimate_primary_demand, partition_inputs, settings.substitution, response
    )
    return replace(partitioned_panel, panels=panels)
