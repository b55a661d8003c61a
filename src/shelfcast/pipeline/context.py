"""The settings, log, manifest and executor of one run."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import polars as pl

from shelfcast.config import Settings
from shelfcast.config.argument_types import Model
from shelfcast.config.journal import JOURNAL_FILE_NAME
from shelfcast.config.loader import load_settings_with_provenance
from shelfcast.config.models import MODEL_NAMES
from shelfcast.console import create_run_log
from shelfcast.errors import CommandName, InputError, OptionName
from shelfcast.execution.executor import Executor
from shelfcast.export.run_record import RunManifest
from shelfcast.ingest.formats.dataframes import convert_to_input_frame_type, is_pandas_frame
from shelfcast.ingest.formats.source_reader import compute_sha256_digest
from shelfcast.ingest.input_table import InputTable
from shelfcast.ingest.model_file import read_model_file
from shelfcast.models.external_forecast import PrecomputedForecast
from shelfcast.optional_dependencies import require_extra
from shelfcast.run_log import RunLog
lazy from shelfcast.execution.cluster import DaskExecutor
lazy from shelfcast.ingest.external_forecast import FORECAST_SCHEMA, parse_forecast_table
lazy from shelfcast.models.artifact import ModelArtifact, deserialize_model
lazy from shelfcast.runtime.blas import limit_blas_threads

type FrameConverter = Callable[[pl.DataFrame], Any]
# A dataclass evaluates its annotations, but not an alias, so this keeps the import lazy.
type _OptionalArtifact = ModelArtifact | None


@dataclass(frozen=True)
class RunContext:
    """What the steps of one run share. Leaving a `with` block closes its executor.

    `user_models`, `forecast_value` and `artifact_value` are Python objects, which no setting can
    hold. They take the place of the options `model`, `forecast` and `model_file`.
    """

    settings: Settings
    log: RunLog = field(default_factory=RunLog)
    manifest: RunManifest = field(default_factory=RunManifest)
    user_models: dict[str, Model] = field(default_factory=dict)
    forecast_value: PrecomputedForecast | None = None
    artifact_value: _OptionalArtifact = None
    _exit_stack: ExitStack = field(default_factory=ExitStack, init=False, repr=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._exit_stack.close()

    def with_settings(self, **changes: Any) -> Self:
        """Return this context with `changes` applied to its settings."""
        return replace(self, settings=replace(self.settings, **changes))

    @cached_property
    def executor(self) -> Executor:
        """Local threads, or the Dask cluster of the settings, connected on first use."""
        if self.settings.cluster is None:
            return Executor(self.settings.threads)
        require_extra("cluster", OptionName("cluster"))
        with self.log.track_step("Joining the cluster"):
            executor = DaskExecutor(self.settings.cluster, self.settings.threads)
        self._exit_stack.callback(executor.close)
        return executor

    @cached_property
    def artifact(self) -> ModelArtifact | None:
        """The model to use instead of fitting one, read on first use."""
        path = self.settings.model_file
        if self.artifact_value is not None or path is None:
            return self.artifact_value
        content = read_model_file(path)
        self.manifest.add_digest("model_file", path, compute_sha256_digest(content))
        return deserialize_model(content, str(path), self.settings.threads)

    @cached_property
    def external_forecast(self) -> PrecomputedForecast | None:
        """The forecast to order from instead of a model's, read on first use."""
        source = self.settings.forecast
        if self.forecast_value is not None or source is None:
            return self.forecast_value
        table = InputTable(source, FORECAST_SCHEMA, self.settings)
        source_key = source if isinstance(source, Path) else table.label
        self.manifest.add_digest("forecast", source_key, table.digest)
        return PrecomputedForecast.from_rows(parse_forecast_table(table))

    @property
    def command(self) -> str:
        """The name of the command that is running."""
        return self.manifest.provenance.command

    @property
    def arguments(self) -> dict[str, Any]:
        """Each option that the user set, as it was written."""
        return self.manifest.provenance.arguments

    @property
    def model_name(self) -> str:
        """The name of the saved model if one is loaded, or else the option `model`."""
        return self.artifact.metadata.model_name if self.artifact else self.settings.model

    @property
    def feature_families(self) -> tuple[str, ...]:
        """The feature families that the run's model reads."""
        return self.artifact.model.feature_families if self.artifact else self.settings.features

    @property
    def frame_converter(self) -> FrameConverter:
        """Converts a table to the type of frame in which the sales were passed."""
        return make_frame_converter(self.settings.sales[0] if self.settings.sales else None)


def create_context(command: str, arguments: Mapping[str, Any]) -> RunContext:
    """Return the context in which `command` runs with the options in `arguments`.

    Beside the options, `arguments` may hold a `progress` callback. Its `model` may hold objects
    of the `Model` protocol, and its `forecast` may be a `PrecomputedForecast`.
    """
    arguments = dict(arguments)
    progress = arguments.pop("progress", None)
    if progress is not None and not callable(progress):
        raise InputError(
            "invalid_argument", f"progress is {progress!r}, but must be a function of one event."
        )
    forecast_value = None
    if isinstance(arguments.get("forecast"), PrecomputedForecast):
        forecast_value = arguments.pop("forecast")
    user_models, built_in_models = _split_models(command, arguments.get("model"))
    if user_models:
        arguments["model"] = built_in_models or None
    settings, provenance = load_settings_with_provenance(command, arguments)

    # The run's record names the Python values, so that it is never repeated without them.
    implied_arguments: dict[str, Any] = {}
    if user_models:
        implied_arguments["model"] = [*user_models, *built_in_models]
    if forecast_value is not None:
        implied_arguments["forecast"] = forecast_value.label
    if command == "plan" and settings.out is not None and settings.journal is None:
        implied_arguments["journal"] = settings.out / JOURNAL_FILE_NAME
        settings = replace(settings, journal=implied_arguments["journal"])
    manifest = RunManifest(replace(provenance, arguments=provenance.arguments | implied_arguments))
    if forecast_value is not None:
        manifest.add_digest("forecast", forecast_value.label, "a Python value")
    log = create_run_log(settings.quiet, progress)
    return RunContext(settings, log, manifest, user_models, forecast_value)


@contextmanager
def open_context(command: str, arguments: Mapping[str, Any]) -> Iterator[RunContext]:
    """Yield the context of `create_context`, with BLAS on one thread, and close it afterwards."""
    with limit_blas_threads(), create_context(command, arguments) as context:
        yield context


def make_frame_converter(example: Any) -> FrameConverter:
    """Return a function that converts a table to pandas if `example` is a pandas frame.

    The function holds none of the rows of `example`.
    """
    template = example.iloc[:0].copy() if is_pandas_frame(example) else None
    return partial(convert_to_input_frame_type, template)


def get_user_model_name(model: Model) -> str:
    """Return the `name` of a user's model, or else the name of its class."""
    return str(getattr(model, "name", type(model).__name__))


def _split_models(command: str, model_argument: Any) -> tuple[dict[str, Model], list[Any]]:
    """Return the user's models in `model_argument`, by unique name, and its other elements."""
    is_list = isinstance(model_argument, list | tuple)
    requested_models = list(model_argument) if is_list else [model_argument]
    user_models: dict[str, Model] = {}
    built_in_models = []
    for model in requested_models:
        if not isinstance(model, Model):
            built_in_models.append(model)
            continue
        if type(model).__module__.startswith("shelfcast."):
            raise InputError(
                "invalid_option",
                t"A Forecaster is not taken as {OptionName('model')}.",
                option="model",
                hint="Pass its options, or model_file=forecaster.save(path), or pass "
                "forecast=forecaster.predict() to order or plan.",
            )
        name = get_user_model_name(model)
        if name in user_models or name in MODEL_NAMES:
            name = f"{name} {len(user_models) + 1}"
        user_models[name] = model
    is_supported = command == "backtest" or (command == "replay" and len(requested_models) == 1)
    if user_models and not is_supported:
        raise InputError(
            "invalid_option",
            t"Your own models can join {CommandName('backtest')}, and one at a time "
            t"{CommandName('replay')}.",
            option="model",
            hint=t"To order from one, pass its output as {OptionName('forecast')}.",
        )
    return user_models, built_in_models
