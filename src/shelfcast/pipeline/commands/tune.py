"""The `tune` command: search for model settings, and validate the best on later days."""

from collections.abc import Mapping
from dataclasses import replace
from time import monotonic
from typing import Any

import polars as pl

from shelfcast.config import Settings
from shelfcast.errors import CommandName, InputError, OptionName
from shelfcast.export.output_files import (
    STDOUT_PATH,
    build_overwrite_error,
    print_bytes,
    write_files,
)
from shelfcast.export.tuned_settings import (
    format_settings_toml,
    get_non_default_parameters,
    load_inherited_settings,
)
from shelfcast.optional_dependencies import require_extra
from shelfcast.pipeline.context import RunContext
from shelfcast.pipeline.inputs import load_aggregated_inputs
from shelfcast.pipeline.panel import build_feature_context
from shelfcast.pipeline.results import TuneResult
lazy from shelfcast.analysis.tuning.search import HyperparameterTuner, TuningTrial

TRIAL_SCHEMA = {"number": int, "state": str, "relative": float, "seconds": float}


def run_tune(context: RunContext) -> TuneResult[pl.DataFrame]:
    """Search within the time budget, and write the settings file if `out` is set."""
    settings, log = context.settings, context.log
    deadline = monotonic() + settings.budget
    _validate_tune_settings(context)
    feature_context, horizon = build_feature_context(context, load_aggregated_inputs(context))
    inherited_settings = {}
    if settings.out:
        settings_path = context.manifest.provenance.settings_path
        inherited_settings = load_inherited_settings(settings_path, settings.out.parent)

    def write_settings(parameters: Mapping[str, Any], comment: str) -> None:
        document = inherited_settings | get_non_default_parameters(replace(settings, **parameters))
        content = format_settings_toml(f"Written by shelfcast tune. {comment}", document).encode()
        if settings.out == STDOUT_PATH:
            print_bytes(content)
        elif settings.out:
            write_files({settings.out: content}, settings, context.manifest)

    def save_improvement(trial: TuningTrial) -> None:
        """Keep the best settings so far in the file, in case the search is interrupted."""
        gain = 1 - trial.relative_score
        message = f"Trial {trial.number} lowered {settings.score.upper()} by {gain:.2%}."
        if settings.out != STDOUT_PATH:
            comment = f"The search was cut short, so this is not checked. {message}"
            write_settings(trial.parameters, comment)
        log.report_progress(message)

    tuner = HyperparameterTuner(settings, deadline, save_improvement)
    with log.track_step("Searching"):
        verdict = tuner.run(feature_context, horizon)
    verdict_text = f"{_describe_outcome(settings, bool(verdict.parameters))}. {verdict.reason}"
    log.info(verdict_text)
    write_settings(verdict.parameters, verdict_text)
    trial_rows = [
        (trial.number, trial.state, trial.relative_score, trial.seconds) for trial in tuner.trials
    ]
    return TuneResult(
        settings=get_non_default_parameters(replace(settings, **verdict.parameters)),
        won=bool(verdict.parameters),
        verdict=verdict_text,
        before=verdict.baseline_score,
        after=verdict.tuned_score,
        trials=pl.DataFrame(trial_rows, TRIAL_SCHEMA, orient="row").fill_nan(None),
    )


def _describe_outcome(initial_settings: Settings, has_improved: bool) -> str:
    if has_improved:
        return "Better settings were found"
    if get_non_default_parameters(initial_settings):
        return "Your settings stand"
    return "The defaults stand"


def _validate_tune_settings(context: RunContext) -> None:
    require_extra("tune", "tune")
    settings, output_path = context.settings, context.settings.out
    if settings.model != Settings().model:
        raise InputError(
            "invalid_option",
            t"{OptionName('model')} is {settings.model}, but tune searches only the default "
            t"model's settings.",
            option="model",
            hint=t"Leave it out, or compare models with {CommandName('backtest')}.",
        )
    if output_path is None or output_path == STDOUT_PATH:
        return
    if output_path.suffix.lower() != ".toml" or output_path.is_dir():
        raise InputError(
            "invalid_output",
            t"{OptionName('out')} is {output_path}, but must be a .toml file, or -.",
            option="out",
        )
    settings_path = context.manifest.provenance.settings_path
    if settings_path and output_path.exists() and output_path.samefile(settings_path):
        raise build_overwrite_error(output_path, "settings")
