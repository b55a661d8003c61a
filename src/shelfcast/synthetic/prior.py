"""Train the default model's prior network on synthetic stores. This needs PyTorch.

Run it as `python -m shelfcast.generated.prior`. The seed determines the stores and the training,
but the last digits of the weights depend on the processor.
"""

import argparse
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from shelfcast.arrays import Floats
from shelfcast.config.models import FEATURE_FAMILIES
from shelfcast.distributions.residual_quantiles import add_integer_jitter
from shelfcast.features.availability import is_certainly_closed
from shelfcast.features.feature_context import FeatureContext
from shelfcast.features.feature_index import FeatureIndex
from shelfcast.features.moving_averages import compute_baseline_scale
from shelfcast.features.prior_features import (
    PRIOR_CAUSES,
    compute_baseline_log_factors,
    generate_prior_features,
)
from shelfcast.features.running_sums import gather_cells
from shelfcast.models.default.prior import (
    MAX_PRIOR_LOG_CORRECTION,
    PRIOR_WEIGHTS_PATH,
    PriorNetwork,
    build_prior_inputs,
)
from shelfcast.models.distribution_builder import MEAN_ABSOLUTE_JITTER
from shelfcast.models.training_sample import compute_trainable_mask
from shelfcast.panel.panel import Panel
from shelfcast.synthetic.store_panels import generate_store_panel


class PanelSpecification(NamedTuple):
    """One type of training panel, and the probability of drawing it."""

    period_unit: str
    min_days: int
    max_days: int  # exclusive
    horizon: int  # in periods
    probability: float


PANEL_SPECIFICATIONS = (
    PanelSpecification("day", 10, 24, 14, 0.10),
    PanelSpecification("day", 24, 70, 21, 0.10),
    PanelSpecification("day", 70, 360, 21, 0.28),
    PanelSpecification("day", 420, 900, 21, 0.24),
    PanelSpecification("day", 900, 1900, 21, 0.14),
    PanelSpecification("day", 400, 1900, 120, 0.04),
    PanelSpecification("week", 200, 1900, 20, 0.07),
    PanelSpecification("month", 500, 2400, 12, 0.03),
)
# A panel has about this many series, or up to three times as many if its history is short.
SERIES_PER_PANEL = 220
MAX_ROWS_PER_PANEL = 14_000
PRIOR_HIDDEN_WIDTHS = (128, 64)
PRIOR_BATCH_SIZE = 2048
PRIOR_LEARNING_RATE = 0.006
# The loss clips an error at this multiple of the predicted scale.
MAX_ERROR_TO_SCALE_RATIO = 5.0
# The weight of the scale's loss relative to the mean's.
SCALE_LOSS_WEIGHT = 0.35
# The network's coefficient outputs are multiplied by this, because many of them are summed.
COEFFICIENT_OUTPUT_SCALE = 0.2


class PriorExamples(NamedTuple):
    """Training rows of the prior.

    The columns of `targets` are the mean before the prior's correction, the units, the jittered
    units and the mean absolute jitter.
    """

    inputs: Floats  # [row, prior feature], in half precision
    targets: Floats  # [row, 4]


def get_prior_feature_causes() -> dict[str, str | None]:
    """Return the cause of each prior feature by name, with those that have a cause first."""
    context = FeatureContext(generate_store_panel(np.random.default_rng(0), "day", 400, 30))
    zero_index = np.zeros(1, int)
    rows = FeatureIndex(context, zero_index, zero_index, zero_index)
    causes = {
        feature.name: feature.cause for feature in generate_prior_features(rows, FEATURE_FAMILIES)
    }
    return {name: causes[name] for name in sorted(causes, key=lambda name: causes[name] is None)}


def generate_prior_examples(
    seed: int, panel_count: int, feature_names: list[str]
) -> Iterator[PriorExamples]:
    """Yield examples with the inputs `feature_names` from `panel_count` panels drawn by `seed`."""
    probabilities = [probability for *_, probability in PANEL_SPECIFICATIONS]
    for panel_number in range(panel_count):
        rng = np.random.default_rng([seed, panel_number])
        specification_index = rng.choice(len(PANEL_SPECIFICATIONS), p=probabilities)
        period_unit, min_days, max_days, horizon, _ = PANEL_SPECIFICATIONS[specification_index]
        day_count = int(rng.integers(min_days, max_days))
        series_count = int(SERIES_PER_PANEL * np.clip(150 / day_count, 1, 3))
        panel = generate_store_panel(rng, period_unit, day_count, series_count)
        yield _sample_examples(panel, horizon, feature_names, rng)


def _sample_rows(context: FeatureContext, horizon: int, rng: np.random.Generator) -> FeatureIndex:
    """Return random forecast rows, favouring late periods and short lead times.

    The series of a large store get less weight, so that stores are represented more evenly.
    """
    panel, activity = context.panel, context.activity
    store_indices = context.store_grouping.group_indices
    is_trainable = compute_trainable_mask(context) & activity.is_on_sale_in_hindsight
    weights = is_trainable / np.sqrt(np.bincount(store_indices))[store_indices]
    weights *= np.arange(panel.today_index)[:, None] ** 0.7
    cumulative_weights = weights.cumsum()
    row_count = min(MAX_ROWS_PER_PANEL, 3 * int(np.count_nonzero(weights)))
    cells = cumulative_weights.searchsorted(np.sort(rng.random(row_count)) * cumulative_weights[-1])
    periods, series = np.divmod(cells, panel.series_count)
    steps_ahead = (rng.random(row_count) ** 1.6 * np.minimum(horizon, periods)).astype(int)
    origins = periods - steps_ahead
    rows = FeatureIndex(context, series, origins, periods)
    is_kept = rows.get_values_at_origin(activity.has_started) & ~is_certainly_closed(rows)
    return FeatureIndex(context, series[is_kept], origins[is_kept], periods[is_kept])


def _sample_examples(
    panel: Panel, horizon: int, feature_names: list[str], rng: np.random.Generator
) -> PriorExamples:
    context = FeatureContext(panel)
    context.peer_grouping = context.store_grouping  # the synthetic stores are unrelated
    rows = _sample_rows(context, horizon, rng)
    baseline_mean = rows.baseline_level * np.exp(
        sum(compute_baseline_log_factors(rows, FEATURE_FAMILIES).values())
    )
    units = gather_cells(context.demand.sampled, rows.target_period, rows.series)
    is_integer = rows.get_values_at_origin(context.is_integer)
    jittered_units = add_integer_jitter(units, is_integer, rng)
    mean_jitter = np.where(is_integer, MEAN_ABSOLUTE_JITTER, 0)
    targets = np.stack([baseline_mean, units, jittered_units, mean_jitter], 1, dtype=np.float32)
    inputs = build_prior_inputs(rows, FEATURE_FAMILIES, feature_names)
    return PriorExamples(inputs.T.astype(np.float16, order="C"), targets)


def compute_prior_loss(outputs: Tensor, inputs: Tensor, targets: Tensor) -> Tensor:
    """Return a surrogate loss, whose value is meaningless but whose gradient trains the prior.

    The gradient vanishes at the mean and at the mean absolute error, and weights each row by its
    precision. `outputs` is [row, coefficient + 1]: a coefficient for each leading column of
    `inputs`, and the logarithm of a factor on the scale. `targets` is as in `PriorExamples`.
    """
    baseline_mean, units, jittered_units, mean_jitter = targets.unbind(1)
    log_correction = (outputs[:, :-1] * inputs[:, : outputs.shape[1] - 1]).sum(1)
    with torch.no_grad():
        mean = baseline_mean * log_correction.clamp(-6, 4).exp()
        baseline_scale = torch.from_numpy(compute_baseline_scale(mean.numpy()))
        scale = torch.hypot(baseline_scale, mean_jitter) * outputs[:, -1].clamp(-4, 4).exp()
        max_units = mean + MAX_ERROR_TO_SCALE_RATIO * (scale + 2 * mean_jitter)
        scaled_error = (mean - torch.minimum(units, max_units)) / scale
        scaled_error = scaled_error.clamp(max=MAX_ERROR_TO_SCALE_RATIO)
        mean_gradient = scaled_error * (mean / scale).clamp(max=12) ** 0.5
        scaled_deviation = (jittered_units - mean).abs() / scale
        scale_gradient = 1 - scaled_deviation.clamp(max=MAX_ERROR_TO_SCALE_RATIO)
    excess_correction = (log_correction.abs() - MAX_PRIOR_LOG_CORRECTION).relu()
    mean_loss = mean_gradient * log_correction
    scale_loss = SCALE_LOSS_WEIGHT * scale_gradient * outputs[:, -1]
    return (mean_loss + scale_loss + excess_correction**2).mean()


def train_prior_network(
    examples: PriorExamples, feature_causes: dict[str, str | None], epoch_count: float, seed: int
) -> PriorNetwork:
    """Return a network trained on `examples` for `epoch_count` epochs, with AdamW and one cycle.

    It outputs a coefficient for each of `feature_causes` that has a cause. `seed` determines the
    initial weights and the order of the examples.
    """
    torch.manual_seed(seed)
    cause_indices = [PRIOR_CAUSES.index(cause) for cause in feature_causes.values() if cause]
    widths = (len(feature_causes), *PRIOR_HIDDEN_WIDTHS, len(cause_indices) + 1)
    layers = [
        nn.Linear(input_width, output_width) for input_width, output_width in pairwise(widths)
    ]
    *hidden_layers, output_layer = layers
    for parameter in output_layer.parameters():
        nn.init.zeros_(parameter)
    network = nn.Sequential()
    for layer in hidden_layers:
        network.extend([layer, nn.ReLU()])
    network.append(output_layer)
    output_scales = torch.tensor([COEFFICIENT_OUTPUT_SCALE] * len(cause_indices) + [1])

    order = np.random.default_rng(seed).permutation(len(examples.inputs))
    inputs = torch.from_numpy(examples.inputs.take(order, 0))
    targets = torch.from_numpy(examples.targets.take(order, 0))
    step_count = int(epoch_count * len(inputs) / PRIOR_BATCH_SIZE) + 1
    optimizer = torch.optim.AdamW(
        network.parameters(), PRIOR_LEARNING_RATE, weight_decay=0.03, fused=True
    )
    scheduler = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, PRIOR_LEARNING_RATE, step_count + 1, pct_start=0.05
    )
    for step in range(step_count):
        first_row = step * PRIOR_BATCH_SIZE % max(len(inputs) - PRIOR_BATCH_SIZE, 1)
        batch = slice(first_row, first_row + PRIOR_BATCH_SIZE)
        batch_inputs = inputs[batch].float()
        optimizer.zero_grad()
        outputs = network(batch_inputs) * output_scales
        loss = compute_prior_loss(outputs, batch_inputs, targets[batch])
        loss.backward()  # type: ignore[no-untyped-call]
        nn.utils.clip_grad_norm_(network.parameters(), 1)
        optimizer.step()
        scheduler.step()

    layer_weights = [torch.hstack([layer.weight, layer.bias[:, None]]).detach() for layer in layers]
    layer_weights[-1] *= output_scales[:, None]
    return PriorNetwork(
        list(feature_causes),
        np.array(cause_indices),
        [weights.numpy() for weights in layer_weights],
    )


def save_prior_weights(prior: PriorNetwork, path: Path) -> None:
    """Write `prior` to `path` as a compressed NumPy archive, with half-precision weights."""
    layer_weights = (weights.astype(np.float16) for weights in prior.layer_weights)
    np.savez_compressed(
        path, *layer_weights, names=np.array(prior.feature_names), causes=prior.cause_indices
    )


def main(arguments: list[str] | None = None) -> None:
    """Train and save the prior, with the command-line `arguments` (default: `sys.argv`)."""
    parser = argparse.ArgumentParser(description="Train the prior on synthetic stores.")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--panels", type=int, default=500, help="panels of about 20 stores each")
    parser.add_argument("--passes", type=float, default=7, help="training epochs")
    parser.add_argument("--out", type=Path, default=PRIOR_WEIGHTS_PATH)
    options = parser.parse_args(arguments)
    feature_causes = get_prior_feature_causes()
    panel_examples = generate_prior_examples(options.seed, options.panels, list(feature_causes))
    examples = PriorExamples(*map(np.concatenate, zip(*panel_examples, strict=True)))
    prior = train_prior_network(examples, feature_causes, options.passes, options.seed)
    save_prior_weights(prior, options.out)
