"""Search for hyperparameters on earlier periods, and validate the best on a later holdout.

The search uses Optuna's tree-structured Parzen estimator (TPE) and median pruning. It keeps to its
time budget cooperatively: a fit starts only if the durations of earlier fits predict that it will
finish in time.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import batched, count
from time import monotonic
from typing import Any, NamedTuple

import numpy as np
import optuna

from shelfcast import models
from shelfcast.analysis.backtest.windows import BacktestWindow, compute_cutoffs
from shelfcast.analysis.panel_source import InMemoryPanelSource
from shelfcast.analysis.tuning.deadline import Deadline, DeadlineExceededError
from shelfcast.analysis.tuning.feature_selection import find_redundant_features
from shelfcast.analysis.tuning.search_space import CAPACITY_OPTIONS, SearchSpace
from shelfcast.config import Settings
from shelfcast.features.feature_context import FeatureContext
from shelfcast.formatting import format_count
from shelfcast.models.default.model import HybridModel
from shelfcast.run_log import RunLog

# A trial is scored on this many folds, and is pruned if it does badly on the first.
SEARCH_FOLD_COUNT = 2
# The folds and the holdout together cover at most this fraction of the history.
MAX_HOLDOUT_FRACTION = 0.45
# These bound the size of one fold, and of the holdout.
MAX_FOLD_FORECASTS = 60_000
MAX_FOLD_ORIGINS = 6
MIN_TUNING_PERIODS = {"day": 28, "week": 12, "month": 12}
# A trial is stopped if a fold takes this many times as long as the baseline's, to leave time for
# other trials.
MAX_TRIAL_SLOWDOWN = 5
# The time reserved for the holdout is its expected duration times this factor.
HOLDOUT_TIME_MARGIN = 1.3
# A smaller relative improvement on the holdout is within the variation between seeds.
MIN_HOLDOUT_IMPROVEMENT = 0.01
# The holdout may overrun the deadline by this fraction of the budget.
BUDGET_OVERRUN_FRACTION = 0.1


@dataclass(frozen=True)
class TuningTrial:
    """One set of hyperparameters, and its result on the folds."""

    number: int  # 0 is the baseline, which has the initial settings
    parameters: dict[str, Any]  # the tuned options' values; empty for the baseline
    state: str  # "complete", "pruned" or "stopped"
    relative_score: float  # the mean ratio to the baseline's score; NaN if no fold finished
    seconds: float  # the duration of its slowest fold


@dataclass(frozen=True)
class TuningOutcome:
    """The result of a search."""

    parameters: dict[str, Any]  # the values to use; empty if the initial settings are kept
    reason: str
    baseline_score: float | None = None  # on the holdout
    tuned_score: float | None = None  # on the holdout


class _Evaluation(NamedTuple):
    score: float
    seconds: float
    model: models.FittedModel


class _Baseline(NamedTuple):
    """The scores and durations of the initial settings."""

    fold_scores: list[float]
    fold_seconds: float  # of the slowest fold
    holdout_score: float
    holdout_seconds: float

    @property
    def holdout_reserve_ratio(self) -> float:
        """The time to reserve for the holdout, as a multiple of the duration of a fold."""
        return max(self.holdout_seconds / self.fold_seconds, 1) * HOLDOUT_TIME_MARGIN


def split_folds_and_holdout(
    context: FeatureContext, horizon: int
) -> tuple[list[BacktestWindow], BacktestWindow]:
    """Return the search folds of `context`, latest first, and the holdout that follows them.

    The folds come from a panel without the holdout's periods. `horizon` is shortened if the history
    is too short for it.
    """
    panel = context.panel
    window_count = SEARCH_FOLD_COUNT + 1
    periods_per_window = int(MAX_HOLDOUT_FRACTION * panel.recorded_period_count) // window_count
    horizon = min(horizon, periods_per_window)
    max_rows = MAX_FOLD_FORECASTS // horizon
    active_series_count = int(context.activity.has_sale[-periods_per_window:].any(0).sum())
    max_origins = min(periods_per_window // horizon, MAX_FOLD_ORIGINS)
    origins_per_window = int(np.clip(max_rows // max(active_series_count, 1), 1, max_origins))
    cutoffs = compute_cutoffs(
        panel.recorded_period_count,
        panel.periods,
        horizon,
        window_count=origins_per_window * window_count,
    )
    *cutoffs_by_fold, holdout_cutoffs = batched(cutoffs, origins_per_window, strict=True)
    holdout = BacktestWindow(InMemoryPanelSource(context), holdout_cutoffs, horizon, max_rows)
    folds = [
        BacktestWindow(holdout.training_panel, fold_cutoffs, horizon, max_rows)
        for fold_cutoffs in reversed(cutoffs_by_fold)
    ]
    return folds, holdout


@dataclass
class HyperparameterTuner:
    """A search that starts from `settings`, and minimizes the metric `settings.score`."""

    settings: Settings
    deadline: float  # in seconds, on the clock of `time.monotonic`
    on_improvement: Callable[[TuningTrial], None]  # called with each new best trial
    trials: list[TuningTrial] = field(default_factory=list)

    @property
    def best_trial(self) -> TuningTrial:
        """The complete trial with the lowest `relative_score`."""
        complete_trials = (trial for trial in self.trials if trial.state == "complete")
        return min(complete_trials, key=lambda trial: trial.relative_score)

    def run(self, context: FeatureContext, horizon: int) -> TuningOutcome:
        """Return the best settings for forecasts of `context` up to `horizon` periods ahead."""
        unit = context.panel.periods.unit
        if context.panel.recorded_period_count < MIN_TUNING_PERIODS[unit]:
            required_history = format_count(MIN_TUNING_PERIODS[unit], unit)
            return TuningOutcome({}, f"A search needs {required_history} of sales.")
        folds, holdout = split_folds_and_holdout(context, horizon)
        try:
            baseline, search_space = self._evaluate_baseline(folds, holdout)
        except DeadlineExceededError:
            return TuningOutcome({}, "The budget ran out before the first trial. Raise --budget.")
        if not all(score > 0 for score in (baseline.holdout_score, *baseline.fold_scores)):
            return TuningOutcome({}, "The latest sales leave no error that a search could lower.")
        self.trials.append(TuningTrial(0, {}, "complete", 1.0, baseline.fold_seconds))
        # Ctrl-C ends the search, and the best trial so far is still validated.
        with suppress(KeyboardInterrupt):
            self._run_search(search_space, folds, baseline)
        return self._validate_best_trial(holdout, baseline)

    def _evaluate_parameters(
        self, parameters: dict[str, Any], window: BacktestWindow, deadline: Deadline
    ) -> _Evaluation:
        """Fit and score a model on `window`. Raise if the fit overruns `deadline`."""
        start_time = monotonic()
        model = models.fit(
            window.training_panel.collect_feature_context(),
            window.horizon,
            replace(self.settings, **parameters),
            RunLog(cancellation_check=deadline.require_time),
        )
        deadline.require_time()
        score = window.score_model(model)[self.settings.score]
        return _Evaluation(score, monotonic() - start_time, model)

    def _evaluate_baseline(
        self, folds: list[BacktestWindow], holdout: BacktestWindow
    ) -> tuple[_Baseline, SearchSpace]:
        """Evaluate the initial settings on every window, and derive the search space from them."""
        deadline = Deadline(self.deadline)
        evaluations = []
        expected_seconds = 0.0  # nothing has been measured before the first fit
        for window in (holdout, *folds):
            deadline.require_time(expected_seconds)
            evaluations.append(self._evaluate_parameters({}, window, deadline))
            expected_seconds = evaluations[-1].seconds
        holdout_evaluation, *fold_evaluations = evaluations
        baseline = _Baseline(
            fold_scores=[evaluation.score for evaluation in fold_evaluations],
            fold_seconds=max(evaluation.seconds for evaluation in fold_evaluations),
            holdout_score=holdout_evaluation.score,
            holdout_seconds=holdout_evaluation.seconds,
        )
        model = fold_evaluations[0].model
        assert isinstance(model, HybridModel)
        deadline.require_time()
        redundant_features = find_redundant_features(
            model, folds[0].training_panel.collect_feature_context(), holdout.horizon
        )
        return baseline, SearchSpace(self.settings, redundant_features)

    def _run_search(
        self, search_space: SearchSpace, folds: list[BacktestWindow], baseline: _Baseline
    ) -> None:
        """Append to `self.trials` until `settings.trials` have run, or no time is left for one."""
        study = _create_study(search_space, self.settings.seed)
        for trial_number in count(1):
            if self.settings.trials and trial_number > self.settings.trials:
                return
            if self._compute_fold_timeout(len(folds), baseline) < baseline.fold_seconds:
                return
            optuna_trial = study.ask()
            parameters = search_space.sample_parameters(optuna_trial)
            trial = self._run_trial(optuna_trial, parameters, folds, baseline)
            self.trials.append(trial)
            if trial.state != "complete":
                study.tell(optuna_trial, state=optuna.trial.TrialState.PRUNED)
                continue
            study.tell(optuna_trial, trial.relative_score)
            if trial is self.best_trial:
                self.on_improvement(trial)

    def _run_trial(
        self,
        optuna_trial: optuna.Trial,
        parameters: dict[str, Any],
        folds: list[BacktestWindow],
        baseline: _Baseline,
    ) -> TuningTrial:
        score_ratios: list[float] = []
        state = "complete"
        max_seconds = 0.0
        expected_seconds = baseline.fold_seconds * self._estimate_slowdown(parameters)
        for fold_index, fold in enumerate(folds):
            if fold_index > 0 and optuna_trial.should_prune():
                state = "pruned"
                break
            start_time = monotonic()
            timeout = self._compute_fold_timeout(len(folds) - fold_index, baseline)
            deadline = Deadline(start_time + timeout)
            try:
                deadline.require_time(expected_seconds)
                evaluation = self._evaluate_parameters(parameters, fold, deadline)
            except DeadlineExceededError:
                state = "stopped"
                max_seconds = max(max_seconds, monotonic() - start_time)
                break
            score_ratios.append(evaluation.score / baseline.fold_scores[fold_index])
            max_seconds = max(max_seconds, evaluation.seconds)
            expected_seconds = evaluation.seconds
            optuna_trial.report(float(np.mean(score_ratios)), fold_index)
        relative_score = float(np.mean(score_ratios)) if score_ratios else np.nan
        return TuningTrial(optuna_trial.number, parameters, state, relative_score, max_seconds)

    def _estimate_slowdown(self, parameters: dict[str, Any]) -> float:
        """Return the expected duration of a fit with `parameters`, relative to the baseline's.

        The estimate is the largest growth of any of `CAPACITY_OPTIONS`, and at least 1.
        """
        growth_factors = [
            parameters[name] / initial_value
            for name in CAPACITY_OPTIONS
            if (initial_value := getattr(self.settings, name))
        ]
        return max([1.0, *growth_factors])

    def _compute_fold_timeout(self, remaining_fold_count: int, baseline: _Baseline) -> float:
        """Return the seconds that the next of a trial's `remaining_fold_count` folds may take.

        Time must remain to validate the best trial so far on the holdout, and also to finish the
        current trial and validate it instead.
        """
        remaining_seconds = Deadline(self.deadline).remaining_seconds
        reserve_ratio = baseline.holdout_reserve_ratio
        timeout = min(
            remaining_seconds - reserve_ratio * self.best_trial.seconds,
            remaining_seconds / (remaining_fold_count + reserve_ratio),
        )
        if self.settings.trials:
            # A search with a fixed number of trials must be reproducible, given a large budget.
            return timeout
        return min(timeout, MAX_TRIAL_SLOWDOWN * baseline.fold_seconds)

    def _validate_best_trial(self, holdout: BacktestWindow, baseline: _Baseline) -> TuningOutcome:
        best_trial = self.best_trial
        baseline_score = baseline.holdout_score
        finished_count = sum(trial.state != "stopped" for trial in self.trials[1:])
        trial_count_text = format_count(finished_count, "trial")
        if not best_trial.parameters:
            return TuningOutcome({}, f"Nothing did better in {trial_count_text}.", baseline_score)
        deadline = Deadline(self.deadline + BUDGET_OVERRUN_FRACTION * self.settings.budget)
        expected_seconds = best_trial.seconds * baseline.holdout_seconds / baseline.fold_seconds
        try:
            deadline.require_time(expected_seconds)
            tuned_score = self._evaluate_parameters(best_trial.parameters, holdout, deadline).score
        except DeadlineExceededError:
            reason = "The budget ran out before the check. Raise --budget."
            return TuningOutcome({}, reason, baseline_score)
        metric = self.settings.score.upper()
        periods = holdout.panel_source.panel_index.periods
        first_date = periods.to_date(holdout.cutoffs[0])
        last_date = periods.to_date(holdout.cutoffs[-1] + holdout.horizon - 1)
        reason = (
            f"The best of {trial_count_text} lowered {metric} by "
            f"{1 - best_trial.relative_score:.1%} in the search. "
            f"From {first_date} to {last_date}, which the search never saw, it took {metric} "
            f"from {baseline_score:.4g} to {tuned_score:.4g} "
            f"({tuned_score / baseline_score - 1:+.1%})."
        )
        is_improved = tuned_score < (1 - MIN_HOLDOUT_IMPROVEMENT) * baseline_score
        parameters = best_trial.parameters if is_improved else {}
        return TuningOutcome(parameters, reason, baseline_score, tuned_score)


def _create_study(search_space: SearchSpace, seed: int) -> optuna.Study:
    """Return a study with the initial trials queued, and the baseline recorded as trial 0."""
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(
        sampler=optuna.samplers.TPESampler(n_startup_trials=4, seed=seed),
        pruner=optuna.pruners.MedianPruner(n_startup_trials=1),
    )
    for parameters in search_space.build_initial_trials():
        study.enqueue_trial(parameters)
    baseline_trial = study.ask()
    search_space.sample_parameters(baseline_trial)
    for fold_index in range(SEARCH_FOLD_COUNT):
        baseline_trial.report(1.0, fold_index)
    study.tell(baseline_trial, 1.0)
    return study
