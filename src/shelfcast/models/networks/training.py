"""The training loop of all networks: early stopping, and then a short refit on all periods."""

import math
from copy import deepcopy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch

from shelfcast.config.models import ModelSettings
from shelfcast.features.feature_context import FeatureContext
from shelfcast.models.distribution_builder import calibrate_residuals
from shelfcast.models.error_correlation import fit_period_correlations
from shelfcast.models.lookback import LookBackWindow
from shelfcast.models.networks.batches import BatchLoader
from shelfcast.models.networks.config import NetworkConfig
from shelfcast.models.networks.context_features import ContextFeatures
from shelfcast.models.networks.head import (
    NETWORK_BATCH_ROWS,
    ForecastNetwork,
    compute_network_scores,
    predict_network_parameters,
    select_torch_device,
)
from shelfcast.models.networks.loss import NetworkTargets, compute_network_loss
from shelfcast.models.networks.neural_model import NeuralModel
from shelfcast.models.window_sampler import WindowExamples, WindowSampler
from shelfcast.run_log import RunLog

STATISTICS_WINDOW_COUNT = 10_000  # The windows on which the context features are standardized.
# The rows that share the cost of encoding one window: of one series, and of all channels.
ROWS_PER_WINDOW = 8
ROWS_PER_CHANNEL_WINDOW = 128

# An epoch has one step for every WINDOWS_PER_STEP windows of the history, within these limits.
WINDOWS_PER_STEP = 256
MIN_STEPS_PER_EPOCH = 3
MAX_STEPS_PER_EPOCH = 40

MAX_VALIDATION_BATCHES = 20  # The limit on the batches that measure the validation loss.
EARLY_STOPPING_PATIENCE_EPOCHS = 4  # Training stops after this many epochs without improvement.
REFIT_EPOCH_FRACTION = 0.4  # The epochs on all periods, for each that early stopping kept.
NETWORK_WEIGHT_DECAY = 0.3  # The optimizer's weight decay coefficient.
MAX_GRADIENT_NORM = 1.0  # The gradient of each step is clipped to this Euclidean norm.
AVERAGING_RATE_PER_EPOCH = 1.5  # The decay rate of the moving average of the weights.
PROGRESS_INTERVAL_EPOCHS = 5  # The epochs between two progress messages.


class ArchitectureDefaults(NamedTuple):
    """A model's values for `settings.look_back` and `settings.layers`, if those are not set."""

    look_back_days: int
    layer_widths: tuple[int, ...]


def train_neural_model(
    context: FeatureContext,
    horizon: int,
    settings: ModelSettings,
    log: RunLog,
    defaults: ArchitectureDefaults,
    channel_names: tuple[str, ...] = (),
) -> NeuralModel:
    """Return the network `settings.model`, trained on `context` for up to `horizon` periods.

    If there are `channel_names`, those series are the channels of one shared window.
    """
    if settings.threads:
        torch.set_num_threads(settings.threads)
    sampler = WindowSampler(context, horizon, settings)
    config = NetworkConfig(
        model_name=settings.model,
        layer_widths=settings.layers or defaults.layer_widths,
        kernel_size=settings.kernel,
        dropout=settings.dropout,
        look_back=LookBackWindow.from_context(context, settings, defaults.look_back_days),
        context=ContextFeatures.from_index(
            sampler.sample_examples(sampler.all_periods, STATISTICS_WINDOW_COUNT, 2).feature_index,
            settings,
        ),
        channel_names=channel_names,
    )
    with torch.random.fork_rng([]):
        torch.manual_seed(settings.seed)
        trainer = NetworkTrainer(config, sampler, settings)
        batch_count = min(MAX_VALIDATION_BATCHES, 2 * trainer.steps_per_epoch)
        validation_examples = trainer.sample_examples(sampler.validation_periods, batch_count)
        learning_curve, best_epoch = trainer.fit_with_early_stopping(
            validation_examples, settings.epochs, log
        )
        scale_multiplier, residual_table = calibrate_residuals(
            validation_examples,
            predict_network_parameters(trainer.averaged_network, validation_examples.feature_index),
        )
        for _ in range(max(math.ceil(REFIT_EPOCH_FRACTION * best_epoch), 1)):
            trainer.train_epoch(sampler.all_periods)
    state = trainer.averaged_network.state_dict()
    weights = {name: tensor.cpu().numpy() for name, tensor in state.items()}
    model = NeuralModel(config, weights, scale_multiplier, residual_table, learning_curve)
    residual_table = fit_period_correlations(model, context, horizon, sampler.rng)
    return replace(model, residual_table=residual_table)


class NetworkTrainer:
    """Optimizes `network`. Its moving average, `averaged_network`, is validated and kept."""

    def __init__(
        self, config: NetworkConfig, sampler: WindowSampler, settings: ModelSettings
    ) -> None:
        self.config = config
        self.sampler = sampler
        self.network = ForecastNetwork(config).to(select_torch_device())
        self.averaged_network = deepcopy(self.network)
        self.optimizer = torch.optim.AdamW(
            self.network.parameters(),
            settings.learning_rate,
            weight_decay=NETWORK_WEIGHT_DECAY,
            foreach=True,
        )
        step_count = sampler.window_count // WINDOWS_PER_STEP
        self.steps_per_epoch = int(np.clip(step_count, MIN_STEPS_PER_EPOCH, MAX_STEPS_PER_EPOCH))

    def sample_examples(self, periods: range, batch_count: int) -> WindowExamples:
        """Return `batch_count` batches of rows whose targets are in `periods`."""
        has_channels = bool(self.config.channel_names)
        rows_per_window = ROWS_PER_CHANNEL_WINDOW if has_channels else ROWS_PER_WINDOW
        window_count = batch_count * NETWORK_BATCH_ROWS // rows_per_window
        return self.sampler.sample_examples(
            periods, window_count, rows_per_window, mix_series=has_channels
        )

    def fit_with_early_stopping(
        self, validation_examples: WindowExamples, max_epochs: int, log: RunLog
    ) -> tuple[list[dict[str, Any]], int]:
        """Train, and restore the best epoch's weights. Return the learning curve and that epoch."""
        model_name = self.config.model_name
        loader = BatchLoader(self.config, validation_examples.feature_index)
        targets = NetworkTargets.from_examples(validation_examples)

        def compute_validation_loss() -> float:
            scores = compute_network_scores(self.averaged_network, loader)
            return float(compute_network_loss(scores, targets))

        best_loss, best_epoch = compute_validation_loss(), 0
        best_state = deepcopy(self.averaged_network.state_dict())
        learning_curve = []
        for epoch in range(1, max_epochs + 1):
            training_loss = self.train_epoch(self.sampler.training_periods)
            validation_loss = compute_validation_loss()
            if not math.isfinite(training_loss + validation_loss):
                break
            learning_curve.append(
                {"epoch": epoch, "training": training_loss, "validation": validation_loss}
            )
            if validation_loss < best_loss:
                best_loss, best_epoch = validation_loss, epoch
                best_state = deepcopy(self.averaged_network.state_dict())
            if epoch % PROGRESS_INTERVAL_EPOCHS == 1:
                log.report_progress(
                    f"{model_name}, epoch {epoch} of at most {max_epochs}: loss "
                    f"{training_loss:.4f} in training, {validation_loss:.4f} on the latest periods."
                )
            if epoch - best_epoch >= EARLY_STOPPING_PATIENCE_EPOCHS:
                break
        log.report_progress(
            f"{model_name} was best after epoch {best_epoch} of {len(learning_curve)}."
        )
        self.network.load_state_dict(best_state)
        self.averaged_network.load_state_dict(best_state)
        self.optimizer.state.clear()
        return learning_curve, best_epoch

    def train_epoch(self, periods: range) -> float:
        """Train on newly sampled windows with targets in `periods`, and return the mean loss."""
        examples = self.sample_examples(periods, self.steps_per_epoch)
        loader = BatchLoader(self.config, examples.feature_index)
        targets = NetworkTargets.from_examples(examples)
        parameters = list(self.network.parameters())
        averaged_parameters = list(self.averaged_network.parameters())
        averaging_rate = AVERAGING_RATE_PER_EPOCH / self.steps_per_epoch
        self.network.train()
        total_loss = 0.0
        for step in range(self.steps_per_epoch):
            rows = slice(step * NETWORK_BATCH_ROWS, (step + 1) * NETWORK_BATCH_ROWS)
            scores = self.network(loader.get_batch(rows))
            loss = compute_network_loss(scores, targets.select_rows(rows))
            self.optimizer.zero_grad()
            torch.autograd.backward(loss)
            torch.nn.utils.clip_grad_norm_(parameters, MAX_GRADIENT_NORM, foreach=True)
            self.optimizer.step()
            with torch.no_grad():
                for average, parameter in zip(averaged_parameters, parameters, strict=True):
                    average.lerp_(parameter, averaging_rate)
            total_loss += loss.item()
        return total_loss / self.steps_per_epoch
