"""The `fit` command: save a model for later runs."""

from pathlib import Path

from shelfcast.errors import InputError, OptionName
from shelfcast.export.output_files import STDOUT_PATH, write_files
from shelfcast.models.artifact import ModelMetadata, serialize_model
from shelfcast.pipeline.context import RunContext
from shelfcast.pipeline.forecasting import fit_model_on_subsample
from shelfcast.pipeline.inputs import load_aggregated_inputs
from shelfcast.pipeline.panel import build_panel


def run_fit(context: RunContext) -> Path:
    """Fit a model, write it to `out`, and return that path."""
    settings, path = context.settings, context.settings.out
    if path is None or path == STDOUT_PATH or path.is_dir():
        raise InputError(
            "missing_option" if path is None else "invalid_output",
            "The model needs an output file.",
            option="out",
            hint=t"Name one: {OptionName('out', 'chain.model')}",
        )
    prepared = build_panel(context, load_aggregated_inputs(context))
    subsample = prepared.partitioned_panel.build_training_subsample(settings)
    model = fit_model_on_subsample(context, subsample, prepared.horizon)
    metadata = ModelMetadata.from_panel(subsample.panel, prepared.horizon, settings)
    write_files({path: serialize_model(model, metadata)}, settings, context.manifest)
    context.log.report_progress(f"Saved the model. Use it with --model-file {path}")
    return path
