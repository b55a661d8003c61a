"""On-demand sampling of look-back windows, each with several target periods after it."""

from dataclasses import dataclass

import numpy as np

from shelfcast.arrays import Bools, Floats, Ints
from shelfcast.config.models import ModelSettings
from shelfcast.distributions.residual_quantiles import add_integer_jitter
from shelfcast.features.feature_context import FeatureContext
from shelfcast.features.feature_index import FeatureIndex
from shelfcast.features.running_sums import gather_cells
from shelfcast.models.training_sample import (
    DORMANT_SAMPLING_FRACTION,
    LEVEL_WEIGHT_OFFSET,
    can_be_on_sale,
    compute_sampling_weights,
    compute_trainable_mask,
)

WINDOW_VALIDATION_FRACTION = 0.15  # The fraction of the sampling weight in the validation periods.
MAX_WINDOW_TARGET_RATIO = 25  # The cap on a training target ÷ its baseline level.


@dataclass(frozen=True)
class WindowExamples:
    """Training rows, with those of one window adjacent. All arrays are [row]."""

    feature_index: FeatureIndex
    units: Floats
    jittered_units: Floats
    is_usable: Bools  # The row is a valid target for the on-sale probability.
    is_on_sale: Bools  # The row is also a valid target for demand.

    @property
    def sample_weight(self) -> Floats:
        """The weights of errors in units ÷ level. As in the metrics, high volumes weigh more."""
        level = self.feature_index.baseline_level
        weight = np.where(self.is_on_sale, np.sqrt(level + LEVEL_WEIGHT_OFFSET), 0)
        return (weight / max(weight.mean(), 1e-9)).astype(np.float32)


class WindowSampler:
    """Samples pairs of series and origin, favoring recent origins and high-volume series.

    `all_periods` is split into `training_periods` and the later `validation_periods`.
    `window_count` is the number of pairs that can be sampled.
    """

    def __init__(self, context: FeatureContext, horizon: int, settings: ModelSettings) -> None:
        self.context = context
        self.horizon = horizon
        self.rng = np.random.default_rng(settings.seed)
        self.is_trainable = compute_trainable_mask(context)

        panel, activity = context.panel, context.activity
        today_index = panel.today_index
        weights = compute_sampling_weights(context, settings)
        weights *= activity.has_started[:-1] | panel.is_on_menu[:today_index]
        is_inactive = activity.is_dormant[:-1] | panel.is_unavailable[:today_index]
        weights[is_inactive] *= DORMANT_SAMPLING_FRACTION
        self.window_count = int(np.count_nonzero(weights))
        self.cumulative_weights = np.r_[0, weights.cumsum(dtype=float)]

        weight_before_period = self.cumulative_weights[:: panel.series_count]
        training_weight = (1 - WINDOW_VALIDATION_FRACTION) * self.cumulative_weights[-1]
        validation_start = weight_before_period.searchsorted(training_weight) - 1
        self.training_periods = range(1, validation_start)
        self.validation_periods = range(max(validation_start, 1), today_index)
        self.all_periods = range(1, today_index)

    def sample_examples(
        self, periods: range, window_count: int, rows_per_window: int, mix_series: bool = False
    ) -> WindowExamples:
        """Return `rows_per_window` rows for each of `window_count` windows.

        Only rows whose target is in `periods` are usable. The rows of a window share its origin
        and, unless `mix_series` is true, its series.
        """
        context, rng = self.context, self.rng
        series_count = context.panel.series_count
        start_origins = np.full(window_count, max(periods.start - self.horizon // 2, 0))
        stop_origins = np.full(window_count, max(periods.stop, 1))
        cells = self._sample_cells(start_origins, stop_origins).repeat(rows_per_window)
        origins = cells // series_count
        if mix_series:
            cells = self._sample_cells(origins, origins + 1)
        series = cells % series_count

        # Stratify the targets over the part of each horizon that overlaps `periods`.
        first_targets = np.maximum(origins, periods.start)
        overlap = (np.minimum(origins + self.horizon, periods.stop) - first_targets).clip(0)
        strata = np.arange(len(cells)) % rows_per_window
        overlap_fractions = (strata + rng.random(len(cells))) / rows_per_window
        target_periods = first_targets + (overlap_fractions * overlap).astype(int)
        target_periods = target_periods.clip(max=context.panel.today_index - 1)

        feature_index = FeatureIndex(context, series, origins, target_periods)
        is_trainable = gather_cells(self.is_trainable, target_periods, series)
        is_usable = (overlap > 0) & is_trainable & can_be_on_sale(feature_index)
        is_on_sale = gather_cells(context.activity.is_on_sale_in_hindsight, target_periods, series)
        units = gather_cells(context.demand.sampled, target_periods, series)
        is_integer = feature_index.get_values_at_origin(context.is_integer)
        return WindowExamples(
            feature_index,
            units=units,
            jittered_units=add_integer_jitter(units, is_integer, rng),
            is_usable=is_usable,
            is_on_sale=is_usable & is_on_sale,
        )

    def _sample_cells(self, start_origins: Ints, stop_origins: Ints) -> Ints:
        """Return one flat [origin, series] index from each half-open range of origins."""
        series_count = self.context.panel.series_count
        start_cells, stop_cells = start_origins * series_count, stop_origins * series_count
        variates = self.rng.uniform(
            self.cumulative_weights[start_cells], self.cumulative_weights[stop_cells]
        )
        cells = self.cumulative_weights.searchsorted(variates, "right") - 1
        return cells.clip(start_cells, stop_cells - 1)
