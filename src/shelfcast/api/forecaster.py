"""A model to fit once, save, and forecast with."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Generic, NamedTuple, Self, Unpack, cast, overload

import numpy as np

from shelfcast.api.data import Data
from shelfcast.api.forecast import Forecast
from shelfcast.api.forecaster_file import load_model_file, save_model_file, select_saved_options
from shelfcast.config import Settings
from shelfcast.config.argument_types import DataFrame, FilePath, FileSources, Frame, OtherFrame
from shelfcast.config.keywords import DailyTableOptions, ForecasterOptions, ModelOptions
from shelfcast.config.loader import parse_options
from shelfcast.config.signatures import expand_option_signature
from shelfcast.console import create_run_log
from shelfcast.errors import InputError, OptionName
from shelfcast.export.run_record import RunManifest
from shelfcast.ingest.formats.dataframes import is_pandas_frame
from shelfcast.models import FittedModel
from shelfcast.models.artifact import ModelArtifact, ModelMetadata
from shelfcast.pipeline.context import RunContext, create_context
from shelfcast.pipeline.forecast_history import ForecastHistory
from shelfcast.pipeline.forecasting import (
    check_saved_model,
    find_active_series,
    fit_model_on_subsample,
    predict_demand,
    resolve_future_cells,
)
from shelfcast.pipeline.inputs import load_aggregated_inputs
from shelfcast.pipeline.panel import PreparedData, build_panel
from shelfcast.run_log import RunLog
from shelfcast.runtime.blas import limit_blas_threads

# These options of a fit describe its own day, and so do not carry over to newer sales.
FIT_DATE_OPTIONS = ("today", "future")
# These options do not affect reading, and so may differ from those that `read` was given.
POST_READ_OPTIONS = (*ModelOptions.__annotations__, "seed", "threads", "quiet", "progress")

type SalesSource[T: DataFrame] = T | FileSources | Data[T]


class _PreparedRun(NamedTuple):
    context: RunContext
    prepared: PreparedData


class Forecaster(Generic[Frame]):
    """Fit a model on sales, then forecast from those or from newer ones.

    The options are those of `shelfcast fit --help`, with underscores. `warnings` holds those of
    the last call.
    """

    @expand_option_signature
    def __init__(self, **options: Unpack[ForecasterOptions]) -> None:
        self.options: dict[str, Any] = dict(options)
        self.warnings: list[str] = []
        self._artifact: ModelArtifact | None = None
        self._fit_arguments: dict[str, Any] = {}
        self._fit_run: _PreparedRun | None = None
        self._fit_data: Data[Any] | None = None
        _parse_model_options(self.options)

    def __getstate__(self) -> dict[str, Any]:
        """Pickle everything but the `progress` callback, which belongs to the calling process."""
        options = {name: value for name, value in self.options.items() if name != "progress"}
        return {**vars(self), "options": options}

    @expand_option_signature
    def fit(
        self,
        sales: SalesSource[OtherFrame],
        *,
        horizon: int | None = None,
        **tables: Unpack[DailyTableOptions],
    ) -> Forecaster[OtherFrame]:
        """Fit the model on `sales` and `tables` to look `horizon` periods ahead, and return self.

        `sales` may also be what `read` returned.
        """
        data = sales if isinstance(sales, Data) else None
        arguments: dict[str, Any] = {}
        with limit_blas_threads():
            if data is None:
                arguments = _copy_frames({"sales": sales, **tables})
                if horizon is not None:
                    arguments["horizon"] = horizon
                run = self._prepare_arguments(arguments)
                horizon = run.prepared.horizon
            else:
                run = self._prepare_data(data, tables)
                horizon = _parse_horizon(horizon) or data.session.training_horizon
            settings = run.context.settings
            subsample = run.prepared.partitioned_panel.build_training_subsample(settings)
            model = fit_model_on_subsample(run.context, subsample, horizon)
        if run.context.artifact:
            metadata = run.context.artifact.metadata
        else:
            metadata = ModelMetadata.from_panel(subsample.panel, horizon, settings)
        self._artifact = ModelArtifact("The model", metadata, model)
        self._fit_run, self._fit_arguments, self._fit_data = run, arguments, data
        self.warnings = run.context.log.warnings
        return cast("Forecaster[OtherFrame]", self)

    @overload
    def predict(
        self, horizon: int | None = None, **tables: Unpack[DailyTableOptions]
    ) -> Forecast[Frame]: ...
    @overload
    def predict(
        self,
        horizon: int | None,
        sales: SalesSource[OtherFrame],
        **tables: Unpack[DailyTableOptions],
    ) -> Forecast[OtherFrame]: ...
    @overload
    def predict(
        self,
        horizon: int | None = None,
        *,
        sales: SalesSource[OtherFrame],
        **tables: Unpack[DailyTableOptions],
    ) -> Forecast[OtherFrame]: ...
    @expand_option_signature
    def predict(
        self, horizon: int | None = None, sales: Any = None, **tables: Unpack[DailyTableOptions]
    ) -> Forecast[Any]:
        """Return the forecast of `horizon` periods: by default those of `future`, or of the fit.

        With newer `sales`, the forecast starts where those end, and the model is not fitted
        again. Any of `tables` that is not passed is that of the fit.
        """
        artifact = self._get_artifact()
        if hasattr(horizon, "columns"):
            raise InputError(
                "invalid_argument",
                "The horizon comes first.",
                hint="Name a table, as in predict(sales=...).",
            )
        horizon = _parse_horizon(horizon)
        if sales is None and self._fit_run is None:
            raise InputError(
                "missing_option",
                "A saved model holds no sales.",
                option="sales",
                hint="Pass them: predict(sales=...).",
            )
        source = self._fit_data if sales is None else sales
        with limit_blas_threads():
            if isinstance(source, Data):
                run = self._prepare_data(source, tables, artifact)
                required_horizon = horizon or source.session.training_horizon
                horizon = horizon or max(required_horizon, source.session.ordering_horizon)
            else:
                run = self._prepare_prediction(horizon, sales, tables, artifact)
                horizon = required_horizon = horizon or run.prepared.horizon
            model_warnings = self._check_model(run, artifact, required_horizon)
            self.warnings = [*run.context.log.warnings, *model_warnings]
            return _build_forecast(artifact.model, run, horizon, isinstance(source, Data))

    def save(self, path: FilePath) -> Path:
        """Save the model and the options of reading, but no sales, and return the file's `path`.

        The option `model_file` of any command reads this file too.
        """
        artifact = self._get_artifact()
        model_path = parse_options({"model_file": path})["model_file"]
        if self._fit_run:
            settings = self._fit_run.context.settings
        else:
            settings = Settings(**parse_options(select_saved_options(self.options)))
        save_model_file(model_path, artifact, settings)
        return model_path

    @classmethod
    @expand_option_signature
    def load(cls, path: FilePath, **options: Unpack[ForecasterOptions]) -> Self:
        """Return the model that `save` or `shelfcast fit` wrote to `path`, with `options` added."""
        forecaster = cls(**options)
        settings = Settings(
            **parse_options({"model_file": path, "threads": options.get("threads")})
        )
        forecaster._artifact, saved_options = load_model_file(
            settings.model_file or Path(), settings.threads
        )
        forecaster.options = saved_options | forecaster.options
        return forecaster

    def __repr__(self) -> str:
        options = ", ".join(f"{name}={value!r}" for name, value in self.options.items())
        if self._artifact is None:
            return f"Forecaster({options}), not fitted"
        last_sales_date = self._artifact.metadata.last_sales_date
        return f"Forecaster({options}), fitted on sales up to {last_sales_date}"

    def _get_artifact(self) -> ModelArtifact:
        if self._artifact is None:
            raise InputError(
                "invalid_state",
                "This Forecaster is not fitted yet.",
                hint="Call fit(sales), or load a model.",
            )
        return self._artifact

    def _prepare_arguments(
        self, arguments: Mapping[str, Any], artifact: ModelArtifact | None = None
    ) -> _PreparedRun:
        """Read the tables in `arguments` with this forecaster's options."""
        context = create_context("fit", self.options | dict(arguments))
        context = replace(context, artifact_value=artifact).with_settings(cluster=None, out=None)
        return _PreparedRun(context, build_panel(context, load_aggregated_inputs(context)))

    def _prepare_prediction(
        self, horizon: int | None, sales: Any, tables: Mapping[str, Any], artifact: ModelArtifact
    ) -> _PreparedRun:
        """Return the run of the fit if it suffices, or else read the tables again."""
        has_new_tables = sales is not None or bool(tables)
        fit_run = self._fit_run
        if fit_run and not has_new_tables and (horizon or 0) <= fit_run.prepared.horizon:
            return fit_run
        arguments = dict(self._fit_arguments)
        if sales is not None:
            arguments["sales"] = sales
            for name in FIT_DATE_OPTIONS:
                arguments.pop(name, None)
        arguments |= tables
        has_future = (self.options | arguments).get("future") is not None
        arguments["horizon"] = horizon or (None if has_future else artifact.metadata.horizon)
        return self._prepare_arguments(arguments, artifact)

    def _prepare_data(
        self, data: Data[Any], tables: Mapping[str, Any], artifact: ModelArtifact | None = None
    ) -> _PreparedRun:
        """Combine `data`, which is read already, with this forecaster's options for the model."""
        read_context, prepared = data.session.context, data.session.initial_state.prepared
        options = {}
        if artifact is None:
            options = {
                name: value
                for name, value in self.options.items()
                if read_context.arguments.get(name) != value
            }
        if late_names := [*tables, *(name for name in options if name not in POST_READ_OPTIONS)]:
            raise InputError(
                "invalid_option",
                t"The data is read already, so {OptionName(late_names[0])} comes too late.",
                option=late_names[0],
                hint="Pass it to read.",
            )
        if artifact and self._fit_run and data is self._fit_data:
            return self._fit_run
        if (region := self.options.get("holidays")) and not read_context.settings.holidays:
            raise InputError(
                "missing_option",
                f"The model knows the holidays of {region}.",
                option="holidays",
                hint="Pass them to read too.",
            )
        settings = replace(read_context.settings, **_parse_model_options(options))
        manifest = RunManifest() if artifact else RunManifest(read_context.manifest.provenance)
        log = create_run_log(settings.quiet, self.options.get("progress"))
        context = RunContext(settings, log, manifest, artifact_value=artifact)
        partitioned_panel = prepared.partitioned_panel
        if not set(context.feature_families) <= set(partitioned_panel.feature_families):
            partitioned_panel = replace(
                partitioned_panel, feature_families=context.feature_families
            )
        return _PreparedRun(context, replace(prepared, partitioned_panel=partitioned_panel))

    def _check_model(self, run: _PreparedRun, artifact: ModelArtifact, horizon: int) -> list[str]:
        """Validate the model against other data or a longer horizon, and return the warnings."""
        if run is self._fit_run and horizon <= artifact.metadata.horizon:
            return []
        log = RunLog(run.context.log.callback)
        first_series_panel = run.prepared.partitioned_panel.collect_panel(np.zeros(1, int))
        context = replace(run.context, artifact_value=artifact)
        check_saved_model(context, first_series_panel, horizon, log)
        return log.warnings


def _parse_model_options(options: Mapping[str, Any]) -> dict[str, Any]:
    declared = {
        name: value for name, value in options.items() if name not in ("settings", "progress")
    }
    return parse_options(declared, "fit")


def _parse_horizon(horizon: Any) -> int | None:
    return parse_options({"horizon": horizon}).get("horizon")


def _copy_frames(arguments: dict[str, Any]) -> dict[str, Any]:
    """Copy each pandas frame, which the caller may change before it is read again."""
    return {
        name: value.copy() if is_pandas_frame(value) else value for name, value in arguments.items()
    }


def _build_forecast(
    model: FittedModel, run: _PreparedRun, horizon: int, covers_all_series: bool
) -> Forecast[Any]:
    """Return the forecast of the future table's rows, or else of every active series.

    With `covers_all_series`, the future table is ignored, so that any series can be ordered.
    """
    context, prepared = run
    partitioned_panel, panel_index = prepared.partitioned_panel, prepared.panel_index
    is_present = np.zeros((panel_index.series_count, horizon), bool)
    if prepared.inputs.future is None or covers_all_series:
        is_present[find_active_series(partitioned_panel, horizon)] = True
    else:
        cells = resolve_future_cells(prepared.inputs, panel_index, horizon)
        is_present[cells["series"], cells["ahead"]] = True
    with context.log.track_step("Forecasting"):
        demand = predict_demand(partitioned_panel, model, horizon)
    return Forecast(
        "The forecast",
        panel_index.series.select(panel_index.key_columns),
        panel_index.periods.to_dates(panel_index.today_index + np.arange(horizon)),
        demand,
        is_present,
        default_levels=context.settings.quantiles,
        convert_frame=context.frame_converter,
        history=ForecastHistory(model, partitioned_panel),
        history_indices=np.arange(panel_index.series_count),
    )
