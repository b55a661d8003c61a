"""Merge the replays of the partitions into one replay of the chain."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from shelfcast.execution.partition_index import PartitionIndex
from shelfcast.inventory.simulation.replay import PolicyReplay, PolicyRun, ReplayLedger


def merge_replays(replays: Sequence[PolicyReplay], partition_index: PartitionIndex) -> PolicyReplay:
    """Return the chain's replay from `replays`, one for each partition of `partition_index`."""

    def merge_series(arrays: Iterable[Any]) -> Any:
        return partition_index.merge_arrays(list(arrays), axis=-1)

    def merge_policy_runs(runs: Sequence[PolicyRun]) -> PolicyRun:
        return replace(
            runs[0],
            series_totals=merge_series(run.series_totals for run in runs),
            daily_totals=np.sum([run.daily_totals for run in runs], 0),
        )

    arrays_by_ledger_field = zip(*(replay.ledger for replay in replays), strict=True)
    runs_by_policy = zip(*(replay.policy_runs for replay in replays), strict=True)
    return replace(
        replays[0],
        sales=merge_series(replay.sales for replay in replays),
        demand=merge_series(replay.demand for replay in replays),
        is_estimated=merge_series(replay.is_estimated for replay in replays),
        is_scored=merge_series(replay.is_scored for replay in replays),
        has_delivery_records=merge_series(replay.has_delivery_records for replay in replays),
        has_sales_row=merge_series(replay.has_sales_row for replay in replays),
        ledger=ReplayLedger._make(map(merge_series, arrays_by_ledger_field)),
        policy_runs=list(map(merge_policy_runs, runs_by_policy)),
    )
